"""Changes to a trace that make it cheaper and leave its kept outputs as they are.

Fusion and layouts need no pass: kernels settle them with the builder, so that each device gets
just those that it has code for.
"""

from collections.abc import Callable

from blobgraph.runtime.trace import Trace

Rewrite = Callable[[Trace], None]

_rewrites: list[Rewrite] = []


def rewrite(function: Rewrite) -> Rewrite:
    """Register a pass that knows particular operators. Such passes run in this order."""
    _rewrites.append(function)
    return function


def optimize(trace: Trace) -> None:
    drop_unused_work(trace)
    for function in _rewrites:
        function(trace)
    drop_unused_work(trace)


def drop_unused_work(trace: Trace) -> None:
    needed = set(trace.outputs.values())
    nodes = []
    for node in reversed(trace.nodes):
        for value in node.outputs:
            value.is_needed = value in needed
        if not node.op.is_pure or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            nodes.append(node)
    trace.nodes = nodes[::-1]
