"""Sums and means, of all elements or along axes, and their gradients."""

import math
from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import Shape, Spec
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.math.broadcasting import fits_axes
from blobgraph.ops.cuda.math.formulas import Formula, Operand, broadcast, evaluate
from blobgraph.ops.cuda.math.sums import sum_all, sum_channels, sum_to
from blobgraph.ops.math import end_reductions as ends
from blobgraph.ops.math import reductions
from blobgraph.ops.math.distances import SquaredL2Distance, SquaredL2DistanceGradient
from blobgraph.ops.math.norms import LpNorm, LpNormGradient, SumSqrElements
from blobgraph.ops.math.totals import SumElements, SumElementsGradient

_MEANS = (
    *(reductions.ReduceMean, reductions.ReduceMeanGradient),
    *(ends.ReduceBackMean, ends.ReduceBackMeanGradient),
)
_OVER_AXES = (
    *(reductions.ReduceSum, reductions.ReduceSumGradient),
    *(reductions.ReduceMean, reductions.ReduceMeanGradient),
)
_OVER_FRONT = (
    *(ends.ReduceFrontSum, ends.ReduceFrontSumGradient),
    *(ends.ReduceFrontMean, ends.ReduceFrontMeanGradient),
)
_DIFFERENCE = Formula("WEIGHTED_SUM", q=-1)


@on_gpu(SumElements, SumSqrElements, LpNorm)
def total(b: Builder, node: Node[SumElements | SumSqrElements | LpNorm]) -> None:
    op, (x,), (y,) = node.op, node.inputs, node.outputs
    term = "PLAIN" if isinstance(op, SumElements) else "SQUARE"
    if isinstance(op, LpNorm) and op.p == 1:
        term = "MAGNITUDE"
    sum_all(b, b.read(x, b.layout_among(x)), b.write(y), x.size, op.factor(x.spec), term)


@on_gpu(SumElementsGradient)
def total_gradient(b: Builder, node: Node[SumElementsGradient]) -> None:
    (x, dy), (dx,) = node.inputs, node.outputs
    formula, source = Formula("SCALE_SECOND", node.op.factor(x.spec)), b.read(dy)
    evaluate(
        b, formula, b.write(dx, b.layout_among(x)), x.size, None, source, is_second_single=True
    )


@on_gpu(LpNormGradient)
def norm_gradient(b: Builder, node: Node[LpNormGradient]) -> None:
    op, (x, dy), (dx,) = node.op, node.inputs, node.outputs
    formula = Formula("ABS_GRADIENT" if op.p == 1 else "PRODUCT", op.p * op.factor(x.spec))
    layout = b.layout_among(x)
    sources = b.read(x, layout), b.read(dy)
    evaluate(b, formula, b.write(dx, layout), x.size, *sources, is_second_single=True)


def _shapes(op: Any, x: Spec) -> tuple[Shape, Shape]:
    """Those of x and of the result, with the same number of axes."""
    if isinstance(op, _OVER_AXES):
        return x.shape, op.shape_of(x, keepdims=True)
    terms = op.split(x)[1]
    results = x.size // terms
    if isinstance(op, _OVER_FRONT):
        return (terms, results), (1, results)
    return (results, terms), (results, 1)


def _factor(op: Any, whole: Shape, reduced: Shape) -> float:
    return math.prod(reduced) / math.prod(whole) if isinstance(op, _MEANS) else 1.0


@on_gpu(reductions.ReduceSum, reductions.ReduceMean, ends.ReduceBackSum, ends.ReduceBackMean)
def reduce_axes(b: Builder, node: Node[Any]) -> None:
    (x,), (y,) = node.inputs, node.outputs
    whole, reduced = _shapes(node.op, x.spec)
    factor = _factor(node.op, whole, reduced)
    sum_to(b, Operand(b.read(x), whole), Operand(b.write(y), reduced), factor)


@on_gpu(
    *(reductions.ReduceSumGradient, reductions.ReduceMeanGradient),
    *(ends.ReduceBackSumGradient, ends.ReduceBackMeanGradient),
    when=fits_axes,
)
def spread_axes(b: Builder, node: Node[Any]) -> None:
    (dy, x, *_), (dx,) = node.inputs, node.outputs
    whole, reduced = _shapes(node.op, x.spec)
    formula = Formula("SCALE_SECOND", _factor(node.op, whole, reduced))
    source = Operand(b.read(dy), reduced)
    broadcast(b, formula, Operand(b.write(dx), whole), None, source)


@on_gpu(SquaredL2Distance)
def distance(b: Builder, node: Node[SquaredL2Distance]) -> None:
    (x, other), (y,) = node.inputs, node.outputs
    errors = b.scratch(x.size)
    evaluate(b, _DIFFERENCE, errors, x.size, b.read(x), b.read(other))
    sum_channels(b, errors, b.write(y), 1, y.size, x.size // y.size, 0.5, times=errors)


@on_gpu(SquaredL2DistanceGradient)
def distance_gradient(b: Builder, node: Node[SquaredL2DistanceGradient]) -> None:
    x, other, dy = node.inputs
    errors = Operand(b.scratch(x.size), (dy.size, x.size // dy.size))
    evaluate(b, _DIFFERENCE, errors.buffer, x.size, b.read(x), b.read(other))
    factors = Operand(b.read(dy), (dy.size, 1))
    for gradient, sign in zip(node.outputs, (1, -1)):
        if gradient.is_needed:
            target = Operand(b.write(gradient), errors.shape)
            broadcast(b, Formula("PRODUCT", sign), target, errors, factors)
