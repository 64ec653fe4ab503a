"""Copying matrices into the forms that the microkernel reads best."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.moves import transpose
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, task_count
from blobgraph.backends.cpu.vectors import load, load_some, splat, store
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.cpu.math.microkernel import PANEL, Right
from blobgraph.ops.cpu.math.stacks import Strided, corner

_ROWS_AT_ONCE = 16
_FEW_ROWS = 2 * TILE_ROWS  # they read the right operand too seldom to pay for packing it


class Matrix(NamedTuple):
    """An unpacked right operand: dense, and row-major unless it is transposed."""

    depth: int
    columns: int
    is_transposed: int


@inline
def packed_size(depth: int, columns: int) -> int:
    return ceil_div(columns, PANEL) * PANEL * depth


@inline
def panels_at(packed: F32, depth: int, column: int, per_word: int = 1) -> Right:
    return Right(packed + column * depth // per_word, PANEL // per_word, PANEL // per_word * depth)


@inline
def padded_row(floats: int) -> int:
    """A row length in whole vectors. Rows a power of two apart would collide in the cache."""
    length = ceil_div(floats, WIDTH) * WIDTH
    return length + CACHE_LINE * (length % (4 * CACHE_LINE) == 0)


@routine
def pack_panels(source: Strided, depth: int, columns: int, packed: F32) -> int:
    """The padding of the last panel is zero."""
    data, row, step = source
    if step == 1 or columns == 1:
        for first in range(0, depth, _ROWS_AT_ONCE):
            for column in range(0, columns, PANEL):
                for k in range(first, min(first + _ROWS_AT_ONCE, depth)):
                    for j in range(0, PANEL, WIDTH):
                        values = load_some(data + (k * row + column + j), columns - column - j)
                        store(packed + (column * depth + k * PANEL + j), values)
        return 0
    for column in range(0, columns, PANEL):
        panel, count = packed + column * depth, min(PANEL, columns - column)
        if count < PANEL:
            clear_run(panel, depth * PANEL)
        if row == 1:
            transpose(data + column * step, step, panel, PANEL, count, depth)
            continue
        for k in range(depth):
            for j in range(count):
                panel[k * PANEL + j] = data[k * row + (column + j) * step]
    return 0


@inline
def as_right(source: Strided, rows: int, depth: int, columns: int, scratch: F32) -> Right:
    """The right operand for a product with this many rows, packed into `scratch` if need be."""
    if rows <= _FEW_ROWS and source.column == 1 and columns % WIDTH == 0:
        return Right(source.data, source.row, PANEL)
    pack_panels(source, depth, columns, scratch)
    return panels_at(scratch, depth, 0)


@kernel
def _pack(task: Task, source: F32, matrix: Matrix, groups: int, scale: F32, packed: F32) -> None:
    depth, columns, is_transposed = matrix
    panels, (row, step) = ceil_div(columns, PANEL), (1, depth) if is_transposed else (columns, 1)
    start, end = share(task, groups * panels, 1)
    for group in range(start // panels, ceil_div(end, panels)):
        first = max(start - group * panels, 0) * PANEL
        last = min((end - group * panels) * PANEL, columns)
        target = packed + group * packed_size(depth, columns)
        part = corner(Strided(source + group * depth * columns, row, step), 0, first)
        pack_panels(part, depth, last - first, target + first * depth)
        if is_given(scale):
            for column in range(first, last, WIDTH):
                factors = load_some(scale + (group * columns + column), columns - column)
                lane = target + (column // PANEL * PANEL * depth + column % PANEL)
                for k in range(0, depth * PANEL, PANEL):
                    store(lane + k, load(lane + k) * factors)


def pack(
    b: Builder, source: Buffer, matrix: Matrix, groups: int = 1, scale: Buffer | None = None
) -> Buffer:
    """Pack `groups` matrices into panels, with each column multiplied by its `scale`."""
    size = groups * packed_size(matrix.depth, matrix.columns)
    packed, tasks = b.scratch(size), task_count(size, size // (PANEL * matrix.depth))
    b.launch(_pack, tasks, source, matrix, groups, scale, packed)
    return packed


def narrowed(b: Builder, packed: Buffer, weights: Value) -> Buffer:
    """Packed weights in the half type that they came from, unless they stay in the cache anyway."""
    dtype, size = b.exact_dtype(weights), packed.storage.nbytes // FLOAT32.itemsize
    if dtype == FLOAT32 or size <= CACHE_FLOATS // 4:
        return packed
    halves = b.scratch(size, dtype)
    b.convert(packed, halves, size)
    return halves


@inline
def copy_run(source: F32, target: F32, count: int) -> None:
    """Copy floats in whole vectors, which may write a little past the end of the target."""
    whole = max(count, 0) // WIDTH * WIDTH
    for i in range(0, whole, WIDTH):
        store(target + i, load(source + i))
    if whole < count:
        store(target + whole, load_some(source + whole, count - whole))


@inline
def clear_run(target: F32, count: int) -> None:
    """Zero floats in whole vectors, which may write a little past the end."""
    for i in range(0, count, WIDTH):
        store(target + i, splat(0))
