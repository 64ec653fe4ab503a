"""Stacks of matrices with any strides: as lowerings describe them, and as kernels take them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import F32, I64, is_given
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.indexing import common_extents, joined, strides_for
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import INT64, Shape, dense_strides
from blobgraph.ops.shape.permuting import Transpose
from blobgraph.sizes import sizing


class Strided(NamedTuple):
    """A matrix whose element [i, j] is data[i * row + j * column]."""

    data: F32
    row: int
    column: int


class Stack(NamedTuple):
    first: Strided
    loops: I64
    """An extent and a stride for each axis of the batch, the fastest first. It is optional."""


NO_STACK = None, 0, 0, None
"""The argument for an optional `Stack` that is left out."""


@inline
def offset_in(loops: I64, number: int) -> int:
    """Where this iteration of a `loop_table` lies."""
    offset, loop = 0, loops
    while number and is_given(loop):
        number, index = divmod(number, loop[0])
        offset, loop = offset + index * loop[1], loop + 2
    return offset


@inline
def corner(matrix: Strided, i: int, j: int) -> Strided:
    """The part from element [i, j] onwards."""
    return Strided(matrix.data + (i * matrix.row + j * matrix.column), matrix.row, matrix.column)


@inline
def rows_of(stack: Stack, number: int, top: int) -> Strided:
    """One of the matrices, from row `top` onwards."""
    data, row, column = stack.first
    return Strided(data + (offset_in(stack.loops, number) + top * row), row, column)


@inline
def transposed(matrix: Strided) -> Strided:
    return Strided(matrix.data, matrix.column, matrix.row)


def loop_table(b: Builder, loops: Iterable[tuple[int, int]]) -> Buffer | None:
    """The argument for `Stack.loops`."""
    runs = joined(loops)
    return b.table(sizing(np.array)(runs, INT64)) if any(stride for _, stride in runs) else None


class Matrices(NamedTuple):
    """A tensor in a buffer. Its last two axes are those of a matrix, and the others its batch."""

    buffer: Buffer
    shape: Shape
    strides: Shape

    @classmethod
    def dense(cls, buffer: Buffer, shape: Shape) -> "Matrices":
        return cls(buffer, shape, dense_strides(shape))

    def transposed(self, flip: bool = True) -> "Matrices":
        shape, strides = ((*axes[:-2], axes[-1], axes[-2]) for axes in (self.shape, self.strides))
        return Matrices(self.buffer, shape, strides) if flip else self

    def strides_in(self, rank: int) -> Shape:
        """Its strides when it is broadcast to this many axes."""
        own = (stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides))
        return (*[0] * (rank - len(self.shape)), *own)

    def argument(self, b: Builder, batch: Shape) -> tuple[Any, ...]:
        """The argument for a `Stack`, broadcast to this batch."""
        *strides, row, column = self.strides_in(len(batch) + 2)
        return self.buffer, row, column, loop_table(b, zip(batch[::-1], strides[::-1]))


def read_matrices(b: Builder, value: Value, shape: Shape) -> Matrices:
    """An input, reshaped. It is copied only if no strides give it this shape as it lies."""
    buffer, strides = b.view(value)
    runs = joined(zip(value.shape[::-1], strides[::-1]))
    extents = [size for size in reversed(shape) if size > 1]
    if common_extents(runs, tuple((extent, 0) for extent in extents)) != extents:
        return Matrices.dense(b.read(value), shape)
    moving = strides_for(runs, extents)
    return Matrices(buffer, shape, tuple(moving.pop() if size > 1 else 0 for size in shape))


def write_transposed(b: Builder, value: Value, innermost: Iterable[int]) -> Matrices | None:
    """Fuse a Transpose that follows and puts one of these axes last. Returns where to write."""
    reader = b.sole_reader(value)
    if not reader or type(reader.op) is not Transpose:
        return None
    order = reader.op.permutation(value.spec)
    if order[-1] - len(order) not in innermost:
        return None
    return Matrices(b.write(b.fuse(reader)), value.shape, dense_strides(value.shape, order))


def write_matrices(b: Builder, value: Value, shape: Shape) -> Matrices:
    """Where to write an output in this shape. Its rows or its columns are contiguous."""
    fused = write_transposed(b, value, (-1, -2)) if value.shape == shape else None
    return fused or Matrices.dense(b.write(value), shape)
