"""Dropping the operators whose results nothing reads or keeps."""

from blobgraph.compiler.trace import Trace


def drop_dead_code(trace: Trace) -> None:
    needed = set(trace.outputs.values())
    nodes = []
    for node in reversed(trace.nodes):
        for value in node.outputs:
            value.is_needed = value in needed
        if not node.op.is_pure or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    trace.nodes = nodes[::-1]
