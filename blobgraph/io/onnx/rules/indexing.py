"""Gathering and scattering, and rows that lengths or ids put into groups."""

from typing import Any

import numpy as np

from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64, Shaped, Spec
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import Operand, Size, Term, constant, count_to, integers, product
from blobgraph.proto.dtypes import is_float

formula("BatchPermutation", lambda op, x, order: x.op("Gather", order.cast(INT64)))


@converts("Gather BatchGather")
def gather(op: Any, data: Operand, indices: Operand) -> Term:
    axis = op.axis % data.ndim
    if op.match_outer:
        return data.op("GatherND", indices.cast(INT64).widened(-1), batch_dims=axis)
    return data.op("Gather", indices.cast(INT64), axis=axis)


def _some_rows(op: Any, some: int, data: Shaped, *_: Shaped) -> list[Spec]:
    return [Spec((some, *data.shape[1:]), data.dtype), Spec((some,), INT64)]


@converts("BooleanMask SampleAs", guess=_some_rows)
def mask(op: Any, data: Operand, flags: Operand) -> list[Term]:
    is_kept = flags if flags.dtype == BOOL else flags.as_vector().op("Greater", 0)
    positions = is_kept.op("NonZero").op("Squeeze", [0])
    return [data.op("Gather", positions), positions]


@converts("Unique", guess=lambda op, some, x: [Spec((some,), x.dtype), Spec(x.shape, INT32)])
def unique(op: Any, x: Operand) -> list[Term]:
    wide = x.as_vector().cast(x.dtype if is_float(x.dtype) else INT64)
    distinct, _, positions = wide.ops("Unique", [wide.dtype, INT64, INT64])
    return [distinct, positions.reshaped(*x.sizes)]


@converts("OneHot", guess=lambda op, some, indices, size: [Spec((indices.size, some))])
def one_hot(op: Any, indices: Operand, size: Operand) -> Term:
    classes = count_to(size.cast(INT64).reshaped(1))
    return indices.cast(INT64).widened(1).op("Equal", classes).cast(FLOAT32)


@converts("BatchOneHot")
def batch_one_hot(op: Any, x: Operand, lengths: Operand, values: Operand) -> Term:
    return x.op("Gather", _segment_ids(lengths), axis=1).op("Equal", values.as_vector())


@converts("ScatterAssign")
def assign(op: Any, table: Operand, indices: Operand, slices: Operand) -> Term:
    """ONNX leaves repeated indices open, so each row picks the last slice that names it."""
    count, rows = product(indices.sizes), table.sizes[0]
    places = indices.as_vector().cast(INT64).widened(1)
    picks = count_to(rows).op("ScatterND", places, count_to(count) + rows, reduction="max")
    return table.op("Concat", slices.reshaped(count, *table.sizes[1:]), axis=0).op("Gather", picks)


def ends_of(lengths: Term) -> Term:
    return lengths.cast(INT64).op("CumSum", 0)


def _segment_ids(lengths: Operand) -> Term:
    """For each row, how many sequences have ended before it."""
    total = lengths.cast(INT64).reduced("Sum", [0], keepdims=True)
    ones = constant(np.ones(1, INT64)).op("Expand", lengths.sizes)
    return scattered(ones, ends_of(lengths), [total + 1]).op("CumSum", 0).sliced(0, 0, -1)


def _positions_within(lengths: Operand) -> Term:
    ids = _segment_ids(lengths)
    return count_to(ids.op("Shape")) - (ends_of(lengths) - lengths.cast(INT64)).op("Gather", ids)


def scattered(rows: Term, ids: Term, shape: list[Size], how: str = "add", start: Any = 0) -> Term:
    places = ids.cast(INT64).widened(1)
    return rows.beside(start).op("Expand", shape).op("ScatterND", places, rows, reduction=how)


def _by_group(op: Any, rows: Term, ids: Term, shape: list[Size]) -> Term:
    """The sum, mean or maximum of each group, as the operator's name says; zero for none."""
    ones = rows.beside(1).op("Expand", ids.op("Shape"))
    counts = scattered(ones, ids, shape[:1]).reshaped(shape[0], *[1] * (len(shape) - 1))
    if op.definition.type.endswith("Max"):
        least = -np.inf if is_float(rows.dtype) else np.iinfo(rows.dtype).min
        return scattered(rows, ids, shape, "max", least).where(counts.op("Greater", 0), 0)
    sums = scattered(rows, ids, shape)
    return sums / counts.op("Max", 1) if op.definition.type.endswith("Mean") else sums


def _one_for_each_row(op: Any, some: int, lengths: Shaped) -> list[Spec]:
    return [Spec((some,), INT32)]


converts("LengthsToSegmentIds", _one_for_each_row)(lambda op, lengths: _segment_ids(lengths))
converts("LengthsRangeFill", _one_for_each_row)(lambda op, lengths: _positions_within(lengths))


@converts("LengthsSum LengthsMean LengthsMax")
def by_lengths(op: Any, data: Operand, lengths: Operand) -> Term:
    return _by_group(op, data, _segment_ids(lengths), [*lengths.sizes, *data.sizes[1:]])


@converts("SparseLengthsSum SparseLengthsMean SparseLengthsWeightedSum")
def bags(op: Any, table: Operand, *inputs: Operand) -> Term:
    *weights, indices, lengths = inputs
    rows = table.op("Gather", indices.cast(INT64)).cast(np.promote_types(table.dtype, FLOAT32))
    for each in weights:
        rows = rows * each.cast(rows.dtype).reshaped(*each.sizes, *[1] * (table.ndim - 1))
    return _by_group(op, rows, _segment_ids(lengths), [*lengths.sizes, *table.sizes[1:]])


def _by_ids(op: Any, data: Operand, ids: Operand, count: Size | None) -> Term:
    flat, row = ids.as_vector().cast(INT64), data.sizes[ids.ndim :]
    if count is None:
        count = integers([flat, -1]).reduced("Max", [0], keepdims=True) + 1
    return _by_group(op, data.reshaped(product(ids.sizes), *row), flat, [count, *row])


def _groups(op: Any, some: int, data: Shaped, ids: Shaped) -> list[Spec]:
    return [Spec((some, *data.shape[ids.ndim :]), data.dtype)]


@converts("UnsortedSegmentSum UnsortedSegmentMean SortedSegmentSum SortedSegmentMean", _groups)
def segments(op: Any, data: Operand, ids: Operand) -> Term:
    return _by_ids(op, data, ids, op.num_segments if op.num_segments >= 0 else None)


@converts("SparseToDense", guess=lambda op, some, ids, data: _groups(op, some, data, ids))
def to_dense(op: Any, ids: Operand, data: Operand, like: Operand | None = None) -> Term:
    return _by_ids(op, data, ids, op.output_first_dim or None if like is None else like.sizes[0])


def _packed(op: Any, some: int, lengths: Shaped, data: Shaped) -> list[Spec]:
    return [
        Spec((lengths.size, some, *data.shape[1:]), data.dtype),
        Spec((lengths.size, some), BOOL),
    ]


def _presence(lengths: Operand, width: Size) -> Term:
    return count_to(width).op("Less", lengths.cast(INT64).widened(1))


@converts("PackSegments", guess=_packed)
def pack(op: Any, lengths: Operand, data: Operand) -> list[Term]:
    """Gathers the rows, after one row of padding has been appended to the data."""
    wide = lengths.cast(INT64)
    longest = integers([wide, 0]).reduced("Max", [0], keepdims=True)
    width = longest if op.max_length < 0 else op.max_length
    fill = -np.inf if op.pad_minf and is_float(data.dtype) else b"" if data.dtype.hasobject else 0
    rows = data.op(
        "Concat", data.beside(np.array(fill, data.dtype)).op("Expand", [1, *data.sizes[1:]]), axis=0
    )
    places = (ends_of(lengths) - wide).widened(1) + count_to(width)
    presence = _presence(lengths, width)
    return [rows.op("Gather", places.where(presence, -1)), presence]


@converts(
    "UnpackSegments", lambda op, some, lengths, packed: _groups(op, some, packed, Spec((0, 0)))
)
def unpack(op: Any, lengths: Operand, packed: Operand) -> Term:
    return packed.op("GatherND", _presence(lengths, packed.sizes[1]).op("NonZero").transposed(1, 0))
