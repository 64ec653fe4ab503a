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
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import (
    I32,
    I64,
    BlockEpilogue,
    Raw,
    as_bytes,
    as_floats,
    as_integers,
    as_longs,
    copy_bytes,
    finish_block,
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
from blobgraph.ops.cpu.math.packing import packed_size, padded_row, panels_at
from blobgraph.ops.cpu.math.stacks import loop_table, offset_in
from blobgraph.ops.cpu.nn.direct import Parts, divide
from blobgraph.ops.cpu.nn.im2col import patch_stride
from blobgraph.ops.cpu.quantized.outliers import add_outliers
from blobgraph.ops.cpu.quantized.packing import Matrices, Packed, outliers_of, pack, words_of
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
from blobgraph.ops.nn.windows import Window
from blobgraph.ops.quantized.products import MatMulInteger
from blobgraph.sizes import broadcast_shapes, choose, largest, smallest

_BLOCK_WORDS = CACHE_FLOATS // 8  # of the right operand, for one block of the result
_FEW_ROWS = 6 * TILE_ROWS


class Batch(NamedTuple):
    """Products that are computed together, as for the groups of a convolution."""

    number: int
    left: I64
    right: I64
    """The `loop_table`s of each one's first byte on the left, and of its matrix on the right."""
    row_step: int
    column_step: int
    """How far each one's result lies from the one before."""


class Scatter(NamedTuple):
    """For a transposed convolution, in which each row of the product holds several pixels."""

    places: I32
    """For each row of a sample and each of those pixels, its number in the sample or else -1."""
    rows: int
    pixels: int
    """Of a sample: the product's rows, and the result's pixels."""


NO_SCATTER = None, 0, 0


class Result(NamedTuple):
    data: I32
    """It is left out if only the epilogue reads it."""
    row: int
    scatter: Scatter


class Blocks(NamedTuple):
    """The rows of each product, and how many rows and columns are computed at a time."""

    rows: int
    height: int
    width: int
    is_unfolded: int


@routine
def _unfold(
    image: Raw, windows: Windows, m: Matrices, corners: I64, count: int, patches: I32, row: int
) -> int:
    """Copy each window into a row of words. What pads a run to whole words is arbitrary."""
    words = ceil_div(m.run, 4)
    for run in range(windows.runs):
        source, target = image + windows.offsets[run], patches + run * words
        if words <= WIDTH:
            for i in range(count):
                store_words(target + i * row, load_words(source + corners[i]))
        else:
            for i in range(count):
                for j in range(0, words, WIDTH):
                    store_words(target + (i * row + j), load_words(source + (corners[i] + 4 * j)))
    return 0


@inline
def _add_up_rows(a: Left, count: int, words: int, ones: I32, sums: I32) -> None:
    for i in range(count):
        total = splat_integer(0)
        for k in range(0, words, WIDTH):
            terms = load_some_words(as_integers(a.data) + (i * a.row + k), words - k)
            total = dot_quads(total, terms, load_words(ones + k))
        sums[i] = integer_total(total)


@inline
def _subtract_outer(block: I32, row: int, count: int, width: int, down: I32, across: I32) -> None:
    """block[i, j] -= down[i] * across[j], in whole vectors."""
    for i in range(count):
        factor = down[i]
        for j in range(0, width, WIDTH):
            at = block + (i * row + j)
            store_words(at, load_words(at) - load_words(across + j) * factor)


@inline
def _is_all_zero(numbers: I32, count: int) -> bool:
    bits = splat_integer(0)
    for j in range(0, count, WIDTH):
        bits |= load_some_words(numbers + j, count - j) & 0xFF
    return integer_total(bits) == 0


@inline
def deliver(
    block: I32,
    row: int,
    top: int,
    bottom: int,
    left: int,
    right: int,
    y: I32,
    y_row: int,
    generated: BlockEpilogue,
) -> None:
    """Store a block of the result, if that is wanted, and apply the epilogue to it."""
    if is_given(y):
        for i in range(top, bottom):
            source, target = block + (i - top) * row, y + (i * y_row + left)
            copy_bytes(as_bytes(source), as_bytes(target), 4 * (right - left))
    finish_block(generated, block, row, top, bottom, left, right)


@inline
def _scatter(
    line: I32,
    number: int,
    left: int,
    right: int,
    m: Matrices,
    base: int,
    y: Result,
    generated: BlockEpilogue,
) -> None:
    """Deliver the columns from `left` to `right` of one row, pixel by pixel."""
    sample, within = divmod(number, y.scatter.rows)
    places = y.scatter.places + within * (m.columns // m.channels)
    for phase in range(left // m.channels, ceil_div(right, m.channels)):
        if places[phase] >= 0:
            pixel, start = sample * y.scatter.pixels + places[phase], phase * m.channels
            first, last = max(left - start, 0), min(right - start, m.channels)
            run, channels = line + (start + first - left), (base + first, base + last)
            deliver(run, 0, pixel, pixel + 1, *channels, y.data, y.row, generated)


@inline
def _scratch_layout(m: Matrices, blocks: Blocks) -> tuple[int, int, int, int, int]:
    """After a thread's block: where its corners, row terms, shifts and patches start, and end."""
    corners = blocks.height * padded_row(blocks.width)
    terms = corners + padded_row(2 * blocks.height)
    shifts = terms + padded_row(2 * blocks.height)
    patches = shifts + padded_row(m.columns)
    end = patches + blocks.is_unfolded * blocks.height * patch_stride(words_of(m))
    return corners, terms, shifts, patches, end


@kernel
def _multiply(
    task: Task,
    x: Windows,
    zeros: ZeroPoints,
    w: Packed,
    m: Matrices,
    batch: Batch,
    y: Result,
    parts: Parts,
    blocks: Blocks,
    scratch: ThreadScratch,
    generated: BlockEpilogue,
) -> None:
    block, places = as_integers(scratch_of(scratch, task)), _scratch_layout(m, blocks)
    corners, row_sums = as_longs(block + places[0]), block + places[1]
    row_zeros, shifts, patches = row_sums + blocks.height, block + places[2], block + places[3]
    words, row = words_of(m), padded_row(blocks.width)
    first_piece, last_piece = share(task, parts.rows * batch.number * parts.columns, 1)
    for piece in range(first_piece, last_piece):
        row_part, n = divmod(piece // parts.columns, batch.number)
        start, end = portion(row_part, parts.rows, blocks.rows, TILE_ROWS)
        left, right = portion(piece % parts.columns, parts.columns, m.columns, PANEL)
        offset, matrix = offset_in(batch.left, n), offset_in(batch.right, n)
        packed = as_floats(w.panels + matrix * packed_size(words, m.columns))
        w_zeros, w_sums = w.zeros + matrix * m.columns, w.sums + matrix * m.columns
        is_symmetric, zero = _is_all_zero(w_zeros + left, right - left), zero_at(zeros, 0)
        for j in range(left, right, WIDTH):
            store_words(shifts + j, load_words(w_sums + j) * -zero)
        strips = ceil_div(end - start, blocks.height)
        for strip in range(strips):
            top, bottom = portion(strip, strips, end - start, TILE_ROWS)
            top, count = start + top, bottom - top
            a = Left(as_floats(x.data + (offset + top * x.step)), x.step // 4, 1)
            if blocks.is_unfolded:
                a = Left(as_floats(patches), patch_stride(words), 1)
                find_corners(x, top, count, corners)
                _unfold(x.data + offset, x, m, corners, count, patches, a.row)
            if not is_symmetric:
                _add_up_rows(a, count, words, w.ones, row_sums)
            if zeros.size > 1:
                for i in range(count):
                    row_zeros[i] = zero_at(zeros, offset // x.step + top + i) - zero
            for j in stepping(left, right, blocks.width):
                width = min(blocks.width, right - j)
                shift = Epilogue(as_floats(shifts + j), nothing(), -math.inf, math.inf)
                panels = panels_at(packed, words, j)
                whole = ceil_div(width, WIDTH) * WIDTH  # which spares a ragged edge
                multiply_bytes(count, whole, words, a, panels, as_floats(block), row, shift)
                if LIMITS_PAIRS:
                    for c in range(0, width, WIDTH):
                        own = outliers_of(w, m, matrix, j + c)
                        add_outliers(own, a, count, block + c, row)
                if not is_symmetric:
                    _subtract_outer(block, row, count, width, row_sums, w_zeros + j)
                if zeros.size > 1:
                    _subtract_outer(block, row, count, width, row_zeros, w_sums + j)
                i, base = n * batch.row_step + top, n * batch.column_step
                if is_given(y.scatter.places):
                    for k in range(count):
                        _scatter(block + k * row, i + k, j, j + width, m, base, y, generated)
                else:
                    bounds = i, i + count, base + j, base + j + width
                    deliver(block, row, *bounds, y.data, y.row, generated)


def along_a_line(pixels: int) -> Window:
    return Window((pixels,), (1,), (1,), (1,), (0,), (pixels,))


def _blocks(rows: int, m: Matrices, is_unfolded: bool) -> Blocks:
    """A right operand that stays in the cache is read for every few rows; a larger one seldom."""
    words = words_of(m)
    panels = ceil_div(m.columns, PANEL)
    across = ceil_div(panels, largest(1, _BLOCK_WORDS // (words * PANEL)))
    many = largest(_FEW_ROWS, CACHE_FLOATS // 4 // words // TILE_ROWS * TILE_ROWS)
    height = choose(words * m.columns <= CACHE_FLOATS // 4, _FEW_ROWS, smallest(many, 240))
    width = smallest(ceil_div(panels, across) * PANEL, 512)
    return Blocks(rows, smallest(height, ceil_div(rows, TILE_ROWS) * TILE_ROWS), width, is_unfolded)


def multiply_windows(
    b: Builder,
    x: Image,
    zeros: Any,
    window: Window,
    runs: Shape,
    packed: tuple[Buffer, ...],
    m: Matrices,
    rows: int,
    batch: tuple[Any, ...],
    y: tuple[Any, ...],
) -> None:
    """Multiply `rows` windows of x, which consist of `runs`, for each product of the batch."""
    is_unfolded = len(x.shape) > 3 or window != along_a_line(x.shape[1]) or m.run % 4 != 0
    reads_beyond = is_unfolded and m.run % VECTOR_BYTES != 0
    *_, flip = zeros
    if flip or reads_beyond or is_padded(window):
        x = stage(b, x, zeros, window)
    cycles = batch[0] * cycles_to_multiply(rows + TILE_ROWS, m.columns, words_of(m) + 16)
    tasks, parts = divide(batch[0], rows, m.columns, cycles, is_unfolded)
    blocks = _blocks(rows, m, is_unfolded)
    scratch = thread_scratch(b, _scratch_layout(m, blocks)[-1])
    windows = x.windows(b, window, runs)
    b.launch(_multiply, tasks, windows, zeros, packed, m, batch, y, parts, blocks, scratch, None)


def _batch_table(b: Builder, batch: Shape, own: Shape, size: int) -> Buffer | None:
    """For an operand whose matrices are `size` apart, broadcast from its `own` batch."""
    strides = [stride * size * (extent > 1) for extent, stride in zip(own, dense_strides(own))]
    return loop_table(b, zip(batch[::-1], [*strides[::-1], *[0] * len(batch)]))


@tuned("cpu", MatMulInteger, when=any_dtype)
def mat_mul_integer(b: Builder, node: Node[MatMulInteger]) -> None:
    (a, w), y = factors_of(node), b.write(node.outputs[0])
    (*of_a, rows, depth), (*of_w, _, columns) = node.op.stack_shapes(a.value.spec, w.value.spec)
    m, all_rows = Matrices(math.prod(of_w), columns, 1, depth, columns), math.prod(of_a) * rows
    with b.prepacking(*w.sources):
        packed = pack(b, b.read(w.value), node.op.trans_b, w.zero_points(b), m)
    if m.number == 1:
        of_a, of_w, rows = [], [], all_rows
    shape = broadcast_shapes(of_a, of_w)
    lefts = _batch_table(b, shape, tuple(of_a), rows * depth)
    batch = math.prod(shape), lefts, _batch_table(b, shape, tuple(of_w), 1), rows, 0
    x, line = Image(b.read(a.value), (1, all_rows, depth)), along_a_line(all_rows)
    result = y, columns, NO_SCATTER
    multiply_windows(b, x, a.zero_points(b), line, (1,), packed, m, rows, batch, result)
    b.offer_epilogue(y, math.prod(shape) * rows, columns, is_optional=True)
