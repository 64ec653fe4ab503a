"""Keeping an optimizer's arithmetic on single numbers from interrupting a GPU."""

from blobgraph.backends.cpu.device import HOST
from blobgraph.compiler.trace import Node, Trace
from blobgraph.graph.operator import Operator

_SCHEDULE = "Iter", "AtomicIter", "LearningRate"
_CHECKING_FLOATS = "SoftmaxWithLoss", "RoIAlign", "NanCheck"


def _is_scalar(node: Node[Operator]) -> bool:
    return node.op.is_pure and all(value.size == 1 for value in (*node.inputs, *node.outputs))


def move_scalars_to_the_device(trace: Trace) -> None:
    """Caffe2's optimizers pin the iteration counter and the clipping of gradients to the CPU.

    Where nothing but such operators keeps a segment from being one CUDA graph, they join it.
    """
    devices = {node.device for node in trace.nodes} - {HOST}
    pinned = [node for node in trace.nodes if node.device is HOST]
    if len(devices) == 1 and all(map(_is_scalar, pinned)):
        (device,) = devices
        for node in pinned:
            node.device = device
        _schedule_early(trace)


def _checks_data(node: Node[Operator]) -> bool:
    """Whether it may meet a bad label, index or RoI, or fail in some other way."""
    has_integers = any(x.spec.dtype.kind == "i" and x.spec.known is None for x in node.inputs)
    return has_integers or node.type in _CHECKING_FLOATS


def _schedule_early(trace: Trace) -> None:
    """Count, and compute the rate, as soon as the batch is known to be good.

    RunNet waits for the last kernel that may refuse its input, and LearningRate is one of those.
    """
    early: list[Node[Operator]] = []
    at_hand, others, place = set(trace.inputs), [], 0
    for node in trace.nodes:
        if node.type in _SCHEDULE and at_hand >= set(node.inputs):
            at_hand.update(node.outputs)
            early.append(node)
            continue
        others.append(node)
        if _checks_data(node) and not early:
            place = len(others)
    trace.nodes = [*others[:place], *early, *others[place:]]
