"""Activations, functions of each element, and sums of tensors."""

import math
from collections.abc import Callable
from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.cuda.math.formulas import Formula, add_up, evaluate
from blobgraph.ops.cuda.math.sums import sum_channels
from blobgraph.ops.epilogue import fuse_bounds
from blobgraph.ops.math import arithmetic, extrema, powers, signs
from blobgraph.ops.nn import activations, rectifiers
from blobgraph.ops.optim.rescaling import ClipTensorByScaling
from blobgraph.ops.shape.copies import Identity

_SMALL = 1 << 14  # elements

_FORMULAS: dict[type[Operator], Callable[[Any], Formula]] = {
    activations.Relu: lambda op: Formula("COPY", bounds=(0, math.inf)),
    activations.ReluGradient: lambda op: Formula("RELU_GRADIENT"),
    activations.Clip: lambda op: Formula("COPY", bounds=(op.min, op.max)),
    activations.ClipGradient: lambda op: Formula("CLIP_GRADIENT", op.min, op.max),
    activations.Sigmoid: lambda op: Formula("SIGMOID"),
    activations.SigmoidGradient: lambda op: Formula("SIGMOID_GRADIENT"),
    activations.Tanh: lambda op: Formula("TANH"),
    activations.TanhGradient: lambda op: Formula("TANH_GRADIENT"),
    rectifiers.ReluN: lambda op: Formula("COPY", bounds=(0, op.n)),
    rectifiers.ReluNGradient: lambda op: Formula("CLIP_GRADIENT", 0, op.n),
    rectifiers.LeakyRelu: lambda op: Formula("LEAKY_RELU", op.alpha),
    rectifiers.LeakyReluGradient: lambda op: Formula("LEAKY_RELU_GRADIENT", op.alpha),
    arithmetic.Scale: lambda op: Formula("SCALE", op.scale),
    arithmetic.Negative: lambda op: Formula("SCALE", -1),
    signs.Abs: lambda op: Formula("ABS"),
    signs.AbsGradient: lambda op: Formula("ABS_GRADIENT"),
    powers.Exp: lambda op: Formula("EXP"),
    powers.Log: lambda op: Formula("LOG"),
    powers.Sqrt: lambda op: Formula("SQRT"),
}


def _map(b: Builder, formula: Formula, y: Value, *inputs: Value) -> None:
    layout = b.layout_among(*inputs)
    operands = [b.read(value, layout) for value in inputs]
    evaluate(b, formula, write_over(b, y, *inputs, layout=layout), y.size, *operands)


@on_gpu(*_FORMULAS)
def elementwise(b: Builder, node: Node[Operator]) -> None:
    formula = next(_FORMULAS[kind] for kind in type(node.op).__mro__ if kind in _FORMULAS)
    _map(b, formula(node.op), node.outputs[0], *node.inputs)


@on_gpu(arithmetic.Sqr)
def square(b: Builder, node: Node[arithmetic.Sqr]) -> None:
    _map(b, Formula("PRODUCT"), node.outputs[0], *node.inputs * 2)


@on_gpu(powers.Pow, when=lambda node: all_float32(node) and len(node.inputs) == 1)
def power(b: Builder, node: Node[powers.Pow]) -> None:
    assert node.op.exponent is not None
    _map(b, Formula("CONSTANT_POWER", node.op.exponent), node.outputs[0], *node.inputs)


def _has_two_floats(node: Node[Any]) -> bool:
    return all_float32(node) and len(node.inputs) == 2


@on_gpu(extrema.Max, extrema.Min, when=_has_two_floats)
def extreme(b: Builder, node: Node[Operator]) -> None:
    name = "MAXIMUM" if isinstance(node.op, extrema.Max) else "MINIMUM"
    _map(b, Formula(name), node.outputs[0], *node.inputs)


@on_gpu(ClipTensorByScaling, when=_has_two_floats)
def limit_norm(b: Builder, node: Node[ClipTensorByScaling]) -> None:
    (x, norm), (y,), layout = node.inputs, node.outputs, b.layout_among(node.inputs[0])
    operands, formula = (b.read(x, layout), b.read(norm)), Formula("LIMIT_NORM", node.op.threshold)
    evaluate(
        b, formula, write_over(b, y, x, layout=layout), y.size, *operands, is_second_single=True
    )


def _is_small_copy(node: Node[Identity]) -> bool:
    (x,), (y,) = node.inputs, node.outputs
    return all_float32(node) and x.size <= _SMALL and x.name != y.name


@on_gpu(Identity, when=_is_small_copy)
def small_copy(b: Builder, node: Node[Identity]) -> None:
    """Small copies, such as of each parameter's rate factor, are jobs that share a launch."""
    (x,), (y,), layout = node.inputs, node.outputs, b.layout_among(*node.inputs)
    evaluate(b, Formula("COPY"), b.write(y, layout), y.size, b.read(x, layout))


@on_gpu(arithmetic.Sum, arithmetic.Mean, arithmetic.WeightedSum)
def add_tensors(b: Builder, node: Node[Operator]) -> None:
    is_weighted = isinstance(node.op, arithmetic.WeightedSum)
    tensors = node.inputs[::2] if is_weighted else node.inputs
    weights = [b.read(w) for w in node.inputs[1::2]] if is_weighted else [None] * len(tensors)
    layout = b.layout_among(*tensors)
    terms = [(b.read(x, layout), weight) for x, weight in zip(tensors, weights)]
    factor = 1 / len(terms) if isinstance(node.op, arithmetic.Mean) else 1
    y, bounds = fuse_bounds(b, node.outputs[0])
    add_up(b, terms, write_over(b, y, *tensors[:3], layout=layout), y.size, factor, bounds)


@on_gpu(arithmetic.MeanGradient)
def mean_gradient(b: Builder, node: Node[arithmetic.MeanGradient]) -> None:
    (dy,), layout = node.inputs, b.layout_among(*node.inputs)
    source, formula = b.read(dy, layout), Formula("SCALE", 1 / len(node.outputs))
    for dx in node.outputs:
        if dx.is_needed:
            evaluate(b, formula, b.write(dx, layout), dy.size, source)


@on_gpu(arithmetic.WeightedSumGradient)
def weighted_sum_gradient(b: Builder, node: Node[arithmetic.WeightedSumGradient]) -> None:
    dy, tensors, weights = node.inputs[0], node.inputs[1::2], node.inputs[2::2]
    layout = b.layout_among(dy)
    source = b.read(dy, layout)
    for dx, weight in zip(node.outputs, weights):
        if dx.is_needed:
            add_up(b, [(source, b.read(weight))], b.write(dx, layout), dy.size)
    for dweight, x in zip(node.outputs[len(tensors) :], tensors):
        if dweight.is_needed:
            sum_channels(b, source, b.write(dweight), dy.size, 1, 1, times=b.read(x, layout))
