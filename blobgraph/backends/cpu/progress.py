"""Saying what a long wait for the compiler is about. A short one passes in silence."""

import math
import sys
from time import monotonic

from blobgraph import settings

PATIENCE = 2.0
"""Seconds before the first line, and between lines."""


class Progress:
    """A net's kernels come in several batches, which are one wait if they follow closely."""

    def __init__(self) -> None:
        self._last_work = self._silent_since = -math.inf
        self._done = self._total = 0
        self._has_explained = False

    def expect(self, count: int) -> None:
        if monotonic() - self._last_work > PATIENCE / 2:
            self._silent_since, self._done = monotonic(), 0
        self._total = self._done + count

    def advance(self) -> None:
        self._done, self._last_work = self._done + 1, monotonic()
        if self._last_work - self._silent_since < PATIENCE:
            return
        line = f"blobgraph: compiling CPU kernels, {self._done} of {self._total} done."
        if not self._has_explained:
            line += f" They are kept in {settings.cache_folder()}, so this happens once."
        print(line, file=sys.stderr)
        self._silent_since, self._has_explained = self._last_work, True


PROGRESS = Progress()
