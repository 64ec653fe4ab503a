"""Contractions through cuBLAS. A tensor that it cannot read as a matrix is first copied to one.

For a convolution's patches, that is im2col.
"""

import itertools
import math
from typing import NamedTuple

from blobgraph.backends.cuda.cublas import Cublas, Gemm, Matrices
from blobgraph.backends.cuda.source import Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cuda.math.contraction import GROUP, Contraction, add_parts, matrix, sparseness
from blobgraph.ops.cuda.math.views import Sizes, View

MOST_COPIED = 1 << 28
"""The most elements of one tensor that may be copied."""

_REPACK = Source(__file__, "divisor.cuh", "matrices.cuh", "packing.cu")["repack"]
_TILE_ROWS, _TILE_COLUMNS = 32, 128


class _Operand(NamedTuple):
    """A view as a matrix for each group."""

    view: View
    rows: list[str]
    columns: list[str]
    sizes: Sizes

    @property
    def shape(self) -> tuple[int, ...]:
        groups = self.sizes[GROUP] if self.view.stride(GROUP) else 1
        return groups, *(math.prod(map(self.sizes.__getitem__, axis)) for axis in self[1:3])

    @property
    def start(self) -> Buffer:
        assert self.view.buffer
        return self.view.buffer + self.view.origin.offset

    def as_it_lies(self) -> Matrices | None:
        """The layout in which cuBLAS can read it without a copy, or None."""
        if not self.view.stays_inside(self.sizes):
            return None
        _, rows, columns = self.shape
        down, across = (self._step_along(axis) for axis in (self.rows, self.columns))
        ways = (False, down, rows, across), (True, across, columns, down)
        for is_transposed, step, length, leading in ways:
            if step in (1, None) and (leading is None or leading >= length):
                return Matrices(is_transposed, leading or length, self.view.stride(GROUP))
        return None

    def _step_along(self, axis: list[str]) -> int | None:
        """The axis's stride: None if it has one element, and 0 if no single stride fits."""
        steps = {index: self.view.steps[index].offset for index in axis}
        pairs = itertools.pairwise(axis)
        is_even = all(steps[outer] == steps[inner] * self.sizes[inner] for outer, inner in pairs)
        return steps[axis[-1]] * is_even if axis else None

    def along_columns(self) -> "_Operand":
        """It or its transpose, so that neighbours in memory share a row."""
        rows, columns = (sparseness(self.view, axis, self.sizes) for axis in self[1:3])
        return self._replace(rows=self.columns, columns=self.rows) if rows < columns else self

    def dense(self, b: Builder, axes: list[str]) -> "_Operand":
        """The same matrices in a new, dense scratch buffer."""
        indices = "".join([GROUP] * (self.shape[0] > 1) + axes)
        return self._replace(view=View.dense(b.scratch(math.prod(self.shape)), indices, self.sizes))

    def copy_from(self, b: Builder, source: View) -> None:
        groups, rows, columns = self.shape
        grid = Grid(groups * ceil_div(rows, _TILE_ROWS) * ceil_div(columns, _TILE_COLUMNS))
        ends = (matrix(view, self.rows, self.columns, self.sizes) for view in (source, self.view))
        b.launch(_REPACK, grid, rows, columns, *ends)

    def packed(self, b: Builder) -> "_Operand":
        if self.as_it_lies():
            return self
        turned = self.along_columns()
        copy = turned.dense(b, turned.rows + turned.columns)
        copy.copy_from(b, self.view)
        return self._replace(view=copy.view)


class BlasProduct:
    """One call of cuBLAS, whose batch is the groups."""

    def __init__(self, contraction: Contraction) -> None:
        self._contraction = contraction = contraction.along_columns()
        sizes, left, right, result, _ = contraction
        rows, columns, depth = contraction.axes()
        is_copied = not _Operand(right, depth, columns, sizes).as_it_lies()
        if is_copied:  # then the left operand's layout decides the order of the sum
            depth = sorted(depth, key=left.stride, reverse=True)
        # cuBLAS is column-major, so it computes the transposed product.
        self._a, self._b = (
            _Operand(right, columns, depth, sizes),
            _Operand(left, depth, rows, sizes),
        )
        self._c = _Operand(result, columns, rows, sizes)

    def fits(self) -> bool:
        """Whether its copies stay within bounds."""
        copies = [math.prod(each.shape) for each in (self._a, self._b) if not each.as_it_lies()]
        copies += [self._contraction.sizes[GROUP] * math.prod(self._c.shape[1:])] * self._has_sums
        return all(count <= MOST_COPIED for count in copies)

    @property
    def is_direct(self) -> bool:
        """Whether cuBLAS does all of it. Our kernels that would help it take only float32."""
        return bool(self._a.as_it_lies() and self._b.as_it_lies()) and not self._has_sums

    @property
    def _has_sums(self) -> bool:
        """Whether the products go to scratch first, to be summed or copied into the result."""
        lying = self._c.as_it_lies()
        return not lying or lying.is_transposed or self._c.shape[0] < self._c.sizes[GROUP]

    def launch(self, b: Builder, cublas: Cublas, uses_tf32: bool) -> None:
        """Groups that the result lacks are summed."""
        result, sizes = self._c, self._contraction.sizes
        (kept, m, n), groups = result.shape, sizes[GROUP]
        sums = result
        if self._has_sums:
            indices = "".join([GROUP, *result.columns, *result.rows])
            sums = result._replace(view=View.dense(b.scratch(groups * m * n), indices, sizes))
        operands = self._a.packed(b), self._b.packed(b), sums
        of_a, of_b, of_c = (operand.as_it_lies() for operand in operands)
        assert of_a and of_b and of_c
        gemm = Gemm(m, n, self._a.shape[2], groups, of_a, of_b, of_c, uses_tf32, sums.start.dtype)
        b.launch(cublas.product(gemm), None, *(operand.start for operand in operands))
        if kept < groups:
            add_parts(b, self._contraction._replace(sizes={**sizes, GROUP: 1}), sums.start, groups)
        elif sums is not result:
            result._replace(rows=result.columns, columns=result.rows).copy_from(b, sums.view)
