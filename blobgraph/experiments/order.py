"""Data order and randomness as pure functions of a seed and a sample's index.

Nothing here has a state to save, and nothing depends on threads or on the number of ranks.
"""

import hashlib
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from blobgraph.errors import require
from blobgraph.graph.operator import STREAMS
from blobgraph.train.replicas.ranks import world


@dataclass(frozen=True)
class Position:
    """How far training has come: the steps taken, and the samples that all ranks have used."""

    step: int = 0
    sample: int = 0

    def samples(self, batch_size: int) -> range:
        """The indices of the `batch_size` samples that this rank takes in the next step."""
        first = self.sample + world().rank * batch_size
        return range(first, first + batch_size)

    def after_step(self, batch_size: int) -> "Position":
        return Position(self.step + 1, self.sample + world().size * batch_size)

    def batches(self, batch_size: int) -> Iterator[range]:
        """`samples` for the next step and all that follow it, without end."""
        position = self
        while True:
            yield position.samples(batch_size)
            position = position.after_step(batch_size)


def generator(seed: int, *keys: int | str) -> np.random.Generator:
    """The stream that belongs to these keys, such as a purpose and a sample's index."""
    # NumPy would give [1] and [1, 0] the same stream, and takes no text or negative number.
    plain = [key if isinstance(key, str) else operator.index(key) for key in (seed, *keys)]
    return np.random.default_rng(
        int.from_bytes(hashlib.sha256(ascii(plain).encode()).digest(), "big")
    )


@contextmanager
def seeding_operators(seed: int, *keys: int | str) -> Iterator[None]:
    """Make what operators such as Dropout draw meanwhile depend on these keys alone."""
    token = STREAMS.set(cache(partial(generator, seed, "operator", *keys)))
    try:
        yield
    finally:
        STREAMS.reset(token)


class Shuffled:
    """Endless passes over the numbers below `count`, each pass in an order of its own."""

    def __init__(self, count: int, seed: int, *keys: int | str) -> None:
        require(count > 0, "There are no samples to shuffle.")

        @lru_cache(maxsize=4)
        def order_of(number: int) -> NDArray[np.int64]:
            return generator(seed, *keys, "pass", number).permutation(count)

        self.count, self._order_of = count, order_of

    def __getitem__(self, index: int) -> int:
        number, place = divmod(index, self.count)
        return int(self._order_of(number)[place])
