"""Picking slices by index or by rank, and putting them back."""

import math
from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64
from blobgraph.ops.detection.feature_maps import SampleAsGradient
from blobgraph.ops.math import extrema
from blobgraph.ops.nn.im2col import Col2Im
from blobgraph.ops.sparse import indexing
from blobgraph.ops.sparse.categories import BatchOneHot, OneHot
from blobgraph.ops.sparse.lengths import PackSegments
from blobgraph.ops.templates.interface import Axis, Bounds, Groups, Rows, Templates
from blobgraph.ops.templates.registry import gives_floats, has_usual_dtypes, templated
from blobgraph.proto.dtypes import is_float
from blobgraph.sizes import sizing


def _has_indices(node: Node[Any]) -> bool:
    """For operators that move data of any dtype by their second input."""
    return node.inputs[1].spec.dtype in (INT32, INT64)


def _picks(t: Templates, op: Any, data: Value, indices: Value) -> tuple[Axis, Rows]:
    outer, length, inner = axis = Axis.of(data, op.axis)
    bounds = Bounds.from_either_end(length)
    if not op.match_outer:
        return axis, t.rows(indices, bounds)
    rows = t.rows(indices, bounds, Axis(outer, indices.size // outer, 1))
    return Axis(1, outer * length, inner), rows


@templated(indexing.Gather, when=_has_indices)
def gather(t: Templates, b: Builder, node: Node[indexing.Gather]) -> None:
    (data, indices), (y,) = node.inputs, node.outputs
    axis, rows = _picks(t, node.op, data, indices)
    t.gather(b.read(data), axis, rows, b.write(y))


@templated(indexing.BatchGatherGradient)
def gather_gradient(t: Templates, b: Builder, node: Node[indexing.BatchGatherGradient]) -> None:
    (data, indices, dy), (ddata,) = node.inputs, node.outputs
    axis, rows = _picks(t, node.op, data, indices)
    groups = t.group(rows, axis.length)
    t.reduce(b.read(dy), axis._replace(length=rows.length), groups, b.write(ddata))


@templated(indexing.SparseToDense)
def to_dense(t: Templates, b: Builder, node: Node[indexing.SparseToDense]) -> None:
    (indices, values, *_), (y,) = node.inputs, node.outputs
    _, length, width = Axis.of(y)
    groups = t.group(t.rows(indices, Bounds.from_either_end(length)), length)
    t.reduce(b.read(values), Axis(1, indices.size, width), groups, b.write(y))


@templated(indexing.ScatterAssign, when=_has_indices)
def scatter_assign(t: Templates, b: Builder, node: Node[indexing.ScatterAssign]) -> None:
    (table, indices, slices), (y,) = node.inputs, node.outputs
    rows = t.rows(indices, Bounds.from_either_end(table.shape[0]))
    t.assign(b.read(slices), Axis.of(table).inner, rows, b.update(table, y))


@templated(indexing.BatchPermutation, when=_has_indices)
def permute_batch(t: Templates, b: Builder, node: Node[indexing.BatchPermutation]) -> None:
    """A sample lies in one piece in either layout."""
    (x, order), (y,) = node.inputs, node.outputs
    rows, layout = t.rows(order, Bounds(0, order.size)), b.layout_among(x)
    t.gather(b.read(x, layout), Axis.of(x), rows, b.write(y, layout))


@templated(indexing.BatchPermutationGradient)
def permute_batch_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (order, dy), (dx,) = node.inputs, node.outputs
    groups, layout = t.group(t.rows(order, Bounds(0, order.size)), order.size), b.layout_among(dy)
    t.reduce(b.read(dy, layout), Axis.of(dy), groups, b.write(dx, layout))


@templated(indexing.BooleanMaskGradient)
def mask_gradient(t: Templates, b: Builder, node: Node[indexing.BooleanMaskGradient]) -> None:
    """Each flag is the length of a group, of one row or none."""
    (mask, dy), (ddata,) = node.inputs, node.outputs
    groups = t.runs(mask, dy.shape[0])
    t.reduce(b.read(dy), Axis.of(dy), groups, b.write(ddata))


def _has_rows_like_x(node: Node[SampleAsGradient]) -> bool:
    x, _, dy = (value.spec for value in node.inputs)
    return gives_floats(node) and dy.ndim == x.ndim and dy.shape[1:] == x.shape[1:]


@templated(SampleAsGradient, when=_has_rows_like_x)
def sample_gradient(t: Templates, b: Builder, node: Node[SampleAsGradient]) -> None:
    (_, labels, dy), (dx,) = node.inputs, node.outputs
    is_kept = t.compute(lambda label: label > 0, (labels.size,), View(b.read(labels), (1,)))
    groups = Groups(labels.size, t.integers(labels.size + 1), None, dy.shape[0])
    t.scan(is_kept, groups.number, groups.total, groups.starts)
    t.reduce(b.read(dy), Axis.of(dy), groups, b.write(dx))


@templated(Col2Im)
def fold_columns(t: Templates, b: Builder, node: Node[Col2Im]) -> None:
    """Each pixel is the sum of a group of cells, which the window alone decides."""
    op, (columns, like), (y,) = node.op, node.inputs, node.outputs
    window, (batch, channels, image) = op.window(like.spec), op.split_shape(like.spec)
    pixels = math.prod(image)
    down, across = (
        dilation * np.arange(kernel)[:, None] + stride * np.arange(count) - pad
        for _, kernel, stride, dilation, pad, count in zip(*window)
    )
    row, column = down[:, None, :, None], across[:, None, :]
    is_inside = (row >= 0) & (row < image[0]) & (column >= 0) & (column < image[1])
    owners = np.where(is_inside, row * image[1] + column, pixels)  # [*kernel, *positions]
    owners = owners if op.order == "NCHW" else owners.transpose(2, 3, 0, 1)
    members = np.argsort(owners, axis=None, kind="stable")
    starts = np.searchsorted(owners.ravel()[members], np.arange(pixels + 1))
    groups = Groups(pixels, b.table(starts), b.table(members), int(starts[-1]))
    outer, inner = (batch * channels, 1) if op.order == "NCHW" else (batch, channels)
    t.reduce(b.read(columns), Axis(outer, owners.size, inner), groups, b.write(y))


@templated(OneHot)
def one_hot(t: Templates, b: Builder, node: Node[OneHot]) -> None:
    (indices, _), (y,) = node.inputs, node.outputs
    rows = t.rows(indices, Bounds(0, y.shape[1]), Axis(indices.size, 1, 1))
    encoded = b.write(y)
    t.clear(encoded, y.size)
    t.assign(b.table(sizing(np.ones)(indices.size, FLOAT32)), 1, rows, encoded)


@templated(BatchOneHot, when=has_usual_dtypes)
def batch_one_hot(t: Templates, b: Builder, node: Node[BatchOneHot]) -> None:
    (x, lengths, values), (y,) = node.inputs, node.outputs
    repeated = b.scratch(y.size, x.spec.dtype)
    t.gather(b.read(x), Axis.of(x, 1), t.owners(t.runs(lengths, values.size)), repeated)
    sides = View(repeated, (values.size, 1)), View(b.read(values), (0, 1))
    t.compute(np.equal, y.shape, *sides, y=b.write(y))


@templated(PackSegments, when=lambda node: node.inputs[0].spec.dtype in (INT32, INT64))
def pack(t: Templates, b: Builder, node: Node[PackSegments]) -> None:
    (lengths, data), (packed, *presence) = node.inputs, node.outputs
    count, total = data.shape[0], lengths.size * node.op.max_length
    places = t.owners(t.runs(lengths, count), node.op.max_length)
    everywhere = Rows(b.table(sizing(np.zeros)(total, INT64)), total)

    def place(rows: Buffer, padding: float, output: Value) -> None:
        width, y = output.size // total, b.write(output)
        t.gather(b.table(np.full(width, padding, y.dtype)), Axis(1, 1, width), everywhere, y)
        t.assign(rows, width, places, y)

    place(b.read(data), -np.inf if node.op.pad_minf and is_float(data.spec.dtype) else 0, packed)
    if presence:
        place(b.table(sizing(np.ones)(count, BOOL)), False, presence[0])


@templated(extrema.ArgMax, extrema.ArgMin, when=all_float32)
def locate(t: Templates, b: Builder, node: Node[extrema.ArgMax | extrema.ArgMin]) -> None:
    (x,), (y,) = node.inputs, node.outputs
    sign = 1 if isinstance(node.op, extrema.ArgMax) else -1
    t.top(b.read(x), Axis.of(x, node.op.axis), sign, 1, b.write(y))


@templated(extrema.TopK)
def top_k(t: Templates, b: Builder, node: Node[extrema.TopK]) -> None:
    (x,), (values, indices, *flat) = node.inputs, node.outputs
    axis, k, found = Axis.of(x, node.op.axis), values.shape[node.op.axis], b.write(indices)
    t.top(b.read(x), axis, 1, k, found)
    t.take(b.read(x), axis, k, found, b.write(values), b.write(flat[0]) if flat else None)


@templated(extrema.TopKGradient)
def top_k_gradient(t: Templates, b: Builder, node: Node[extrema.TopKGradient]) -> None:
    (dvalues, indices, x), (dx,), axis = node.inputs, node.outputs, node.op.axis
    rows, gradient = t.rows(indices, Bounds(-1, x.shape[axis]), Axis.of(indices, axis)), b.write(dx)
    t.clear(gradient, dx.size)
    t.assign(b.read(dvalues), 1, rows, gradient)
