"""Moving Free operators out of the way of the kernels."""

from blobgraph.compiler.trace import Trace


def hoist_frees(trace: Trace) -> None:
    """Free needs no values, and coming first it does not interrupt a run of kernels."""
    frees = [node for node in trace.nodes if node.type == "Free"]
    for node in frees:
        node.inputs = []
    trace.nodes = frees + [node for node in trace.nodes if node.type != "Free"]
