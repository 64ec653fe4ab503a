"""Keeping an optimizer's arithmetic on single numbers from interrupting a GPU."""

from blobgraph.graph.operator import Operator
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
    gpu = next((node.device for node in trace.nodes if node.device is not HOST), None)
    pinned = [node for node in trace.nodes if node.device is HOST]
    if gpu and all(map(_is_bookkeeping, pinned)):
        for node in pinned:
            node.device = gpu
