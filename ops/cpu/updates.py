"""SGD's steps, with the counter and learning rate that drive them, and constant fills."""

import math

from blobgraph.graph.spec import FLOAT32, INT64
from blobgraph.ops.arithmetic import WeightedSum
from blobgraph.ops.fills import ConstantFill
from blobgraph.ops.schedules import AtomicIter, Iter, LearningRate
from blobgraph.ops.updates import MomentumSGDUpdate
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cpu.compiler import Task, kernel
from blobgraph.runtime.cpu.pointers import F32, I64, fetch_add, is_given
from blobgraph.runtime.cpu.target import WIDTH
from blobgraph.runtime.cpu.tasks import CACHE_LINE, elementwise_tasks, share
from blobgraph.runtime.cpu.vectors import load_some, splat, store_some
from blobgraph.runtime.kernels import all_float32, any_dtype, tuned
from blobgraph.runtime.trace import Node


@kernel
def _weigh(task: Task, a: F32, a_weight: F32, b: F32, b_weight: F32, y: F32, count: int) -> None:
    """y = a * a_weight + b * b_weight. Without `a_weight` it is one, and `b` may be missing."""
    p = splat(a_weight[0]) if is_given(a_weight) else splat(1)
    q = splat(b_weight[0]) if is_given(b) else splat(0)
    start, end = share(task, count, CACHE_LINE)
    for i in range(start, end, WIDTH):
        total = load_some(a + i, end - i) * p
        if is_given(b):
            total += load_some(b + i, end - i) * q
        store_some(y + i, total, end - i)


@tuned("cpu", WeightedSum)
def weighted_sum(b: Builder, node: Node[WeightedSum]) -> None:
    (result,), layout = node.outputs, b.layout_among(*node.inputs[::2])
    terms = [(b.read(x, layout), b.read(w)) for x, w in zip(node.inputs[::2], node.inputs[1::2])]
    y = b.write(result, layout, over=terms[0][0])
    for index, term in enumerate(terms[1:] or [(None, None)]):
        so_far = (y, None) if index else terms[0]
        b.launch(_weigh, elementwise_tasks(result.size), so_far, term, y, result.size)


@kernel
def _momentum_step(
    task: Task,
    gradient: F32,
    velocity: F32,
    parameter: F32,
    step: F32,
    new_velocity: F32,
    new_parameter: F32,
    lr: F32,
    momentum: float,
    nesterov: int,
    count: int,
) -> None:
    start, end = share(task, count, CACHE_LINE)
    rate = splat(lr[0])
    for i in range(start, end, WIDTH):
        n = end - i
        old, value = load_some(velocity + i, n), load_some(parameter + i, n)
        new = momentum * old + rate * load_some(gradient + i, n)
        change = (1 + momentum) * new - momentum * old if nesterov else new
        if is_given(step):
            store_some(step + i, change, n)
        store_some(new_velocity + i, new, n)
        store_some(new_parameter + i, value - change, n)


def _is_aligned(node: Node[MomentumSGDUpdate]) -> bool:
    return all_float32(node) and node.inputs[0].shape == node.inputs[3].shape


@tuned("cpu", MomentumSGDUpdate, when=_is_aligned)
def momentum_step(b: Builder, node: Node[MomentumSGDUpdate]) -> None:
    gradient, velocity, lr, parameter = node.inputs
    layout = b.layout_among(gradient, velocity, parameter)
    old = [b.read(value, layout) for value in (gradient, velocity, parameter)]
    new = [
        b.write(value, layout, over=source) if value.is_needed or index else None
        for index, (value, source) in enumerate(zip(node.outputs, old))
    ]
    settings = b.read(lr), node.op.momentum, node.op.nesterov
    tasks = elementwise_tasks(parameter.size, 1)
    b.launch(_momentum_step, tasks, *old, *new, settings, parameter.size)


@kernel
def _count(task: Task, counter: I64) -> None:
    fetch_add(counter, 1)


@tuned("cpu", Iter, AtomicIter, when=any_dtype)
def count(b: Builder, node: Node[Iter | AtomicIter]) -> None:
    b.launch(_count, 1, b.update(node.inputs[-1], node.outputs[0]))


@kernel
def _decaying_rate(
    task: Task,
    iteration: I64,
    base: float,
    gamma: float,
    stepsize: int,
    slope: float,
    power: float,
    rate: F32,
) -> bool:
    """The common policies are all cases of base * gamma^(i // stepsize) * (1 + slope * i)^power."""
    step, factor = iteration[0], 1.0
    if step < 0:
        return False
    if gamma != 1:
        factor = math.pow(gamma, float(step // stepsize))
    if power != 0:
        factor = math.pow(max(1 + slope * step, 0.0), power)
    rate[0] = base * factor
    return True


def _decay_of(op: LearningRate) -> tuple[float, int, float, float] | None:
    gamma, power = op.gamma or 1.0, op.power or 0.0
    return {
        "fixed": (1.0, 1, 0.0, 0.0),
        "step": (gamma, op.stepsize or 1, 0.0, 0.0),
        "exp": (gamma, 1, 0.0, 0.0),
        "inv": (1.0, 1, gamma, -power),
        "poly": (1.0, 1, -1 / (op.max_iter or 1), power),
    }.get(op.policy)


def _is_decaying(node: Node[LearningRate]) -> bool:
    return node.inputs[0].spec.dtype == INT64 and _decay_of(node.op) is not None


@tuned("cpu", LearningRate, when=_is_decaying)
def learning_rate(b: Builder, node: Node[LearningRate]) -> None:
    iteration, rate = b.read(node.inputs[0]), b.write(node.outputs[0])
    b.launch(_decaying_rate, 1, iteration, node.op.base_lr, _decay_of(node.op), rate)


@kernel
def spread(task: Task, source: F32, factor: float, y: F32, count: int) -> None:
    """Fill y with `factor`, times the first float of `source` if that is given."""
    value = splat(source[0] * factor if is_given(source) else factor)
    start, end = share(task, count, CACHE_LINE)
    for i in range(start, end, WIDTH):
        store_some(y + i, value, end - i)


def _fills_floats(node: Node[ConstantFill]) -> bool:
    return len(node.inputs) < 2 and node.outputs[0].spec.dtype == FLOAT32


@tuned("cpu", ConstantFill, when=_fills_floats)
def fill(b: Builder, node: Node[ConstantFill]) -> None:
    (y,) = node.outputs
    b.launch(spread, elementwise_tasks(y.size), None, float(node.op.constant()), b.write(y), y.size)
