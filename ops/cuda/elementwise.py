"""Activations, sums of tensors, the SGD update and constants."""

from collections.abc import Sequence

from blobgraph.graph.operator import Operator
from blobgraph.ops import activations
from blobgraph.ops.arithmetic import Sum, WeightedSum
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.fills import ConstantFill
from blobgraph.ops.updates import MomentumSGDUpdate
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import Grid, Source
from blobgraph.runtime.steps import Buffer
from blobgraph.runtime.trace import Node, Value

_SOURCE = Source(__file__, "elementwise.cu")
_QUAD = 4

_ACTIVATIONS: dict[type[Operator], str] = {
    activations.Relu: "relu",
    activations.ReluGradient: "relu_gradient",
    activations.Sigmoid: "sigmoid",
    activations.SigmoidGradient: "sigmoid_gradient",
    activations.Tanh: "hyperbolic_tangent",
    activations.TanhGradient: "hyperbolic_tangent_gradient",
}


@on_gpu(*_ACTIVATIONS)
def activation(b: Builder, node: Node[Operator]) -> None:
    name = next(name for kind, name in _ACTIVATIONS.items() if isinstance(node.op, kind))
    inputs, (y,) = tuple(map(b.read, node.inputs)), node.outputs
    output = write_over(b, y, *node.inputs)
    b.launch(_SOURCE[name], Grid.over(y.size, _QUAD), inputs, output, y.size)


def _add_up(
    b: Builder, tensors: Sequence[Value], weights: Sequence[Buffer | None], y: Value
) -> None:
    """The first launch adds two terms, and each further one adds another to the output."""
    terms: list[tuple[Buffer | None, Buffer | None]] = list(zip(map(b.read, tensors), weights))
    first, *others = terms
    output = write_over(b, y, *tensors[:2])
    for term in others or [(None, None)]:
        b.launch(_SOURCE["weighted_sum"], Grid.over(y.size, _QUAD), first, term, output, y.size)
        first = output, None


@on_gpu(Sum)
def plain_sum(b: Builder, node: Node[Sum]) -> None:
    _add_up(b, node.inputs, [None] * len(node.inputs), node.outputs[0])


@on_gpu(WeightedSum)
def weighted_sum(b: Builder, node: Node[WeightedSum]) -> None:
    _add_up(b, node.inputs[::2], [b.read(weight) for weight in node.inputs[1::2]], node.outputs[0])


@on_gpu(MomentumSGDUpdate)
def momentum_update(b: Builder, node: Node[MomentumSGDUpdate]) -> None:
    gradient, velocity, _, parameter = node.inputs
    step, new_velocity, new_parameter = node.outputs
    b.launch(
        _SOURCE["momentum_update"],
        Grid.over(parameter.size),
        *map(b.read, node.inputs),
        write_over(b, step, gradient) if step.is_needed else None,
        write_over(b, new_velocity, velocity),
        write_over(b, new_parameter, parameter),
        node.op.momentum,
        node.op.nesterov,
        parameter.size,
    )


@on_gpu(ConstantFill, when=lambda node: len(node.inputs) < 2)
def constant_fill(b: Builder, node: Node[ConstantFill]) -> None:
    (y,), value = node.outputs, node.op.constant()
    bits = int.from_bytes(value.tobytes(), "little")
    b.launch(_SOURCE["fill"], Grid.over(y.size), b.write(y), bits, value.itemsize, y.size)
