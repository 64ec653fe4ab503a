"""Finding the operators that one hand-written kernel computes together, as in attention."""

from collections.abc import Iterator

from blobgraph.compiler.lowering import pattern_finders
from blobgraph.compiler.trace import Pattern, Trace
from blobgraph.proto.dtypes import is_half


def patterns_in(trace: Trace) -> Iterator[Pattern]:
    for device in sorted({node.device.kind for node in trace.nodes}):
        for find in pattern_finders(device):
            yield from list(find(trace))


def find_patterns(trace: Trace) -> None:
    """Their kernels take float32, as which `widen_halves` has left the patterns on halves."""
    for pattern in patterns_in(trace):
        if any(is_half(x.spec.dtype) for node in pattern.nodes for x in node.inputs + node.outputs):
            continue
        trace.patterns[pattern.anchor] = pattern
        for node in pattern.nodes:
            node.formula = None
