"""Moving an optimizer's scalar operators to the GPU, so that they do not split its CUDA graph."""

from blobgraph.backends.cpu.device import HOST
from blobgraph.compiler.trace import Node, Trace
from blobgraph.graph.operator import Operator

_SCHEDULE = "Iter", "AtomicIter", "LearningRate"
_CHECKING_FLOATS = "SoftmaxWithLoss", "RoIAlign", "NanCheck"


def _is_scalar(node: Node[Operator]) -> bool:
    return node.op.is_pure and all(value.size == 1 for value in (*node.inputs, *node.outputs))


def move_scalars_to_the_device(trace: Trace) -> None:
    """Caffe2's optimizers pin the iteration counter and gradient clipping to the CPU.

    If such scalar operators are all that a segment runs on the host, they move to its GPU.
    """
    devices = {node.device for node in trace.nodes} - {HOST}
    pinned = [node for node in trace.nodes if node.device is HOST]
    if len(devices) == 1 and all(map(_is_scalar, pinned)):
        (device,) = devices
        for node in pinned:
            node.device = device
        _schedule_early(trace)


def _checks_data(node: Node[Operator]) -> bool:
    """Whether its kernel may refuse its input, such as a bad label, index or RoI."""
    has_integers = any(x.spec.dtype.kind == "i" and x.spec.known is None for x in node.inputs)
    return has_integers or node.type in _CHECKING_FLOATS


def _schedule_early(trace: Trace) -> None:
    """Move the counter and LearningRate up, to just after the last check of the batch.

    RunNet waits for the last kernel that may refuse its input. LearningRate is one, so the earlier
    it runs, the earlier RunNet returns.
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
