"""Reducing groups of rows, as embedding bags and segment sums do, and the gradients."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.losses.ranking import LambdaRankNdcgGradient
from blobgraph.ops.sparse import bags, picked_segments, segment_ranges, segments
from blobgraph.ops.templates.interface import Axis, Bounds, Factors, Reduction, Rows, Templates
from blobgraph.ops.templates.registry import templated


def reduction_of(op: Any) -> Reduction:
    if isinstance(op, segments.LengthsMax):
        return Reduction.MAX
    return Reduction.MEAN if isinstance(op, segments.Totalling) and op.averages else Reduction.SUM


@templated(bags.SparseLengthsSum, bags.SparseLengthsWeightedSum)
def embedding_bags(t: Templates, b: Builder, node: Node[Any]) -> None:
    (table, *given, indices, lengths), (y,) = node.inputs, node.outputs
    x, axis, rows = t.reducible(table, t.rows(indices, Bounds(0, table.shape[0])))
    groups, weights = t.runs(lengths, indices.size, rows), b.read(given[0]) if given else None
    t.reduce(x, axis, groups, b.write(y), reduction_of(node.op), weights)


@templated(segments.LengthsSum, segments.LengthsMax)
def reduce_runs(t: Templates, b: Builder, node: Node[Any]) -> None:
    (data, lengths), (y,) = node.inputs, node.outputs
    groups = t.runs(lengths, data.shape[0])
    t.reduce(b.read(data), Axis.of(data), groups, b.write(y), reduction_of(node.op))


@templated(segments.UnsortedSegmentSum)
def reduce_segments(t: Templates, b: Builder, node: Node[segments.UnsortedSegmentSum]) -> None:
    (data, ids), (y,) = node.inputs, node.outputs
    _, number, width = Axis.of(y)
    bounds = Bounds(0, number, must_ascend=node.op.is_sorted)
    groups = t.group(t.rows(ids, bounds), number)
    t.reduce(b.read(data), Axis(1, ids.size, width), groups, b.write(y), reduction_of(node.op))


@templated(segments.LengthsIndicesInGradientSumGradient)
def runs_gradient(t: Templates, b: Builder, node: Node[segments.Totalling]) -> None:
    (dy, lengths, _), (dx,) = node.inputs, node.outputs
    groups = t.runs(lengths, dx.shape[0])
    factors = Factors(starts=groups.starts if node.op.averages else None)
    t.spread(b.read(dy), Axis.of(dy).inner, t.owners(groups), factors, b.write(dx))


@templated(segments.LengthsMaxWithMainInputAndForwardOutputGradient)
def maxima_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (y, dy, lengths, data), (dx,) = node.inputs, node.outputs
    owners = t.owners(t.runs(lengths, dx.shape[0]))
    factors = Factors(data=b.read(data), maxima=b.read(y))
    t.spread(b.read(dy), Axis.of(dy).inner, owners, factors, b.write(dx))


@templated(segments.UnsortedSegmentSumGradient)
def segments_gradient(t: Templates, b: Builder, node: Node[segments.Totalling]) -> None:
    (dy, ids), (dx,) = node.inputs, node.outputs
    _, number, width = Axis.of(dy)
    owners = t.rows(ids, Bounds(0, number))
    factors = Factors(starts=t.group(owners, number).starts if node.op.averages else None)
    t.spread(b.read(dy), width, owners, factors, b.write(dx))


@templated(
    bags.SparseLengthsIndicesInGradientWeightedSumGradient,
    bags.SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient,
)
def weighted_bags_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (weights, dy, lengths, *given, indices), (drows, *dweights) = node.inputs, node.outputs
    owners, width = t.owners(t.runs(lengths, weights.size)), Axis.of(dy).inner
    if given:
        x, _, rows = t.in_float32(given[0], t.rows(indices, Bounds(0, given[0].shape[0])))
        t.dots(x, rows, b.read(dy), owners, width, b.write(dweights[0]))
    t.spread(b.read(dy), width, owners, Factors(weights=b.read(weights)), b.write(drows))


def gathered(t: Templates, table: Value, rows: Rows) -> Buffer:
    return t.gathered(t.b.read(table), Axis.of(table), rows)


@templated(bags.SparseLengthsPositionalWeightedSum)
def positional_bags(t: Templates, b: Builder, node: Node[Any]) -> None:
    (table, weights, indices, lengths), (y,) = node.inputs, node.outputs
    x, axis, rows = t.reducible(table, t.rows(indices, Bounds(0, table.shape[0])))
    groups = t.runs(lengths, indices.size, rows)
    places = View(t.owners(groups, weights.size).numbers, (1,))
    t.check(lambda place: place >= 0, indices.shape, places)
    positions = t.compute(lambda place: place % weights.size, indices.shape, places)
    factors = gathered(t, weights, Rows(positions, indices.size))
    t.reduce(x, axis, groups, b.write(y), weights=factors)


@templated(
    picked_segments.SparseUnsortedSegmentSum, picked_segments.SparseUnsortedSegmentWeightedSum
)
def reduce_picked_segments(t: Templates, b: Builder, node: Node[Any]) -> None:
    (table, *weights, indices, ids), (y,) = node.inputs, node.outputs
    _, number, width = Axis.of(y)
    rows, shape = gathered(t, table, t.rows(indices, Bounds(0, table.shape[0]))), (ids.size, width)
    if weights:
        rows = t.compute(
            np.multiply, shape, View(rows, (width, 1)), View(b.read(weights[0]), (1, 0))
        )
    groups = t.group(t.rows(ids, Bounds(0, number, must_ascend=node.op.is_sorted)), number)
    t.reduce(rows, Axis(1, *shape), groups, b.write(y), reduction_of(node.op))


@templated(picked_segments.UnsortedSegmentWeightedSumGradient)
def weighted_segments_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (weights, dy, ids), (drows,) = node.inputs, node.outputs
    _, number, width = Axis.of(dy)
    owners = t.rows(ids, Bounds(0, number))
    t.spread(b.read(dy), width, owners, Factors(weights=b.read(weights)), b.write(drows))


@templated(segment_ranges.SortedSegmentRangeSumGradient)
def ranges_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (data, y, dy, ids), (dx,) = node.inputs, node.outputs
    _, number, width = Axis.of(dy)
    owners, spread = t.rows(ids, Bounds(0, number)), b.scratch(dx.size)
    factors = Factors(starts=t.group(owners, number).starts if node.op.averages else None)
    t.spread(b.read(dy), width, owners, factors, spread)
    sources = (View(buffer, (1,)) for buffer in (b.read(data), gathered(t, y, owners), spread))
    t.compute(node.op.share, (dx.size,), *sources, y=b.write(dx))


@templated(LambdaRankNdcgGradient)
def sessions_gradient(t: Templates, b: Builder, node: Node[Any]) -> None:
    (_, lengths, slopes, dloss), (dscores,) = node.inputs, node.outputs
    owners = t.owners(t.runs(lengths, slopes.size))
    t.spread(b.read(dloss), 1, owners, Factors(weights=b.read(slopes)), b.write(dscores))
