"""Sums of products of two tensors, as one matrix product."""

import math
from typing import Any, NamedTuple

from blobgraph.ops.cuda.views import Place, Sizes, View
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import MAX_THREADS, WARP, Grid, Kernel, Source, ceil_div

GROUP = "g"
"""The index of independent products, which all tensors may share."""

# Not taken from the GPU at hand, so that the order of the sums is the same on all of them.
BUSY_BLOCKS = 256
LEAST_PART_DEPTH = 128

_TILED = {n: Source(__file__, "matrices.cuh", "tiled_product.cu", TILE=n) for n in (128, 64, 32)}
_THIN = {n: Source(__file__, "matrices.cuh", "thin_product.cu", TEAM=n) for n in (1, WARP)}
_LEAST_USE = 1 / 64  # without tiles, a multiplication costs some dozens of instructions
_DIGITS = 3
_WORD = 1 << 32
_NO_BIAS = View(None, {})


class _Method(NamedTuple):
    kernel: Kernel
    grid: Grid
    parts: int


class _Extent(NamedTuple):
    groups: int
    rows: int
    columns: int
    depth: int

    @property
    def cells(self) -> int:
        return self.groups * self.rows * self.columns

    def tiled(self, tile: int) -> _Method:
        blocks = self.groups * ceil_div(self.rows, tile) * ceil_div(self.columns, tile)
        return self._in_parts(_TILED[tile]["contract"], blocks)

    def thin(self, team: int) -> _Method:
        blocks = ceil_div(self.cells, MAX_THREADS // team)
        return self._in_parts(_THIN[team]["contract_thin"], blocks)

    def _in_parts(self, kernel: Kernel, blocks: int) -> _Method:
        """The sum is split where there would be too few blocks to fill a GPU."""
        parts = max(1, min(BUSY_BLOCKS // blocks, self.depth // LEAST_PART_DEPTH))
        return _Method(kernel, Grid(blocks * parts), parts)

    def best_method(self) -> _Method:
        """The largest tile that is mostly full and leaves enough blocks, or none at all."""
        for tile in _TILED:
            method = self.tiled(tile)
            if 2 * min(self.rows, self.columns) > tile and 2 * method.grid.blocks >= BUSY_BLOCKS:
                return method
        tile = min(_TILED)
        useful = math.prod(min(size, tile) for size in (self.rows, self.columns, self.depth))
        if useful > _LEAST_USE * tile**3:
            return self.tiled(tile)
        return self.thin(WARP if self.depth > 2 * WARP else 1)


def contract(
    b: Builder, sizes: Sizes, left: View, right: View, result: View, bias: View = _NO_BIAS
) -> None:
    """result = bias + left · right, summed over the indices that the result lacks.

    Beside `GROUP`, each two of the three tensors may share up to three indices.
    """

    def shared(first: View, second: View) -> list[str]:
        """Their common indices, in the order in which they lie in the second."""
        indices = (i for i in second.steps if i in first.steps and i != GROUP and sizes[i] != 1)
        return sorted(indices, key=second.stride, reverse=True)

    rows, columns, depth = shared(left, result), shared(right, result), shared(left, right)
    if _sparseness(result, rows, sizes) < _sparseness(result, columns, sizes):
        left, right, rows, columns = right, left, columns, rows  # neighbours write along columns
    counts = (math.prod(sizes[index] for index in axis) for axis in (rows, columns, depth))
    extent = _Extent(sizes.get(GROUP, 1), *counts)
    kernel, grid, parts = extent.best_method()
    split = *extent, parts, ceil_div(extent.depth, parts)

    operands = _matrix(left, rows, depth, sizes), _matrix(right, columns, depth, sizes)
    outputs = [_matrix(view, rows, columns, sizes) for view in (bias, result)]
    if parts == 1:
        b.launch(kernel, grid, split, operands, *outputs)
        return
    indices = "".join([GROUP, *rows, *columns])
    sums = View.dense(b.scratch(parts * extent.cells), indices, {GROUP: 1, **sizes})
    unfinished = [_matrix(view, rows, columns, sizes) for view in (_NO_BIAS, sums)]
    b.launch(kernel, grid, split, operands, *unfinished)
    b.launch(_THIN[1]["add_parts"], Grid.over(extent.cells), split, sums.buffer, *outputs)


def _sparseness(view: View, axis: list[str], sizes: Sizes) -> tuple[float, int]:
    """Orders axes by how far apart their neighbouring elements lie, and for how long."""
    return (view.stride(axis[-1]), -sizes[axis[-1]]) if axis else (math.inf, 0)


def _matrix(view: View, first: list[str], second: list[str], sizes: Sizes) -> tuple[Any, ...]:
    """The view's pointer, and the fields of its `Matrix`."""
    return (
        view.buffer,
        _axis(view, first, sizes),
        _axis(view, second, sizes),
        _wrapped(view.origin),
        view.stride(GROUP),
        view.height,
        view.width,
        _sparseness(view, second, sizes) < _sparseness(view, first, sizes),
    )


def _axis(view: View, indices: list[str], sizes: Sizes) -> tuple[Any, ...]:
    digits = [(1, Place())] * (_DIGITS - len(indices))
    digits += [(sizes[index], view.steps.get(index, Place())) for index in indices]
    divisors = (_divisor(max(size, 1)) for size, _ in digits[1:])
    return *divisors, *(_wrapped(step) for _, step in digits)


def _wrapped(place: Place) -> Place:
    return place._replace(offset=place.offset % _WORD)


def _divisor(value: int) -> tuple[int, int, int]:
    """After Granlund and Montgomery, "Division by invariant integers using multiplication"."""
    shift = (value - 1).bit_length()
    return value, _WORD * ((1 << shift) - value) // value + 1, shift
