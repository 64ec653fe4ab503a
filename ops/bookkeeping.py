"""Keeping an optimizer's arithmetic on single numbers from interrupting a GPU."""

from blobgraph.graph.operator import Operator
from blobgraph.ops.losses import SoftmaxWithLoss
from blobgraph.ops.regions import RoIAlign
from blobgraph.ops.schedules import AtomicIter, Iter, LearningRate
from blobgraph.ops.selection import NanCheck
from blobgraph.runtime.cpu.device import HOST
from blobgraph.runtime.passes import rewrite
from blobgraph.runtime.trace import Node, Trace


def _is_bookkeeping(node: Node[Operator]) -> bool:
    return node.op.is_pure and all(value.size == 1 for value in (*node.inputs, *node.outputs))


@rewrite
def keep_books_on_the_gpu(trace: Trace) -> None:
    """Caffe2's optimizers pin the iteration counter and the clipping of gradients to the CPU.

    Where nothing but such operators keeps a segment from being one CUDA graph, they join it.
    """
    gpus = {node.device for node in trace.nodes} - {HOST}
    pinned = [node for node in trace.nodes if node.device is HOST]
    if len(gpus) == 1 and all(map(_is_bookkeeping, pinned)):
        (gpu,) = gpus
        for node in pinned:
            node.device = gpu
        _schedule_early(trace)


def _checks_data(node: Node[Operator]) -> bool:
    """Whether it may meet a bad label, index or RoI, or fail in some other way."""
    has_integers = any(x.spec.dtype.kind == "i" and x.spec.known is None for x in node.inputs)
    return has_integers or isinstance(node.op, SoftmaxWithLoss | RoIAlign | NanCheck)


def _schedule_early(trace: Trace) -> None:
    """Count, and compute the rate, as soon as the batch is known to be good.

    RunNet waits for the last kernel that may refuse its input, and LearningRate is one of those.
    """
    early: list[Node[Operator]] = []
    at_hand, others, place = set(trace.inputs), [], 0
    for node in trace.nodes:
        if isinstance(node.op, Iter | AtomicIter | LearningRate) and at_hand >= set(node.inputs):
            at_hand.update(node.outputs)
            early.append(node)
            continue
        others.append(node)
        if _checks_data(node) and not early:
            place = len(others)
    trace.nodes = [*others[:place], *early, *others[place:]]
