"""Sums of products of two tensors, as one tiled matrix product."""

import math
from typing import Any, NamedTuple

from blobgraph.ops.cuda.views import Place, Sizes, View
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import Grid, Source, ceil_div

GROUP = "g"
"""The index of independent products, which all tensors may share."""

# Not taken from the GPU at hand, so that the order of the sums is the same on all of them.
BUSY_BLOCKS = 256
LEAST_PART_DEPTH = 128

_SOURCES = {tile: Source(__file__, "contraction.cu", TILE=tile) for tile in (128, 64, 32)}
_DIGITS = 3
_WORD = 1 << 32
_NO_BIAS = View(None, {})


class _Extent(NamedTuple):
    groups: int
    rows: int
    columns: int
    depth: int

    def blocks(self, tile: int) -> int:
        return self.groups * ceil_div(self.rows, tile) * ceil_div(self.columns, tile)

    def parts(self, tile: int) -> int:
        """Into how many parts to split the sum, where there are too few tiles to fill a GPU."""
        return max(1, min(BUSY_BLOCKS // self.blocks(tile), self.depth // LEAST_PART_DEPTH))

    def best_tile(self) -> int:
        """The largest that is mostly full, and leaves enough blocks."""
        for tile in _SOURCES:
            is_busy = 2 * self.blocks(tile) * self.parts(tile) >= BUSY_BLOCKS
            if is_busy and 2 * min(self.rows, self.columns) > tile:
                return tile
        return min(_SOURCES)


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
    tile = extent.best_tile()
    source, parts = _SOURCES[tile], extent.parts(tile)
    split = *extent, parts, ceil_div(extent.depth, parts)
    grid = Grid(extent.blocks(tile) * parts)

    operands = _matrix(left, rows, depth, sizes), _matrix(right, columns, depth, sizes)
    outputs = [_matrix(view, rows, columns, sizes) for view in (bias, result)]
    if parts == 1:
        b.launch(source["contract"], grid, split, operands, *outputs)
        return
    count = extent.groups * extent.rows * extent.columns
    indices = "".join([GROUP, *rows, *columns])
    sums = View.dense(b.scratch(parts * count), indices, {GROUP: 1, **sizes})
    unfinished = [_matrix(view, rows, columns, sizes) for view in (_NO_BIAS, sums)]
    b.launch(source["contract"], grid, split, operands, *unfinished)
    b.launch(source["add_parts"], Grid.over(count), split, sums.buffer, *outputs)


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
