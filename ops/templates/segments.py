"""Reducing groups of rows, as embedding bags and segment sums do, and the gradients."""

from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.ops.sparse import bags, segments
from blobgraph.ops.templates.interface import Axis, Bounds, Factors, Reduction, Templates
from blobgraph.ops.templates.registry import templated


def _reduction(op: Any) -> Reduction:
    if isinstance(op, segments.LengthsMax):
        return Reduction.MAX
    return Reduction.MEAN if isinstance(op, segments.Totalling) and op.averages else Reduction.SUM


@templated(bags.SparseLengthsSum, bags.SparseLengthsWeightedSum)
def embedding_bags(t: Templates, b: Builder, node: Node[Any]) -> None:
    (table, *given, indices, lengths), (y,) = node.inputs, node.outputs
    groups = t.runs(lengths, indices.size, t.rows(indices, Bounds(0, table.shape[0])))
    weights = b.read(given[0]) if given else None
    t.reduce(b.read(table), Axis.of(table), groups, b.write(y), _reduction(node.op), weights)


@templated(segments.LengthsSum, segments.LengthsMax)
def reduce_runs(t: Templates, b: Builder, node: Node[Any]) -> None:
    (data, lengths), (y,) = node.inputs, node.outputs
    groups = t.runs(lengths, data.shape[0])
    t.reduce(b.read(data), Axis.of(data), groups, b.write(y), _reduction(node.op))


@templated(segments.UnsortedSegmentSum)
def reduce_segments(t: Templates, b: Builder, node: Node[segments.UnsortedSegmentSum]) -> None:
    (data, ids), (y,) = node.inputs, node.outputs
    _, number, width = Axis.of(y)
    bounds = Bounds(0, number, must_ascend=isinstance(node.op, segments.SortedSegmentSum))
    groups = t.group(t.rows(ids, bounds), number)
    t.reduce(b.read(data), Axis(1, ids.size, width), groups, b.write(y), _reduction(node.op))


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
        rows = t.rows(indices, Bounds(0, given[0].shape[0]))
        t.dots(b.read(given[0]), rows, b.read(dy), owners, width, b.write(dweights[0]))
    t.spread(b.read(dy), width, owners, Factors(weights=b.read(weights)), b.write(drows))
