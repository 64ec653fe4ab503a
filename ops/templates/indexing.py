"""Picking slices by index or by rank, and putting them back."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64
from blobgraph.ops.math import extrema
from blobgraph.ops.sparse import indexing
from blobgraph.ops.sparse.categories import OneHot
from blobgraph.ops.sparse.lengths import PackSegments
from blobgraph.ops.templates.interface import Axis, Bounds, Rows, Templates
from blobgraph.ops.templates.registry import templated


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


@templated(OneHot)
def one_hot(t: Templates, b: Builder, node: Node[OneHot]) -> None:
    (indices, _), (y,) = node.inputs, node.outputs
    rows = t.rows(indices, Bounds(0, y.shape[1]), Axis(indices.size, 1, 1))
    encoded = b.write(y)
    t.clear(encoded, y.size)
    t.assign(b.table(np.ones(indices.size, FLOAT32)), 1, rows, encoded)


@templated(PackSegments, when=lambda node: node.inputs[0].spec.dtype in (INT32, INT64))
def pack(t: Templates, b: Builder, node: Node[PackSegments]) -> None:
    (lengths, data), (packed, *presence) = node.inputs, node.outputs
    count, total = data.shape[0], lengths.size * node.op.max_length
    places = t.owners(t.runs(lengths, count), node.op.max_length)
    everywhere = Rows(b.table(np.zeros(total, INT64)), total)

    def place(rows: Buffer, padding: float, output: Value) -> None:
        width, y = output.size // total, b.write(output)
        t.gather(b.table(np.full(width, padding, y.dtype)), Axis(1, 1, width), everywhere, y)
        t.assign(rows, width, places, y)

    place(b.read(data), -np.inf if node.op.pad_minf and data.spec.dtype.kind == "f" else 0, packed)
    if presence:
        place(b.table(np.ones(count, BOOL)), False, presence[0])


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
