"""The losses of detectors. They run over wide maps, in which few elements count."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.vectors import clamp, largest, load_some, splat, store_some, total
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT32
from blobgraph.ops.cpu.math.transcendentals import exp
from blobgraph.ops.cpu.sparse.rows import floats_and_indices
from blobgraph.ops.losses.anchors import SigmoidCrossEntropyLoss, SigmoidCrossEntropyLossGradient
from blobgraph.ops.losses.boxes import SmoothL1Loss, SmoothL1LossGradient


@inline
def _exp(x: float) -> float:
    return largest(exp(splat(x))) if x == x else x


@inline
def _softplus(x: float) -> float:
    small = _exp(-abs(x))
    return (x if x > 0 else 0.0) + (small if small < 1e-9 else math.log(1.0 + small))


@kernel
def _binary_loss(
    task: Task, x: F32, labels: I32, dy: F32, count: int, scale: float, normalize: int, result: F32
) -> bool:
    """The loss; or, given dy, its gradient."""
    counted, loss = 0, 0.0
    for i in range(count):
        if labels[i] != -1:
            if not 0 <= labels[i] <= 1:
                return False
            counted += 1
    factor = scale / max(counted * normalize, 1)
    for i in range(count):
        if is_given(dy):
            slope = 1 / (1 + _exp(-x[i])) - labels[i] if labels[i] >= 0 else 0.0
            result[i] = slope * factor * dy[0]
        elif labels[i] >= 0:
            loss += _softplus(-x[i] if labels[i] else x[i])
    if not is_given(dy):
        result[0] = loss * factor
    return True


def _has_narrow_labels(node: Node[Any]) -> bool:
    return floats_and_indices(1)(node) and node.inputs[1].spec.dtype == INT32


@tuned("cpu", SigmoidCrossEntropyLoss, SigmoidCrossEntropyLossGradient, when=_has_narrow_labels)
def binary_loss(b: Builder, node: Node[Any]) -> None:
    op, (x, labels, *dy) = node.op, node.inputs
    inputs = b.read(x), b.read(labels), b.read(dy[0]) if dy else None
    b.launch(_binary_loss, 1, inputs, x.size, op.scale, op.normalize, b.write(node.outputs[0]))


class Regression(NamedTuple):
    x: F32
    targets: F32
    inside: F32
    outside: F32


@kernel
def _smooth_l1(
    task: Task, r: Regression, dy: F32, count: int, beta: float, factor: float, result: F32
) -> None:
    """The loss; or, given dy, its gradient."""
    loss = 0.0
    for i in range(0, count, WIDTH):
        n = count - i
        inside, outside = load_some(r.inside + i, n), load_some(r.outside + i, n)
        error = inside * (load_some(r.x + i, n) - load_some(r.targets + i, n))
        slope = clamp(error / beta, splat(-1), splat(1))
        if is_given(dy):
            store_some(result + i, outside * inside * slope * (factor * dy[0]), n)
        else:
            loss += total(outside * slope * (error - slope * (beta / 2)))
    if not is_given(dy):
        result[0] = loss * factor


@tuned("cpu", SmoothL1Loss, SmoothL1LossGradient)
def smooth_l1_loss(b: Builder, node: Node[SmoothL1Loss | SmoothL1LossGradient]) -> None:
    op, x = node.op, node.inputs[0]
    inputs = (*map(b.read, node.inputs), None)[:5]
    factor = op.factor(x.shape[0])
    b.launch(_smooth_l1, 1, inputs, x.size, op.beta, factor, b.write(node.outputs[0]))
