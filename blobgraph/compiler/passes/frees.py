"""Moving Free operators out of the way of the kernels."""

from blobgraph.compiler.trace import Trace


def hoist_frees(trace: Trace) -> None:
    """Move Free operators to the front, where they do not split a sequence of launches."""
    frees = [node for node in trace.nodes if node.type == "Free"]
    for node in frees:
        node.inputs = []
    trace.nodes = frees + [node for node in trace.nodes if node.type != "Free"]
