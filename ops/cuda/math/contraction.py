"""Sums of products of two tensors, as one matrix product."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cuda.source import (
    MAX_THREADS,
    WARP,
    Grid,
    Kernel,
    Source,
    ceil_div,
    divisor,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cuda.math.views import Place, Sizes, View
from blobgraph.sizes import largest, smallest

GROUP = "g"
"""The index of independent products, which all tensors may share."""

# Not taken from the GPU at hand, so that the order of the sums is the same on all of them.
BUSY_BLOCKS = 256
LEAST_PART_DEPTH = 128
MOST_PART_DEPTH = 4096
"""The longest sum in one part. A float32 sum of this length drifts by up to 1 in 16,000."""

_HEADERS = "divisor.cuh", "matrices.cuh", "epilogue.cuh"
_TILED = {n: Source(__file__, *_HEADERS, "tiled_product.cu", TILE=n) for n in (128, 64, 32)}
_THIN = {n: Source(__file__, *_HEADERS, "thin_product.cu", GROUP_SIZE=n) for n in (1, WARP)}
_LEAST_USE = 1 / 64  # without tiles, a multiplication costs some dozens of instructions
_FEW_CELLS = 256  # up to this many results, a warp for each is faster than one tiled block
_MOST_SUMS = 1 << 28  # of all parts together
_DIGITS = 3
_WORD = 1 << 32
_NOWHERE = View(None, {})


class Epilogue(NamedTuple):
    """Each sum is scaled, shifted, added to and kept within bounds; see epilogue.cuh."""

    scale: Buffer | None = None
    shift: Buffer | None = None
    addend: Buffer | None = None
    low: float = -math.inf
    high: float = math.inf


NO_EPILOGUE = Epilogue()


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

    def thin(self, group_size: int) -> _Method:
        blocks = ceil_div(self.cells, MAX_THREADS // group_size)
        return self._in_parts(_THIN[group_size]["contract_thin"], blocks)

    def _in_parts(self, kernel: Kernel, blocks: int) -> _Method:
        """The sum is split where it is long, or there would be too few blocks to fill a GPU."""
        for_speed = smallest(BUSY_BLOCKS // blocks, self.depth // LEAST_PART_DEPTH)
        for_accuracy = smallest(
            ceil_div(self.depth, MOST_PART_DEPTH), _MOST_SUMS // largest(self.cells, 1)
        )
        parts = largest(1, for_speed, for_accuracy)
        return _Method(kernel, Grid(blocks * parts), parts)

    def best_method(self) -> _Method:
        """The largest tile that is mostly full and leaves enough blocks, else the thin kernel."""
        if self.cells <= _FEW_CELLS and WARP < self.depth < 2 * LEAST_PART_DEPTH:
            return self.thin(WARP)
        for tile in _TILED:
            method = self.tiled(tile)
            if (
                2 * smallest(self.rows, self.columns) > tile
                and 2 * method.grid.blocks >= BUSY_BLOCKS
            ):
                return method
        tile = min(_TILED)
        useful = math.prod(smallest(size, tile) for size in (self.rows, self.columns, self.depth))
        if useful > _LEAST_USE * tile**3:
            return self.tiled(tile)
        return self.thin(WARP if self.depth > 2 * WARP else 1)


class Contraction(NamedTuple):
    """result = left · right, summed over the indices that the result lacks.

    Besides `GROUP`, any two of the three tensors may share up to three indices.
    """

    sizes: Sizes
    left: View
    right: View
    result: View
    channels: View = _NOWHERE
    """Where each result finds its scale and its shift."""

    def axes(self) -> tuple[list[str], list[str], list[str]]:
        """The indices of the rows, of the columns and of the sum."""

        def shared(first: View, second: View) -> list[str]:
            common = (i for i in second.steps if i in first.steps and i != GROUP)
            indices = (index for index in common if self.sizes[index] != 1)
            return sorted(indices, key=second.stride, reverse=True)

        _, left, right, result, _ = self
        return shared(left, result), shared(right, result), shared(left, right)

    def along_columns(self) -> "Contraction":
        """The same, such that neighbours in the result's memory share a row."""
        rows, columns = (sparseness(self.result, axis, self.sizes) for axis in self.axes()[:2])
        return self._replace(left=self.right, right=self.left) if rows < columns else self

    def grouped_by(self, index: str) -> "Contraction":
        """The same product with this index as its `GROUP`. The present `GROUP` must have size 1."""
        views = []
        for view in self[1:]:
            steps = {i: step for i, step in view.steps.items() if i not in (GROUP, index)}
            views.append(view._replace(steps=steps | {GROUP: view.steps.get(index, Place())}))
        return Contraction({**self.sizes, GROUP: self.sizes[index]}, *views)

    def extent(self) -> _Extent:
        counts = (math.prod(self.sizes[index] for index in axis) for axis in self.axes())
        return _Extent(self.sizes[GROUP], *counts)

    def outputs(self, epilogue: Epilogue) -> tuple[Any, ...]:
        """A kernel's last arguments."""
        rows, columns, _ = self.axes()
        channels = matrix(self.channels, rows, columns, self.sizes)[1:]
        return epilogue, channels, matrix(self.result, rows, columns, self.sizes)


def contract(b: Builder, contraction: Contraction, epilogue: Epilogue = NO_EPILOGUE) -> None:
    sizes, left, right, *_ = contraction = contraction.along_columns()
    (rows, columns, depth), extent = contraction.axes(), contraction.extent()
    kernel, grid, parts = extent.best_method()
    split = *extent, parts, ceil_div(extent.depth, parts)
    operands = matrix(left, rows, depth, sizes), matrix(right, columns, depth, sizes)
    if parts == 1:
        b.launch(kernel, grid, split, operands, contraction.outputs(epilogue))
        return
    sums, indices = b.scratch(parts * extent.cells), "".join([GROUP, *rows, *columns])
    in_parts = contraction._replace(result=View.dense(sums, indices, sizes))
    b.launch(kernel, grid, split, operands, in_parts.outputs(NO_EPILOGUE))
    add_parts(b, contraction, sums, parts, epilogue)


def add_parts(
    b: Builder, contraction: Contraction, sums: Buffer, parts: int, epilogue: Epilogue = NO_EPILOGUE
) -> None:
    """Write the result from sums that lie as [parts, groups, rows, columns]."""
    extent, outputs = contraction.extent(), contraction.outputs(epilogue)
    b.launch(_THIN[1]["add_parts"], Grid.over(extent.cells), extent, parts, 0, sums, outputs)


def sparseness(view: View, axis: list[str], sizes: Sizes) -> tuple[float, int]:
    """A sort key for axes: the smallest innermost stride first, and then the longest run."""
    return (view.stride(axis[-1]), -sizes[axis[-1]]) if axis else (math.inf, 0)


def matrix(view: View, first: list[str], second: list[str], sizes: Sizes) -> tuple[Any, ...]:
    """The view's pointer, and the fields of its `Matrix`."""
    return (
        view.buffer,
        _axis(view, first, sizes),
        _axis(view, second, sizes),
        _wrapped(view.origin),
        view.stride(GROUP),
        view.height,
        view.width,
        sparseness(view, second, sizes) < sparseness(view, first, sizes),
    )


def _axis(view: View, indices: list[str], sizes: Sizes) -> tuple[Any, ...]:
    digits = [(1, Place())] * (_DIGITS - len(indices))
    digits += [(sizes[index], view.steps.get(index, Place())) for index in indices]
    divisors = (divisor(largest(size, 1)) for size, _ in digits[1:])
    return *divisors, *(_wrapped(step) for _, step in digits)


def _wrapped(place: Place) -> Place:
    return place._replace(offset=place.offset % _WORD)
