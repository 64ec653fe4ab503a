"""Cutting a list of operators into stretches, with the same cuts in each repeat of a block."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.graph.spec import Array


class Cost(NamedTuple):
    """How bad it is to cut before an operator."""

    blocks: int
    """How many scopes and numbered prefixes the cut would split."""
    results: int
    """How many earlier results are read after the cut."""


def find_cuts(types: Sequence[str], costs: Sequence[Cost], most: int) -> list[int]:
    """The positions that start a stretch: about half as many as `most`, and never more than it."""
    codes, whole = np.unique(types, return_inverse=True)[1], range(len(types))
    length = max(len(types) / max(most // 2, 1), 1)
    while len(cuts := _cuts(codes, costs, whole, length) - {0, len(types)}) >= most:
        length *= 1.25
    return [0, *sorted(cuts)]


def _cuts(codes: Array, costs: Sequence[Cost], span: range, length: float) -> set[int]:
    """Cuts within the span, about `length` apart."""
    if (pieces := round(len(span) / length)) < 2:
        return set()
    blocks = max(_repeats(codes, costs, span), key=lambda b: b.stop - b.start, default=range(0))
    if blocks.stop - blocks.start < length:
        edges = [span[int((i + 0.5) * len(span) / pieces)] for i in range(pieces)]
        windows = (range(low + 1, high + 1) for low, high in itertools.pairwise(edges))
        return {min(window, key=costs.__getitem__) for window in windows}
    inner = {blocks[0]} | _cuts(codes, costs, range(blocks[0], blocks[1]), length)
    starts = blocks[:: max(round(length / blocks.step), 1)]  # short blocks share a stretch
    return (
        _cuts(codes, costs, range(span.start, blocks.start), length)
        | {start + at - blocks.start for start in starts for at in inner}
        | {blocks.stop}
        | _cuts(codes, costs, range(blocks.stop, span.stop), length)
    )


def _repeats(codes: Array, costs: Sequence[Cost], span: range) -> Iterator[range]:
    """For each block length, the starts of the most back-to-back blocks with the same types."""
    part = codes[span.start : span.stop]
    for period in range(1, len(span) // 2 + 1):
        breaks = np.flatnonzero(np.concatenate([[True], part[period:] != part[:-period], [True]]))
        widest = np.diff(breaks).argmax()
        run = span[breaks[widest] : breaks[widest + 1] - 1 + period]
        count, slack = divmod(len(run), period)
        if count < 2:
            continue
        # The start whose worst cut is best. On a tie it is the last one, since what precedes a
        # block often ends like one.
        start = min(
            reversed(run[: slack + 1]),
            key=lambda at: max(costs[at + period : at + count * period + 1 : period]),
        )
        border = start + period
        sides = costs[start + 1 : border + 1], costs[border : border + period]
        # Types also repeat by chance. A real block ends where few results cross.
        if any(costs[border].results == min(cost.results for cost in side) for side in sides):
            yield range(start, start + count * period, period)
