"""Where to cut a net whose shapes keep changing, so that little of it is compiled again.

In a detector the backbone sees a few dozen shapes, the update only one, and RoIAlign new ones in
every run. Each does best in a segment of its own, compiled for its own shapes.
"""

import bisect
import itertools
from collections import defaultdict, deque

from blobgraph.compiler.segment import CompiledSegment
from blobgraph.compiler.trace import Trace

_PATIENCE = 8  # compilations of a segment before it may be cut
_WORTH_A_SEGMENT = 3  # the fewest operators to give a segment of their own


class Cuts:
    """The positions at which a net is cut. It remembers each operator's last `memory` shapes."""

    def __init__(self, length: int, memory: int) -> None:
        self._positions = [length]
        self._seen: dict[int, deque[int]] = defaultdict(lambda: deque(maxlen=memory))
        self._fused: set[int] = set()

    def after(self, start: int) -> int:
        """The first cut after this position, or the end of the net."""
        return self._positions[bisect.bisect(self._positions, start)]

    def remember(self, start: int, compiled: CompiledSegment) -> None:
        for index, fingerprint in enumerate(compiled.fingerprints, start):
            self._seen[index].append(fingerprint)
        self._fused.update(start + offset for offset in compiled.fused_positions())

    def set_apart_familiar_parts(self, start: int, trace: Trace) -> bool:
        """Cut around stretches of operators that have had these shapes before. True if it did.

        Fused operators stay together: results must not depend on which shapes came earlier.
        """
        if len(self._seen[start]) < _PATIENCE:
            return False
        marks = (mark in self._seen[at] for at, mark in enumerate(trace.fingerprints(), start))
        cuts, end = set(), start
        for is_familiar, run in itertools.groupby(marks):
            first, end = end, end + len(list(run))
            allowed = [at for at in range(first, end + 1) if at not in self._fused]
            if is_familiar and allowed and allowed[-1] - allowed[0] >= _WORTH_A_SEGMENT:
                cuts |= {allowed[0], allowed[-1]}
        cuts -= {start, end}
        self._positions = sorted({*self._positions, *cuts})
        return bool(cuts)
