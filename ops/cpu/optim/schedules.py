"""The iteration counter, and the common policies of the learning rate."""

import math

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I64, fetch_add
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype, tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT64
from blobgraph.ops.optim.schedules import (
    AtomicIter,
    Iter,
    LearningRate,
    Settings,
    warmup_cosine_settings,
)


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
    """Most common policies are cases of base * gamma^(i // stepsize) * (1 + slope * i)^power."""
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


@kernel
def _warmup_cosine_rate(
    task: Task,
    iteration: I64,
    base: float,
    peak: float,
    last: float,
    start: float,
    end: float,
    rate: F32,
) -> bool:
    step = iteration[0]
    if step < 0:
        return False
    if step < peak:
        rate[0] = base * (start + (1 - start) * step / peak)
    else:
        wave = (1 + math.cos(math.pi * min((step - peak) / (last - peak), 1.0))) / 2
        rate[0] = base * (end + (1 - end) * wave)
    return True


def _is_common(node: Node[LearningRate]) -> bool:
    has_kernel = node.op.policy == "warmupCosine" or _decay_of(node.op) is not None
    return has_kernel and node.inputs[0].spec.dtype == INT64


@tuned("cpu", LearningRate, when=_is_common)
def learning_rate(b: Builder, node: Node[LearningRate]) -> None:
    iteration, rate = b.read(node.inputs[0]), b.write(node.outputs[0])
    if decay := _decay_of(node.op):
        b.launch(_decaying_rate, 1, iteration, node.op.base_lr, decay, rate)
    else:
        curve = warmup_cosine_settings(Settings(node.op.arguments))
        b.launch(_warmup_cosine_rate, 1, iteration, node.op.base_lr, curve, rate)
