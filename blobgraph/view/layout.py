"""Placing the nodes of an acyclic graph in rows, and routing its edges between them."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

ROW_GAP, COLUMN_GAP = 22.0, 12.0
_SWEEPS = 6

Point: TypeAlias = tuple[float, float]


@dataclass(eq=False)
class Place:
    """A node, or a spot of no size where a long edge crosses a row. x and y are its centre."""

    width: float = 0
    height: float = 0
    gives_way: bool = True
    """True for spots, and for inputs from the side, which must not bend the main line."""
    x: float = 0
    y: float = 0
    above: list["Place"] = field(default_factory=list)
    below: list["Place"] = field(default_factory=list)


class Layout(NamedTuple):
    width: float
    height: float
    places: list[Place]
    routes: list[list[Point]]
    """For each edge, the points that it passes through, heading straight down at each."""


def lay_out(sizes: Sequence[Point], edges: Sequence[tuple[int, int]]) -> Layout:
    """Nodes have these widths and heights, and each edge leads from one's index to another's."""
    places, ranks = [Place(*size) for size in sizes], _ranks(len(sizes), edges)
    rows: list[list[Place]] = [[] for _ in range(max(ranks, default=-1) + 1)]
    for place, rank in zip(places, ranks):
        rows[rank].append(place)
        place.gives_way = rank > 0
    # The long edges from one node share one line for as long as they can.
    trunks = [[place] for place in places]
    chains = []
    for source, target in edges:
        trunk, length = trunks[source], ranks[target] - ranks[source]
        while len(trunk) < length:
            rows[ranks[source] + len(trunk)].append(spot := Place())
            _join(trunk[-1], spot)
            trunk.append(spot)
        _join(trunk[length - 1], places[target])
        places[target].gives_way = False
        chains.append([*trunk[:length], places[target]])
    _untangle(rows)
    width, height = _spread(rows), _stack(rows)
    reach = max((place.height for place in places), default=0) / 2
    return Layout(width, height, places, [_route(chain, reach) for chain in chains])


def _join(upper: Place, lower: Place) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _ranks(count: int, edges: Sequence[tuple[int, int]]) -> list[int]:
    """Each node's row: below all its sources, and moved down if that shortens more edges."""
    targets: list[list[int]] = [[] for _ in range(count)]
    incoming = [0] * count
    for source, target in edges:
        targets[source].append(target)
        incoming[target] += 1
    ranks, waiting = [0] * count, list(incoming)
    order = [node for node in range(count) if not incoming[node]]
    for node in order:
        for target in targets[node]:
            ranks[target] = max(ranks[target], ranks[node] + 1)
            waiting[target] -= 1
            order += [target] * (not waiting[target])
    for node in reversed(order):
        if len(targets[node]) > incoming[node]:
            ranks[node] = min(ranks[target] for target in targets[node]) - 1
    return ranks


def _untangle(rows: list[list[Place]]) -> None:
    """Sort each row by where its neighbours are, down and up in turn, and keep the best order."""
    for row in rows:
        _number(row)
    best, fewest = [list(row) for row in rows], _crossings(rows)
    for sweep in range(_SWEEPS + 1):
        for row in reversed(rows) if sweep % 2 else rows:
            row.sort(key=lambda place: _pull(place, place.below if sweep % 2 else place.above))
            _number(row)
        if (crossings := _crossings(rows)) < fewest:
            best, fewest = [list(row) for row in rows], crossings
    rows[:] = best


def _number(row: list[Place]) -> None:
    for index, place in enumerate(row):
        place.x = index - len(row) / 2


def _pull(place: Place, neighbours: list[Place]) -> float:
    return statistics.fmean(other.x for other in neighbours or [place])


def _crossings(rows: list[list[Place]]) -> int:
    count = 0
    for row in rows:
        ends = [x for place in row for x in sorted(lower.x for lower in place.below)]
        count += sum(left > right for left, right in itertools.combinations(ends, 2))
    return count


def _spread(rows: list[list[Place]]) -> float:
    """Move each place towards its neighbours, and return the whole width."""
    for row in rows:
        _settle(row, [0.0] * len(row))
    for sweep in range(2 * _SWEEPS + 1):
        for row in reversed(rows) if sweep % 2 else rows:
            sides = [(p.below if sweep % 2 else p.above) or p.above + p.below for p in row]
            _settle(row, [_pull(place, _guides(place, side)) for place, side in zip(row, sides)])
    everything = [place for row in rows for place in row]
    left = min((place.x - place.width / 2 for place in everything), default=0)
    for place in everything:
        place.x -= left
    return max((place.x + place.width / 2 for place in everything), default=0)


def _guides(place: Place, neighbours: list[Place]) -> list[Place]:
    """The neighbours to line up with. Spots follow spots, which keeps long edges straight."""
    return [other for other in neighbours if other.gives_way == place.gives_way] or neighbours


def _settle(row: list[Place], wishes: list[float]) -> None:
    """Put the places near the wished positions, in order. Those that would overlap move as one."""
    gaps = ((a.width + b.width) / 2 + COLUMN_GAP for a, b in itertools.pairwise(row))
    offsets = list(itertools.accumulate(gaps, initial=0.0))
    pools: list[tuple[float, float, int]] = []
    for place, wish, offset in zip(row, wishes, offsets):
        mean, weight, count = wish - offset, 0.002 if place.gives_way else 1.0, 1
        while pools and pools[-1][0] > mean:
            other, its_weight, its_count = pools.pop()
            mean = (mean * weight + other * its_weight) / (weight + its_weight)
            weight, count = weight + its_weight, count + its_count
        pools.append((mean, weight, count))
    starts = (mean for mean, _, count in pools for _ in range(count))
    for place, start, offset in zip(row, starts, offsets):
        place.x = start + offset


def _stack(rows: list[list[Place]]) -> float:
    """Give each row its height, with more room for edges that go far sideways."""
    top = bottom = 0.0
    for row in rows:
        height = max((place.height for place in row), default=0)
        for place in row:
            place.y = top + height / 2
            place.height = place.height or height
        sideways = max((abs(p.x - lower.x) for p in row for lower in p.below), default=0)
        bottom = top + height
        top = bottom + ROW_GAP + min(sideways / 16, ROW_GAP)
    return bottom


def _route(chain: list[Place], reach: float) -> list[Point]:
    def door(place: Place, other: Place) -> float:
        """Edges meet a node off its middle, on the side that they come from."""
        room = max(place.width / 2 - reach, 0)
        return place.x + max(-room, min((other.x - place.x) / 4, room))

    first, *spots, last = chain
    return [
        (door(first, chain[1]), first.y + first.height / 2),
        *((spot.x, spot.y + side * spot.height / 2) for spot in spots for side in (-1, 1)),
        (door(last, chain[-2]), last.y - last.height / 2),
    ]
