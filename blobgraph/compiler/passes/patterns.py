"""Finding the operators that one hand-written kernel computes together, as in attention."""

from blobgraph.compiler.lowering import pattern_finders
from blobgraph.compiler.trace import Trace


def find_patterns(trace: Trace) -> None:
    for device in sorted({node.device.kind for node in trace.nodes}):
        for find in pattern_finders(device):
            for pattern in list(find(trace)):
                trace.patterns[pattern.anchor] = pattern
                for node in pattern.nodes:
                    node.formula = None
