"""The sums that hand-written lowerings need: over all elements, or over all of each channel."""

from typing import NamedTuple

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div, power_of_two
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.sizes import largest, smallest

_SOURCE = Source(__file__, "sums.cu")
_MAX_BLOCKS = 1024  # about as many as a large GPU runs at once
_TERMS_PER_THREAD = 16


class Reduction(NamedTuple):
    """See sums.cu."""

    results: int
    channels: int
    outer: int
    inner: int
    group_size: int
    parts: int

    @classmethod
    def over(cls, outer: int, channels: int, inner: int, batches: int = 1) -> "Reduction":
        results, terms = batches * channels, outer * inner
        side_by_side = smallest(power_of_two(results), WARP) if inner == 1 and channels > 1 else 1
        group_size = smallest(MAX_THREADS // side_by_side, power_of_two(ceil_div(terms, 4)))
        blocks = ceil_div(results * group_size, MAX_THREADS)
        parts = largest(
            1, smallest(terms // (group_size * _TERMS_PER_THREAD), _MAX_BLOCKS // blocks)
        )
        return cls(results, channels, outer, inner, group_size, parts)

    @property
    def grid(self) -> Grid:
        return Grid(ceil_div(self.results * self.group_size, MAX_THREADS) * self.parts)


def sum_channels(
    b: Builder,
    x: Buffer,
    y: Buffer,
    outer: int,
    channels: int,
    inner: int,
    factor: float = 1.0,
    *,
    batches: int = 1,
) -> None:
    """y[n, c] = factor · the sum of x[n, :, c, :]. A long sum is taken in parts first."""
    reduction = Reduction.over(outer, channels, inner, batches)
    parts, results = reduction.parts, reduction.results
    sums = y if parts == 1 else b.scratch(parts * results)
    b.launch(_SOURCE["sum_channels"], reduction.grid, x, sums, reduction, factor)
    if parts > 1:
        sum_channels(b, sums, y, parts, results, 1)


def sum_all(b: Builder, x: Buffer, y: Buffer, count: int, factor: float = 1.0) -> None:
    sum_channels(b, x, y, 1, 1, count, factor)
