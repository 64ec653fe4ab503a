"""Moving the rows of sequences to places that follow from their lengths."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.sparse.categories import SegmentOneHot
from blobgraph.ops.sparse.densifying import BatchDenseToSparse, BatchSparseToDense
from blobgraph.ops.sparse.largest import FlexibleTopKGradient
from blobgraph.ops.sparse.padding import AddPadding, LengthsPad, RemovePadding
from blobgraph.ops.sparse.sequences import ReversePackedSegs
from blobgraph.ops.templates.interface import Axis, Bounds, Groups, Rows, Templates
from blobgraph.ops.templates.registry import gives_floats, templated
from blobgraph.sizes import sizing


def _filled(t: Templates, count: int, value: float, y: Buffer | None = None) -> Buffer:
    return t.compute(np.positive, (count,), View(t.b.table(np.array([value], FLOAT32)), (0,)), y=y)


def _counting(b: Builder, count: int) -> Buffer:
    return b.table(sizing(np.arange)(count))


def _cells(t: Templates, lengths: Value, indices: Value, width: int) -> Rows:
    """Where each index lies in a matrix that has a row for each sequence of them."""
    parts = t.owners(t.runs(lengths, indices.size)), t.rows(indices, Bounds(0, width))
    views = (View(part.numbers, (1,)) for part in parts)
    return Rows(t.compute(lambda row, at: row * width + at, indices.shape, *views), indices.size)


@templated(LengthsPad)
def pad_sequences(t: Templates, b: Builder, node: Node[LengthsPad]) -> None:
    (data, lengths), (y,) = node.inputs, node.outputs
    places = t.owners(t.runs(lengths, data.shape[0]), node.op.target_length)
    t.check(lambda place: place >= 0, data.shape[:1], View(places.numbers, (1,)))
    padded = _filled(t, y.size, node.op.padding_value, b.write(y))
    t.assign(b.read(data), Axis.of(data).inner, places, padded)


def _pads_with_zeros(node: Node[Any]) -> bool:
    return gives_floats(node) and len(node.inputs) == 2


@templated(AddPadding, RemovePadding, when=_pads_with_zeros)
def change_padding(t: Templates, b: Builder, node: Node[Any]) -> None:
    (data, lengths), (y, *new_lengths) = node.inputs, node.outputs
    (before, after), adds = node.op.widths(), isinstance(node.op, AddPadding)
    change, count = (before + after) * (1 if adds else -1), (data if adds else y).shape[0]
    old = b.read(lengths)
    new = t.compute(lambda length: length + change, lengths.shape, View(old, (1,)))
    groups = Groups(lengths.size, t.integers(lengths.size + 1), None, count)
    t.scan(old if adds else new, lengths.size, count, groups.starts)
    sources = View(_counting(b, count), (1,)), View(t.owners(groups).numbers, (1,))
    places = t.compute(lambda row, owner: row + owner * abs(change) + before, (count,), *sources)
    if adds:
        padded = _filled(t, y.size, 0, b.write(y))
        t.assign(b.read(data), Axis.of(data).inner, Rows(places, count), padded)
    else:
        t.gather(b.read(data), Axis.of(data), Rows(places, count), b.write(y))
    for output in new_lengths:
        b.copy(new, b.write(output), output.size)


@templated(ReversePackedSegs)
def reverse_sequences(t: Templates, b: Builder, node: Node[ReversePackedSegs]) -> None:
    (data, lengths), (y,) = node.inputs, node.outputs
    steps, batch, width = Axis.of(data, 1)

    def source(step: Any, example: Any, length: Any) -> Any:
        return np.where(step < length, length - 1 - step, step) * batch + example

    checked = View(t.rows(lengths, Bounds(0, steps + 1)).numbers, (0, 1))
    places = View(_counting(b, steps), (1, 0)), View(_counting(b, batch), (0, 1))
    rows = Rows(t.compute(source, (steps, batch), *places, checked), steps * batch)
    t.gather(b.read(data), Axis(1, rows.length, width), rows, b.write(y))


@templated(SegmentOneHot)
def mark_indices(t: Templates, b: Builder, node: Node[SegmentOneHot]) -> None:
    (lengths, indices, _), (y,) = node.inputs, node.outputs
    cells = _cells(t, lengths, indices, y.shape[1])
    t.assign(_filled(t, indices.size, 1), 1, cells, _filled(t, y.size, 0, b.write(y)))


@templated(BatchSparseToDense)
def spread_values(t: Templates, b: Builder, node: Node[BatchSparseToDense]) -> None:
    (lengths, indices, values, *_), (y,) = node.inputs, node.outputs
    cells = _cells(t, lengths, indices, y.shape[1])
    if node.op.definition.is_gradient_op:
        t.reduce(b.read(values), Axis.of(values), t.group(cells, y.size), b.write(y))
    else:
        t.assign(b.read(values), 1, cells, _filled(t, y.size, node.op.default_value, b.write(y)))


@templated(BatchDenseToSparse)
def pick_values(t: Templates, b: Builder, node: Node[BatchDenseToSparse]) -> None:
    (lengths, indices, dense), (y,) = node.inputs, node.outputs
    cells, axis = _cells(t, lengths, indices, dense.shape[1]), Axis(1, dense.size, 1)
    if not node.op.definition.is_gradient_op:
        t.gather(b.read(dense), axis, cells, b.write(y))
        return
    # Each cell learns which entry wrote it last, and only that entry gets its gradient.
    own, writers, last = _counting(b, y.size), t.integers(dense.size), t.integers(y.size)
    t.assign(own, 1, cells, writers)
    t.gather(writers, axis, cells, last)
    t.gather(b.read(dense), axis, cells, values := b.scratch(y.size))
    sources = (View(buffer, (1,)) for buffer in (own, last, values))
    t.compute(lambda i, j, value: np.where(i == j, value, 0), y.shape, *sources, y=b.write(y))


@templated(FlexibleTopKGradient)
def flexible_top_k_gradient(t: Templates, b: Builder, node: Node[FlexibleTopKGradient]) -> None:
    (x, k, dvalues, indices), (dx,) = node.inputs, node.outputs
    cells = _cells(t, k, indices, x.shape[-1])
    t.assign(b.read(dvalues), 1, cells, _filled(t, dx.size, 0, b.write(dx)))
