"""Picking elements by index or by rank, and putting them back."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.dtypes import DATA_TYPES


@imports("Gather")
def gather(n: Node, x: Value, indices: Value) -> Operand:
    return n("Gather", x, indices, axis=n["axis"], dense_gradient=1)


@imports("GatherElements")
def gather_elements(n: Node, x: Operand, indices: Operand) -> Operand:
    return n("Gather", n("FlattenToVec", x), n("ElementOffsets", x, indices, axis=n["axis"]))


@imports("GatherND")
def gather_slices(n: Node, x: Value, indices: Value) -> Operand:
    return n("Gather", *n.several(2, "RowOffsets", x, indices, batch_dims=n["batch_dims"]))


@imports("Scatter ScatterElements ScatterND")
def scatter(n: Node, x: Value, indices: Value, updates: Value) -> Operand:
    if n.type == "ScatterND":
        table, rows = n.several(2, "RowOffsets", x, indices)
    else:
        table, rows = n("FlattenToVec", x), n("ElementOffsets", x, indices, axis=n["axis"])
    if n["reduction"] != "mean":
        return n("ResizeLike", n("ScatterRows", table, rows, updates, reduction=n["reduction"]), x)
    return n("ResizeLike", _scattered_mean(n, Value(table, x.dtype), rows, updates), x)


def _scattered_mean(n: Node, table: Value, rows: str, updates: Value) -> Operand:
    def total(old: Operand, new: Operand) -> str:
        return n("ScatterRows", old, rows, new, reduction="add")

    kind = table.dtype if table.is_float else INT64
    terms = n.cast(table, kind), n.cast(updates, kind)
    counts = total(*(n("ConstantFill", x, value=1, dtype=DATA_TYPES[kind]) for x in terms))
    if table.is_float:
        return n("Div", total(*terms), counts)
    # Quotients and remainders are summed apart, which neither rounds nor overflows.
    divisors = counts, n("Gather", counts, rows)
    wholes = total(*(n("Div", x, by) for x, by in zip(terms, divisors)))
    rests = total(*(n("Remainder", x, by, fmod=1) for x, by in zip(terms, divisors)))
    floor = n("Div", n("Sub", rests, n("Remainder", rests, counts)), counts)
    return n.cast(n("Add", wholes, floor), table.dtype)


@imports("TopK")
def top(n: Node, x: Value, k: Value | None = None) -> list[Operand]:
    n.ignore("sorted")  # any order will do without it
    positions = n("SortedPositions", x, k or [n["k"]], **n.pick("axis largest"))
    return [gather_elements(n, x, positions), positions]


def _along(n: Node, x: Value) -> tuple[Operand, int]:
    return (n("FlattenToVec", x), 0) if n["axis"] is None else (x, n["axis"])


@imports("Compress")
def compress(n: Node, x: Value, flags: Value) -> Operand:
    slices, axis = _along(n, x)
    return n("Compress", slices, flags, axis=axis)


@imports("Unique")
def unique(n: Node, x: Value) -> list[Operand]:
    slices, axis = _along(n, x)
    firsts, *others = n.several(3, "UniqueSlices", slices, axis=axis, sorted=n["sorted"])
    return [n("Gather", slices, firsts, axis=axis), firsts, *others]


@imports("NonZero")
def nonzero(n: Node, x: Value) -> Operand:
    require(not x.dtype.hasobject, "it takes no strings")
    return n("NonZero", x)


@imports("NonMaxSuppression")
def suppress(n: Node, boxes: Value, scores: Value, *settings: Value | None) -> Operand:
    defaults: list[Operand] = [0, np.float32(0), np.float32(-np.inf)]
    given = (each or default for each, default in zip((*settings, None, None, None), defaults))
    return n("NonMaxSuppression", boxes, scores, *given, **n.pick("center_point_box"))
