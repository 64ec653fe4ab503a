"""The integer product behind MatMulInteger and the integer convolutions.

The microkernel multiplies the numbers as they are. The zero points p and q are made up for, since

    Σ (a - p)(b - q)  =  Σ a b  -  p Σ (b - q)  -  q Σ a.

The second term is the microkernel's shift. The third is needed only where some q is not 0, so
symmetric weights cost nothing. Single terms may wrap around, but the total fits into int32.
"""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.integers import (
    LIMITS_PAIRS,
    dot_quads,
    integer_total,
    load_some_words,
    load_words,
    splat_integer,
    store_words,
)
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import (
    I32,
    I64,
    BlockEpilogue,
    Raw,
    as_bytes,
    as_floats,
    as_integers,
    as_longs,
    is_given,
    nothing,
)
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, portion, share, stepping
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype, tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import Shape, dense_strides
from blobgraph.ops.cpu.math.microkernel import (
    PANEL,
    Epilogue,
    Left,
    cycles_to_multiply,
    multiply_bytes,
)
from blobgraph.ops.cpu.math.packing import padded_row, panels_at
from blobgraph.ops.cpu.math.stacks import loop_table, offset_in
from blobgraph.ops.cpu.nn.direct import Parts, divide
from blobgraph.ops.cpu.nn.im2col import patch_stride
from blobgraph.ops.cpu.quantized.outliers import add_outliers, outliers_at
from blobgraph.ops.cpu.quantized.packing import Matrices, Packed, matrix_at, pack, words_of
from blobgraph.ops.cpu.quantized.results import (
    NO_PHASES,
    Block,
    Phases,
    Result,
    deliver,
    deliver_phases,
    placed,
)
from blobgraph.ops.cpu.quantized.staging import (
    VECTOR_BYTES,
    Image,
    Windows,
    find_corners,
    is_padded,
    stage,
)
from blobgraph.ops.cpu.quantized.zero_points import ZeroPoints, factors_of, zero_at
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.windows import Window, along_a_line
from blobgraph.ops.quantized.products import MatMulInteger
from blobgraph.sizes import broadcast_shapes, choose, largest, smallest

_BLOCK_WORDS = CACHE_FLOATS // 8  # of the right operand, for one block of the result
_WIDEST = 512
_FEW_ROWS, _MOST_ROWS = 6 * TILE_ROWS, 40 * TILE_ROWS
_EPILOGUE_WORDS = 16  # a typical epilogue takes as long as this much more depth


class Batch(NamedTuple):
    """Products that are computed together, as for the groups of a convolution."""

    number: int
    rows: int
    left: I64
    right: I64
    """The `loop_table`s of each one's first byte on the left, and of its matrix on the right."""
    row_step: int
    column_step: int
    """How far each one's result lies from the one before."""


class Blocking(NamedTuple):
    """How many rows and columns are computed at a time, and whether the rows must be copied."""

    height: int
    width: int
    is_unfolded: int


class _Scratch(NamedTuple):
    block: I32
    corners: I64
    row_sums: I32
    row_zeros: I32
    """How far each row's zero point lies from the first."""
    shifts: I32
    patches: I32


@inline
def _scratch_sizes(m: Matrices, blocking: Blocking) -> tuple[int, int, int, int]:
    """In words: the block, a number for each row, one for each column, and the patches."""
    height, width, is_unfolded = blocking
    patches = is_unfolded * height * patch_stride(words_of(m) + 1)
    return height * padded_row(width), padded_row(height), padded_row(m.columns), patches


@inline
def _divided(start: I32, m: Matrices, blocking: Blocking) -> _Scratch:
    block, rows, columns, _ = _scratch_sizes(m, blocking)
    corners = start + block
    sums, zeros, shifts = corners + 2 * rows, corners + 3 * rows, corners + 4 * rows
    return _Scratch(start, as_longs(corners), sums, zeros, shifts, shifts + columns)


@inline
def _unfold(image: Raw, x: Windows, m: Matrices, top: int, count: int, own: _Scratch) -> Left:
    """Copy each window into a row of words. What pads it to whole words is arbitrary."""
    length, row, corners = m.terms // x.runs, patch_stride(words_of(m) + 1), own.corners
    find_corners(x, top, count, corners)
    for run in range(x.runs):  # each overwrites the end of the last vector before it
        source, target = image + x.offsets[run], as_bytes(own.patches) + run * length
        if length <= VECTOR_BYTES:  # which spares the inner loop
            for i in range(count):
                store_words(target + 4 * i * row, load_words(source + corners[i]))
            continue
        for i in range(count):
            for j in range(0, length, VECTOR_BYTES):
                store_words(target + (4 * i * row + j), load_words(source + (corners[i] + j)))
    return Left(as_floats(own.patches), row, 1)


@inline
def _add_up_rows(a: Left, count: int, words: int, ones: I32, sums: I32) -> None:
    for i in range(count):
        total = splat_integer(0)
        for k in range(0, words, WIDTH):
            terms = load_some_words(as_integers(a.data) + (i * a.row + k), words - k)
            total = dot_quads(total, terms, load_words(ones + k))
        sums[i] = integer_total(total)


@inline
def _subtract_outer(block: Block, down: I32, across: I32) -> None:
    """block[i, j] -= down[i] * across[j]"""
    for i in range(block.height):
        factor = down[i]
        for j in range(0, block.width, WIDTH):
            at = block.data + (i * block.row + j)
            store_words(at, load_words(at) - load_words(across + j) * factor)


@inline
def _are_all_zero(numbers: I32, count: int) -> bool:
    """They are signed bytes."""
    bits = splat_integer(0)
    for j in range(0, count, WIDTH):
        bits |= load_some_words(numbers + j, count - j) & 0xFF
    return integer_total(bits) == 0


@inline
def _multiply_block(a: Left, w: Packed, words: int, left: int, shifts: I32, block: Block) -> None:
    """block = a · w + shifts, for the columns from `left` on."""
    shift = Epilogue(as_floats(shifts + left), nothing(), -math.inf, math.inf)
    panels = panels_at(as_floats(w.panels), words, left)
    width = ceil_div(block.width, WIDTH) * WIDTH  # which spares a ragged edge
    multiply_bytes(block.height, width, words, a, panels, as_floats(block.data), block.row, shift)
    if LIMITS_PAIRS:
        for j in range(0, width, WIDTH):
            outliers = outliers_at(w.outliers, words, (left + j) // WIDTH)
            add_outliers(outliers, a, block.height, block.data + j, block.row)


@kernel
def _multiply(
    task: Task,
    x: Windows,
    zeros: ZeroPoints,
    packed: Packed,
    m: Matrices,
    batch: Batch,
    y: Result,
    phases: Phases,
    parts: Parts,
    blocking: Blocking,
    scratch: ThreadScratch,
    generated: BlockEpilogue,
) -> None:
    own = _divided(as_integers(scratch_of(scratch, task)), m, blocking)
    words, zero, row = words_of(m), zero_at(zeros, 0), padded_row(blocking.width)
    first_piece, last_piece = share(task, parts.rows * batch.number * parts.columns, 1)
    for piece in range(first_piece, last_piece):
        row_part, n = divmod(piece // parts.columns, batch.number)
        start, end = portion(row_part, parts.rows, batch.rows, TILE_ROWS)
        left, right = portion(piece % parts.columns, parts.columns, m.columns, PANEL)
        offset, w = offset_in(batch.left, n), matrix_at(packed, m, offset_in(batch.right, n))
        is_symmetric = _are_all_zero(w.zeros + left, right - left)
        for j in range(left, right, WIDTH):
            store_words(own.shifts + j, load_words(w.sums + j) * -zero)
        strips = ceil_div(end - start, blocking.height)
        for strip in range(strips):
            first, last = portion(strip, strips, end - start, TILE_ROWS)
            top, height = start + first, last - first
            a = Left(as_floats(x.data + (offset + top * x.step)), x.step // 4, 1)
            if blocking.is_unfolded:
                a = _unfold(x.data + offset, x, m, top, height, own)
            if not is_symmetric:
                _add_up_rows(a, height, words, w.ones, own.row_sums)
            if zeros.size > 1:
                for i in range(height):
                    own.row_zeros[i] = zero_at(zeros, offset // x.step + top + i) - zero
            for j in stepping(left, right, blocking.width):
                block = Block(own.block, row, height, min(blocking.width, right - j))
                corner = n * batch.row_step + top, n * batch.column_step + j
                block, target = (block, y) if is_given(phases.places) else placed(block, *corner, y)
                _multiply_block(a, w, words, j, own.shifts, block)
                if not is_symmetric:
                    _subtract_outer(block, own.row_sums, w.zeros + j)
                if zeros.size > 1:
                    _subtract_outer(block, own.row_zeros, w.sums + j)
                if is_given(phases.places):
                    deliver_phases(block, top, j, n * batch.column_step, phases, y, generated)
                else:
                    deliver(block, *corner, target, generated)


def _blocking(rows: int, m: Matrices, is_unfolded: bool) -> Blocking:
    """A right operand that stays in the cache is read for every few rows; a larger one seldom."""
    words, panels = words_of(m), ceil_div(m.columns, PANEL)
    across = ceil_div(panels, largest(1, _BLOCK_WORDS // (words * PANEL)))
    many = largest(_FEW_ROWS, smallest(2 * _BLOCK_WORDS // words, _MOST_ROWS))
    height = smallest(rows, choose(words * m.columns <= 2 * _BLOCK_WORDS, _FEW_ROWS, many))
    width = smallest(ceil_div(panels, across) * PANEL, _WIDEST)
    return Blocking(ceil_div(height, TILE_ROWS) * TILE_ROWS, width, is_unfolded)


def multiply_windows(
    b: Builder,
    x: Image,
    zeros: Any,
    window: Window,
    runs: Shape,
    packed: Any,
    m: Matrices,
    batch: Any,
    y: Any,
    phases: Any = NO_PHASES,
) -> None:
    """Multiply the windows of x, which consist of `runs`, by packed matrices.

    What has no type here is the argument for the kernel's parameter of that name.
    """
    is_unfolded = window != along_a_line(x.shape[1]) or m.terms % 4 != 0
    reads_beyond = is_unfolded and m.terms // math.prod(runs) % VECTOR_BYTES != 0
    if ZeroPoints(*zeros).flip or reads_beyond or is_padded(window):
        x = stage(b, x, zeros, window)
    count, rows, *_ = batch
    cycles = cycles_to_multiply(rows + TILE_ROWS, m.columns, words_of(m) + _EPILOGUE_WORDS)
    tasks, parts = divide(count, rows, m.columns, count * cycles, is_unfolded)
    blocking = _blocking(rows, m, is_unfolded)
    block, by_rows, by_columns, patches = _scratch_sizes(m, blocking)
    scratch = thread_scratch(b, block + 4 * by_rows + by_columns + patches)
    factors = x.windows(b, window, runs), zeros, packed, m
    b.launch(_multiply, tasks, factors, batch, y, phases, parts, blocking, scratch, None)


def _batch_table(b: Builder, batch: Shape, own: Shape, size: int) -> Buffer | None:
    """For an operand whose matrices are `size` apart, broadcast from its `own` batch."""
    strides = [stride * size * (extent > 1) for extent, stride in zip(own, dense_strides(own))]
    return loop_table(b, zip(batch[::-1], [*strides[::-1], *[0] * len(batch)]))


@tuned("cpu", MatMulInteger, when=any_dtype)
def mat_mul_integer(b: Builder, node: Node[MatMulInteger]) -> None:
    (a, w), y = factors_of(node), b.write(node.outputs[0])
    (*of_a, rows, depth), (*of_w, _, columns) = node.op.stack_shapes(a.value.spec, w.value.spec)
    m, all_rows = Matrices(math.prod(of_w), columns, depth, columns), math.prod(of_a) * rows
    with b.prepacking(*w.sources):
        packed = pack(b, b.read(w.value), node.op.trans_b, w.zero_points(b), m)
    if m.number == 1:
        of_a, of_w, rows = [], [], all_rows
    shape = broadcast_shapes(of_a, of_w)
    lefts = _batch_table(b, shape, tuple(of_a), rows * depth)
    batch = math.prod(shape), rows, lefts, _batch_table(b, shape, tuple(of_w), 1), rows, 0
    x, line = Image(b.read(a.value), (1, all_rows, depth)), along_a_line(all_rows)
    multiply_windows(b, x, a.zero_points(b), line, (1,), packed, m, batch, (y, columns))
    b.offer_epilogue(y, math.prod(shape) * rows, columns, is_optional=True)
