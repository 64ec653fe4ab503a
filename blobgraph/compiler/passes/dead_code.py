"""Dropping the operators whose results nothing reads or keeps."""

from blobgraph.compiler.trace import Trace
from blobgraph.graph.dataflow import live_operators


def drop_dead_code(trace: Trace) -> None:
    nodes = trace.nodes
    accesses = [(node.reads, node.outputs, ()) for node in nodes]  # a value is never overwritten
    impure = {position for position, node in enumerate(nodes) if not node.op.is_pure}
    positions, needed = live_operators(accesses, trace.outputs.values(), always=impure)
    for node in nodes:
        for value in node.outputs:
            value.is_needed = value in needed
    trace.nodes = [nodes[position] for position in positions]
