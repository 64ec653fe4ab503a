"""Launching sums: over all elements, over all of each channel, or over any axes."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cuda.batches import Batched, Job
from blobgraph.ops.cuda.indices import enumerators
from blobgraph.ops.cuda.math.formulas import Formula, Operand, evaluate

FLOAT64 = np.dtype(np.float64)

_JOBS = 64
_SOURCE = Source(__file__, "quads.cuh", "thread_groups.cuh", "batches.cuh", "sums.cu", JOBS=_JOBS)
_TOTALS = Batched(_SOURCE["sum_totals"], _JOBS)
_TERMS = enumerators(_SOURCE, "Term")
_MAX_BLOCKS = 1024  # about as many as a large GPU runs at once
_TERMS_PER_THREAD = 16


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def parts_for(terms: int, threads: int = MAX_THREADS, blocks: int = 1) -> int:
    """Into how many parts to split a sum, if a part has these threads in each of these blocks."""
    return max(1, min(terms // (threads * _TERMS_PER_THREAD), _MAX_BLOCKS // blocks))


class Reduction(NamedTuple):
    """See thread_groups.cuh."""

    results: int
    channels: int
    outer: int
    inner: int
    group_size: int
    parts: int

    @classmethod
    def over(cls, outer: int, channels: int, inner: int, batches: int = 1) -> "Reduction":
        results, terms = batches * channels, outer * inner
        side_by_side = min(power_of_two(results), WARP) if inner == 1 and channels > 1 else 1
        group_size = min(MAX_THREADS // side_by_side, power_of_two(ceil_div(terms, 4)))
        parts = parts_for(terms, group_size, ceil_div(results * group_size, MAX_THREADS))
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
    times: Buffer | None = None,
) -> None:
    """y[n, c] = factor · the sum of (x · times)[n, :, c, :]. A long sum is taken in parts first."""
    reduction = Reduction.over(outer, channels, inner, batches)
    parts, results = reduction.parts, reduction.results
    sums = y if parts == 1 else b.scratch(parts * results)
    b.launch(_SOURCE["sum_channels"], reduction.grid, x, times, sums, reduction, factor)
    if parts > 1:
        sum_channels(b, sums, y, parts, results, 1)


def sum_all(
    b: Builder, x: Buffer, y: Buffer, count: int, factor: float = 1.0, term: str = "PLAIN"
) -> None:
    """y = factor · the sum of all terms. The sums of many tensors share their launches."""
    parts = parts_for(count)
    sums = y if parts == 1 else b.scratch(parts, FLOAT64)
    _TOTALS.launch(b, Job((x, None), (sums,), (factor, _TERMS[term], count, parts), parts))
    if parts > 1:
        _TOTALS.launch(b, Job((None, sums), (y,), (1.0, _TERMS["PLAIN"], parts, 1), 1))


def sum_to(
    b: Builder, x: Operand, y: Operand, factor: float = 1.0, times: Buffer | None = None
) -> None:
    """The reverse of broadcasting y to x. `times` has the shape of x."""
    axes = [(size, kept == 1) for size, kept in zip(x.shape, y.shape) if size > 1]
    runs = [
        (math.prod(size for size, _ in run), is_summed)
        for is_summed, run in itertools.groupby(axes, lambda axis: axis[1])
    ]
    # They alternate between kept and summed, and end with a summed one.
    sizes = [size for size, _ in runs] + [1] * (not runs or not runs[-1][1])
    source, count = x.buffer, math.prod(y.shape)
    if math.prod(sizes) == count:
        evaluate(
            b, Formula("PRODUCT" if times else "SCALE", factor), y.buffer, count, source, times
        )
        return
    while True:
        *front, outer, channels, inner = [1] * (3 - len(sizes)) + sizes
        batches = math.prod(front)
        target = y.buffer if len(front) < 2 else b.scratch(batches * channels)
        sum_channels(
            b, source, target, outer, channels, inner, factor, batches=batches, times=times
        )
        if target is y.buffer:
            return
        source, sizes, factor, times = target, [*front[:-1], front[-1] * channels, 1], 1.0, None
