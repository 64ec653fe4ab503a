"""The GPU's templates. Rows that repeat are brought together by sorting, so none needs atomics."""

import math
from typing import Any

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div, divisor
from blobgraph.backends.interface import Buffer
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.templates.interface import (
    Axis,
    Bins,
    Bounds,
    Factors,
    Groups,
    Maps,
    Reduction,
    Rows,
    Rule,
    Templates,
    Update,
)
from blobgraph.ops.templates.registry import provide_templates
from blobgraph.sizes import largest, sizing, smallest

_TILE = 1024  # keys that a block sorts in shared memory
_FEW_RANKS = 16  # up to here, reading a line once for each rank takes the place of sorting it
_WIDEST = 16  # bytes that a thread moves at once
_SOURCE = Source(
    __file__,
    *("divisor.cuh", "indices.cuh", "sorting.cuh", "rows.cuh", "bins.cuh", "row_updates.cu"),
    TILE=_TILE,
    **{choice.name: choice.value for choice in (*Reduction, *Rule)},
)


def _axis(length: int, inner: int) -> tuple[tuple[int, ...], ...]:
    """The argument for an `Axis` parameter."""
    return divisor(length), divisor(inner)


def _units(x: Buffer, y: Buffer, width: int) -> tuple[int, int]:
    """The most bytes that can be moved at once, and how many such units make up a row."""
    unit = sizing(math.gcd)(_WIDEST, width * x.dtype.itemsize, x.offset, y.offset)
    return unit, width * x.dtype.itemsize // unit


def _warps(count: int) -> Grid:
    return Grid(ceil_div(count * WARP, MAX_THREADS))


def _threads_for(length: int) -> int:
    return smallest(ceil_div(length, 4 * WARP) * WARP, MAX_THREADS)


class CudaTemplates(Templates):
    def _for_each(self, count: int, name: str, *arguments: Any) -> None:
        """Launch a kernel that strides over `count` elements, which is its last parameter."""
        self.b.launch(_SOURCE[name], Grid.over(count), *arguments, count)

    def _sorted(self, keys: Buffer, lines: int, length: int) -> Buffer:
        tiles, spare, done = ceil_div(length, _TILE), self.integers(lines * length), _TILE
        grid = Grid(lines * tiles, _threads_for(length))
        self.b.launch(_SOURCE["sort_tiles"], grid, keys, length, divisor(tiles))
        while done < length:
            self._for_each(lines * length, "merge", keys, divisor(length), done, spare)
            keys, spare, done = spare, keys, 2 * done
        return keys

    def _sorted_keys(self, rows: Rows) -> Buffer:
        keys = self.integers(rows.length)
        self._for_each(rows.length, "key_rows", rows.numbers, keys)
        return self._sorted(keys, 1, rows.length)

    def resolve(self, indices: Buffer, along: Axis, bounds: Bounds, rows: Buffer) -> None:
        given = indices, indices.dtype.itemsize, _axis(along.length, along.inner)
        self._for_each(math.prod(along), "resolve", given, bounds, rows)

    def scan(self, lengths: Buffer, count: int, total: int, starts: Buffer) -> None:
        grid = Grid(1, _threads_for(count))
        sizes = lengths.dtype.itemsize, count, ceil_div(count, grid.threads), total
        self.b.launch(_SOURCE["scan"], grid, lengths, sizes, starts)

    def owners(self, groups: Groups, places: int = 0) -> Rows:
        owners = self.integers(groups.total)
        self._for_each(groups.total, "find_owners", groups.starts, groups.number, places, owners)
        return Rows(owners, groups.total)

    def group(self, rows: Rows, number: int) -> Groups:
        keys, grid = self._sorted_keys(rows), Grid.over(largest(rows.length, number + 1))
        starts, members = self.integers(number + 1), self.integers(rows.length)
        self.b.launch(_SOURCE["group_keys"], grid, keys, rows.length, number, starts, members)
        return Groups(number, starts, members, rows.length)

    def clear(self, y: Buffer, count: int) -> None:
        self._for_each(count, "clear", y)

    def gather(self, x: Buffer, axis: Axis, rows: Rows, y: Buffer) -> None:
        unit, width = _units(x, y, axis.inner)
        count, result = axis.outer * rows.length * width, _axis(rows.length, width)
        self._for_each(count, "gather_rows", x, axis.length, rows.numbers, y, unit, result)

    def assign(self, x: Buffer, width: int, rows: Rows, y: Buffer) -> None:
        (unit, width), keys = _units(x, y, width), self._sorted_keys(rows)
        arguments = x, keys, rows.length, y, unit, divisor(width)
        self._for_each(rows.length * width, "assign_rows", arguments)

    def reduce(
        self,
        x: Buffer,
        axis: Axis,
        groups: Groups,
        y: Buffer,
        how: Reduction = Reduction.SUM,
        weights: Buffer | None = None,
    ) -> None:
        count, result = axis.outer * groups.number * axis.inner, _axis(groups.number, axis.inner)
        terms = x, axis.length, groups.starts, groups.members, weights
        self._for_each(count, "reduce_groups", terms, how, y, result)

    def spread(self, dy: Buffer, width: int, owners: Rows, factors: Factors, dx: Buffer) -> None:
        arguments = dy, divisor(width), owners.numbers, factors, dx
        self._for_each(owners.length * width, "spread_rows", arguments)

    def dots(self, x: Buffer, rows: Rows, other: Buffer, its: Rows, width: int, y: Buffer) -> None:
        grid = _warps(rows.length)
        self.b.launch(_SOURCE["dot_rows"], grid, x, rows.numbers, other, its, width, y)

    def top(self, x: Buffer, axis: Axis, sign: int, k: int, indices: Buffer) -> None:
        lines, length = axis.outer * axis.inner, axis.length
        values, ranks = (x, _axis(length, axis.inner), sign), _axis(k, axis.inner)
        if k <= _FEW_RANKS:
            grid = Grid(lines, _threads_for(length))
            self.b.launch(_SOURCE["select_top"], grid, values, ranks, indices)
            return
        keys = self.integers(lines * length)
        self._for_each(lines * length, "key_values", values, keys)
        keys = self._sorted(keys, lines, length)
        self._for_each(lines * k, "first_keys", keys, length, ranks, indices)

    def take(
        self, x: Buffer, axis: Axis, k: int, indices: Buffer, values: Buffer, flat: Buffer | None
    ) -> None:
        count, ranks = axis.outer * k * axis.inner, _axis(k, axis.inner)
        self._for_each(count, "take", x, axis.length, ranks, indices, values, flat)

    def update(self, rows: Rows, width: int, *updates: Update) -> None:
        keys, grid = self._sorted_keys(rows), _warps(rows.length)
        for update in updates:
            self.b.launch(_SOURCE["update_rows"], grid, keys, rows.length, width, update)

    def bin_maxima(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer, cells: Buffer) -> None:
        count = bins.regions * bins.down * bins.across * maps.channels
        self._for_each(count, "bin_maxima", x, maps, bins, y, cells)

    def bin_means(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer) -> None:
        self._for_each(bins.regions * maps.channels, "bin_means", x, maps, bins, y)

    def spread_bin_means(self, dy: Buffer, maps: Maps, bins: Bins, dx: Buffer) -> None:
        self._for_each(math.prod(maps), "spread_bin_means", dy, maps, bins, dx)


provide_templates(CudaTemplates, on_gpu)
