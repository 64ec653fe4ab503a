"""SGD's updates of a whole parameter."""

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, elementwise_tasks, share
from blobgraph.backends.cpu.vectors import load_some, splat, store_some
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.math.arithmetic import WeightedSum
from blobgraph.ops.optim.sgd import MomentumSGDUpdate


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
