"""Adam, Adadelta and RMSProp on a whole parameter."""

import math
from typing import Any

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I64
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, elementwise_tasks, share
from blobgraph.backends.cpu.vectors import load_some, splat, sqrt, store_some
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT64
from blobgraph.ops.optim.adadelta import Adadelta
from blobgraph.ops.optim.adam import Adam
from blobgraph.ops.optim.rmsprop import RmsProp


def _are_alike(node: Node[Any], count: int) -> bool:
    """Whether the first `count` inputs have one shape, and are float32 like the rate after them."""
    floats = all(value.spec.dtype == FLOAT32 for value in node.inputs[: count + 1])
    return floats and len({value.shape for value in node.inputs[:count]}) == 1


def _state_gradient_and_rate(b: Builder, node: Node[Any]) -> tuple[Buffer, ...]:
    """For an operator that updates its first three inputs with the two after them."""
    layout = b.layout_among(*node.inputs[:4])
    gradient, lr = b.read(node.inputs[3], layout), b.read(node.inputs[4])
    state = [b.update(old, new, layout) for old, new in zip(node.inputs, node.outputs)]
    return *state, gradient, lr


@kernel
def _is_not_negative(task: Task, iteration: I64) -> bool:
    return iteration[0] >= 0


@kernel
def _adam(
    task: Task,
    parameter: F32,
    first: F32,
    second: F32,
    gradient: F32,
    lr: F32,
    iteration: I64,
    beta1: float,
    beta2: float,
    epsilon: float,
    count: int,
) -> None:
    steps = iteration[0] + 1.0
    rate = splat(lr[0] * math.sqrt(1 - math.pow(beta2, steps)) / (1 - math.pow(beta1, steps)))
    start, end = share(task, count, CACHE_LINE)
    for i in range(start, end, WIDTH):
        n = end - i
        slope = load_some(gradient + i, n)
        mean = beta1 * load_some(first + i, n) + (1 - beta1) * slope
        square = beta2 * load_some(second + i, n) + (1 - beta2) * slope * slope
        step = rate * mean / (sqrt(square) + epsilon)
        store_some(first + i, mean, n)
        store_some(second + i, square, n)
        store_some(parameter + i, load_some(parameter + i, n) + step, n)


def _is_usual_adam(node: Node[Adam]) -> bool:
    is_usual = len(node.outputs) == 3 and not node.op.enableRAdam
    return is_usual and _are_alike(node, 4) and node.inputs[5].spec.dtype == INT64


@tuned("cpu", Adam, when=_is_usual_adam)
def adam(b: Builder, node: Node[Adam]) -> None:
    op, count, iteration = node.op, node.inputs[0].size, b.read(node.inputs[5])
    b.launch(_is_not_negative, 1, iteration)
    tensors, settings = _state_gradient_and_rate(b, node), (op.beta1, op.beta2, op.epsilon)
    b.launch(_adam, elementwise_tasks(count, 2), tensors, iteration, settings, count)


@kernel
def _adadelta(
    task: Task,
    parameter: F32,
    moment: F32,
    step_moment: F32,
    gradient: F32,
    lr: F32,
    decay: float,
    epsilon: float,
    count: int,
) -> None:
    start, end = share(task, count, CACHE_LINE)
    rate = splat(lr[0])
    for i in range(start, end, WIDTH):
        n = end - i
        slope, past_steps = load_some(gradient + i, n), load_some(step_moment + i, n)
        square = decay * load_some(moment + i, n) + (1 - decay) * slope * slope
        step = sqrt(past_steps + epsilon) / sqrt(square + epsilon) * slope
        store_some(moment + i, square, n)
        store_some(step_moment + i, decay * past_steps + (1 - decay) * step * step, n)
        store_some(parameter + i, load_some(parameter + i, n) + rate * step, n)


@tuned("cpu", Adadelta, when=lambda node: _are_alike(node, 4) and 0 <= node.op.decay <= 1)
def adadelta(b: Builder, node: Node[Adadelta]) -> None:
    count, settings = node.inputs[0].size, (node.op.decay, node.op.epsilon)
    tensors = _state_gradient_and_rate(b, node)
    b.launch(_adadelta, elementwise_tasks(count, 3), tensors, settings, count)


@kernel
def _rms_prop(
    task: Task,
    steps: F32,
    mean_square: F32,
    velocity: F32,
    lr: F32,
    decay: float,
    momentum: float,
    epsilon: float,
    count: int,
) -> None:
    """`steps` starts as the gradient."""
    start, end = share(task, count, CACHE_LINE)
    rate = splat(lr[0])
    for i in range(start, end, WIDTH):
        n = end - i
        slope, square = load_some(steps + i, n), load_some(mean_square + i, n)
        square += (1 - decay) * (slope * slope - square)
        step = momentum * load_some(velocity + i, n) + rate * slope / sqrt(square + epsilon)
        store_some(mean_square + i, square, n)
        store_some(velocity + i, step, n)
        store_some(steps + i, step, n)


@tuned("cpu", RmsProp, when=lambda node: _are_alike(node, 3))
def rms_prop(b: Builder, node: Node[RmsProp]) -> None:
    op, count, layout = node.op, node.inputs[0].size, b.layout_among(*node.inputs[:3])
    state = [b.update(old, new, layout) for old, new in zip(node.inputs, node.outputs)]
    settings = b.read(node.inputs[3]), op.decay, op.momentum, op.epsilon
    b.launch(_rms_prop, elementwise_tasks(count, 2), *state, settings, count)
