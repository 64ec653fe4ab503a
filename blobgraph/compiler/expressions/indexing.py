"""Indices that are linear in loop counters, and the strides that follow from them."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from blobgraph.graph.spec import Shape


@dataclass(eq=False, slots=True)
class Counter:
    """A loop's counter. A reshape may split it into an outer and an inner one."""

    extent: int
    parts: "tuple[Counter, Counter] | None" = None

    def split(self, inner: int) -> "tuple[Counter, Counter]":
        self.parts = Counter(self.extent // inner), Counter(inner)
        return self.parts

    def leaves(self, factor: int = 1) -> "Iterator[tuple[Counter, int]]":
        """The counters that it now consists of, outermost first, each with its weight."""
        if self.parts:
            yield from self.parts[0].leaves(factor * self.parts[1].extent)
            yield from self.parts[1].leaves(factor)
        elif self.extent > 1:
            yield self, factor


class Linear(NamedTuple):
    """offset + the sum of counter * factor."""

    offset: int = 0
    terms: tuple[tuple[Counter, int], ...] = ()

    @classmethod
    def counting(cls, extent: int) -> "Linear":
        return cls(0, ((Counter(extent), 1),))

    def mapped(self, start: int, step: int) -> "Linear":
        terms = tuple((counter, factor * step) for counter, factor in self.terms if step)
        return Linear(start + self.offset * step, terms)

    def factors(self) -> dict[Counter, int]:
        return dict(leaf for counter, factor in self.terms for leaf in counter.leaves(factor))


Index: TypeAlias = tuple[Linear, ...]


def position(index: Index, strides: Shape) -> Linear:
    terms = ((c, f * stride) for i, stride in zip(index, strides) if stride for c, f in i.terms)
    return Linear(sum(i.offset * stride for i, stride in zip(index, strides)), tuple(terms))


def unravel(flat: Linear, shape: Shape) -> Index | None:
    """The index of an element, given its number. None if that is not linear in the counters."""
    offset, terms, index = flat.offset, list(flat.factors().items()), []
    for size in reversed(shape):
        own, outer = [], []
        for counter, factor in terms:
            inner = size // abs(factor)
            if factor % size == 0:
                outer.append((counter, factor // size))
            elif size % factor == 0 and inner < counter.extent and counter.extent % inner == 0:
                slow, fast = counter.split(inner)
                outer.append((slow, 1 if factor > 0 else -1))
                own.append((fast, factor))
            else:
                own.append((counter, factor))
        offset, start = divmod(offset, size)
        reaches = [factor * (counter.extent - 1) for counter, factor in own]
        low, high = (start + sum(limit(reach, 0) for reach in reaches) for limit in (min, max))
        if low < 0 or high >= size:
            return None
        terms = outer
        index.append(Linear(start, tuple(own)))
    return tuple(reversed(index))


Runs: TypeAlias = tuple[tuple[int, int], ...]
"""An extent and a stride for each loop, the fastest first, with as few loops as will do."""


def joined(loops: Iterable[tuple[int, int]]) -> Runs:
    """Join each loop with the next, where that just goes on through memory."""
    runs: list[tuple[int, int]] = []
    for extent, stride in loops:
        if runs and stride == math.prod(runs[-1]):
            runs[-1] = runs[-1][0] * extent, runs[-1][1]
        elif extent > 1:
            runs.append((extent, stride))
    return tuple(runs)


def common_extents(*all_runs: Runs) -> list[int] | None:
    """The fewest loops, fastest first, that serve all these ways through one number of elements."""
    ends = {1}
    for runs in all_runs:
        ends.update(itertools.accumulate((extent for extent, _ in runs), operator.mul))
    pairs = list(itertools.pairwise(sorted(ends)))
    return None if any(end % start for start, end in pairs) else [e // s for s, e in pairs]


def strides_for(runs: Runs, extents: Sequence[int]) -> list[int]:
    """The stride in each of the `common_extents`."""
    strides, remaining, left, stride = [], iter(runs), 1, 0
    for extent in extents:
        if left == 1:
            left, stride = next(remaining)
        strides.append(stride)
        left, stride = left // extent, stride * extent
    return strides
