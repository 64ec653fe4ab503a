"""Picking slices by index or by flag, and the gradients."""

import math
from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.shape.moving import Picks, choose
from blobgraph.ops.math.selection import Where, WhereGradient
from blobgraph.ops.sparse import indexing

_MAX_COMPARISONS = 1 << 28


def _are_indices(value: Value) -> bool:
    return value.spec.dtype in (INT32, INT64)


def _can_add_back(indices: Value, dy: Value, rows: int) -> bool:
    """Whether `add_back` suits. Each row scans all indices, which is too slow for a large table."""
    is_small = (rows + indices.size) * indices.size <= _MAX_COMPARISONS
    return _are_indices(indices) and dy.spec.dtype == FLOAT32 and is_small


def _permutation(b: Builder, order: Value, x: Value) -> Picks:
    return Picks(b.read(order), order.size, 1, order.size, x.size // order.size, False)


@on_gpu(indexing.BatchPermutation, when=lambda node: _are_indices(node.inputs[1]))
def permute_batch(b: Builder, node: Node[indexing.BatchPermutation]) -> None:
    (x, order), (y,), layout = node.inputs, node.outputs, b.layout_among(node.inputs[0])
    _permutation(b, order, x).gather(b, b.read(x, layout), b.write(y, layout))


@on_gpu(
    indexing.BatchPermutationGradient,
    when=lambda node: _can_add_back(node.inputs[0], node.inputs[1], node.inputs[0].size),
)
def permute_batch_gradient(b: Builder, node: Node[indexing.BatchPermutationGradient]) -> None:
    (order, dy), (dx,), layout = node.inputs, node.outputs, b.layout_among(node.inputs[1])
    _permutation(b, order, dy).add_back(b, b.read(dy, layout), b.write(dx, layout))


def _picks(b: Builder, indices: Value, data: Value, axis: int) -> Picks:
    shape, axis = data.shape, axis % data.spec.ndim
    sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return Picks(b.read(indices), indices.size, *sizes, True)


@on_gpu(indexing.Gather, when=lambda node: _are_indices(node.inputs[1]) and not node.op.match_outer)
def gather(b: Builder, node: Node[indexing.Gather]) -> None:
    (data, indices), (y,) = node.inputs, node.outputs
    _picks(b, indices, data, node.op.axis).gather(b, b.read(data), b.write(y))


def _is_usual_gather_gradient(node: Node[indexing.BatchGatherGradient]) -> bool:
    data, indices, dy = node.inputs
    return not node.op.match_outer and _can_add_back(indices, dy, data.shape[node.op.axis])


@on_gpu(indexing.BatchGatherGradient, when=_is_usual_gather_gradient)
def gather_gradient(b: Builder, node: Node[indexing.BatchGatherGradient]) -> None:
    (data, indices, dy), (dx,) = node.inputs, node.outputs
    _picks(b, indices, data, node.op.axis).add_back(b, b.read(dy), b.write(dx))


def _is_small_table(node: Node[Any]) -> bool:
    return _can_add_back(node.inputs[0], node.inputs[1], node.outputs[0].shape[0])


@on_gpu(indexing.SparseToDense, when=_is_small_table)
def to_dense(b: Builder, node: Node[indexing.SparseToDense]) -> None:
    (indices, values, *_), (y,) = node.inputs, node.outputs
    _picks(b, indices, y, 0).add_back(b, b.read(values), b.write(y))


@on_gpu(Where, when=any_dtype)
def where(b: Builder, node: Node[Where]) -> None:
    (flags, *options), (y,) = map(b.read, node.inputs), node.outputs
    choose(b, flags, options, b.write(y), y.size // node.inputs[0].size, y.size)


@on_gpu(WhereGradient, when=any_dtype)
def where_gradient(b: Builder, node: Node[WhereGradient]) -> None:
    flags, dy = map(b.read, node.inputs)
    for dx, options in zip(node.outputs, ((dy, None), (None, dy))):
        if dx.is_needed:
            choose(b, flags, options, b.write(dx), dx.size // node.inputs[0].size, dx.size)
