"""Convolution as a matrix product of image patches and filters, and its two gradients.

Patches are unfolded a few at a time, into memory that stays in the cache. A pointwise convolution,
and so a fully connected layer, needs no unfolding: its pixels already are the rows.
"""

from typing import Any, NamedTuple

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Kernel, Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, BlockEpilogue, finish_block, is_given, nothing
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, portion, share, stepping, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.cpu.math.formats import WEIGHT_FORMATS, Format
from blobgraph.ops.cpu.math.microkernel import (
    PANEL,
    Epilogue,
    Left,
    Right,
    adding,
    cycles_to_multiply,
    multiplier,
    multiply,
    shifted,
)
from blobgraph.ops.cpu.math.packing import (
    Matrix,
    copy_run,
    pack,
    packed_size,
    padded_row,
    panels_at,
)
from blobgraph.ops.cpu.nn.channels import add_up_rows
from blobgraph.ops.cpu.nn.geometry import (
    Geometry,
    geometry_of,
    offset_of,
    output_pixels,
    positions_reaching,
)
from blobgraph.ops.cpu.nn.im2col import fold, patch_stride, start_image, unfold
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.sizes import choose, largest, possibly, smallest

_PATCH_FLOATS = 24 * 1024  # unfolded at a time
_BLOCK_FLOATS = (
    CACHE_FLOATS // 8
)  # of the pixels that a pointwise convolution reads and writes at a time
_LEAST_PATCHES = 10 * TILE_ROWS  # fewer would read the filters too often
_SUMMED_PIXELS = 192  # the block sizes of the weight gradient
_BLOCK_FILTERS, _BLOCK_DEPTH = 384, 256
_ENOUGH_BLOCKS = 16
_FAR_APART = 64  # rows of dy this long are copied, as they would collide in the cache


class Filters(NamedTuple):
    groups: int
    inputs: int
    outputs: int
    depth: int
    """The length of a patch: taps times inputs."""


class Parts(NamedTuple):
    """Into how many parts each side of a product is cut."""

    rows: int
    columns: int


def describe(conv: Convolution) -> tuple[Geometry, Filters]:
    g = geometry_of(conv.batch, conv.groups * conv.inputs, conv.window)
    return g, Filters(conv.groups, conv.inputs, conv.outputs, conv.window.cells * conv.inputs)


def is_pointwise(conv: Convolution) -> bool:
    window = conv.window
    is_dense = window.image == window.positions and all(s == 1 for s in window.strides)
    return window.cells == 1 and is_dense and not any(window.pads)


def direct_cycles(conv: Convolution) -> float:
    g, f = describe(conv)
    return f.groups * cycles_to_multiply(output_pixels(g), f.outputs, f.depth)


def divide(
    groups: int, rows: int, columns: int, cycles: float, copies_rows: bool
) -> tuple[int, Parts]:
    """The number of tasks for a product in each group, and how each product is cut."""
    tiles, panels = ceil_div(rows, TILE_ROWS), ceil_div(columns, PANEL)
    tasks = task_count(cycles, groups * tiles * panels)
    # Threads divide the larger operand, and all read the smaller one.
    wanted = ceil_div(tasks, groups)
    across = choose(rows > columns, 1, smallest(wanted, panels))
    if copies_rows:  # each part of the columns copies the same ones again
        across = smallest(across, thread_pool.SIZE)
        wanted = smallest(wanted, across * ceil_div(rows, _LEAST_PATCHES))
    parts = Parts(smallest(ceil_div(wanted, across), tiles), across)
    return smallest(tasks, groups * parts.rows * parts.columns), parts


def _patches_at_once(depth: int) -> int:
    return max(_LEAST_PATCHES, _PATCH_FLOATS // patch_stride(depth) // TILE_ROWS * TILE_ROWS)


def _pixels_at_once(f: Filters) -> int:
    """Of a pointwise convolution with a generated epilogue. Large filters are best read seldom."""
    rows = _BLOCK_FLOATS // (f.depth + f.outputs) if f.depth * f.outputs < _BLOCK_FLOATS else 1024
    return max(_LEAST_PATCHES, rows // TILE_ROWS * TILE_ROWS)


def _convolver(numbers: Format) -> Kernel:
    """The kernel for filters in this format."""
    multiply, per_word = multiplier(numbers), numbers.per_word

    @kernel
    def _convolve(
        task: Task,
        x: F32,
        g: Geometry,
        packed: F32,
        f: Filters,
        y: F32,
        y_row: int,
        epilogue: Epilogue,
        parts: Parts,
        patches: ThreadScratch,
        at_once: int,
        generated: BlockEpilogue,
    ) -> None:
        patch_row = patch_stride(f.depth)
        step = at_once if is_given(patches.start) or generated[0] else output_pixels(g)
        first_piece, last_piece = share(task, parts.rows * f.groups * parts.columns, 1)
        for piece in range(first_piece, last_piece):
            group, row_part = piece // parts.columns % f.groups, piece // (parts.columns * f.groups)
            start, end = portion(row_part, parts.rows, output_pixels(g), TILE_ROWS)
            left, right = portion(piece % parts.columns, parts.columns, f.outputs, PANEL)
            weights = panels_at(packed, f.depth, group * packed_size(1, f.outputs) + left, per_word)
            source, column = x + group * f.inputs, group * f.outputs + left
            for pixel in stepping(start, end, step):
                count, at = min(step, end - pixel), pixel * y_row + column
                rows = Left(source + pixel * g.channels, g.channels, 1)
                if is_given(patches.start):
                    rows = Left(scratch_of(patches, task), patch_row, 1)
                    unfold(source, g, f.inputs, pixel, count, 0, f.depth, rows.data, patch_row)
                own_epilogue = shifted(epilogue, column, at)
                multiply(count, right - left, f.depth, rows, weights, y + at, y_row, own_epilogue)
                last = column + right - left
                finish_block(generated, y + at, y_row, pixel, pixel + count, column, last)

    return _convolve


_CONVOLVE = {dtype: _convolver(numbers) for dtype, numbers in WEIGHT_FORMATS.items()}


class Forward:
    """y from x."""

    name = "direct"

    def __init__(self, conv: Convolution) -> None:
        self.conv = conv
        self.geometry, self.filters = describe(conv)

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        f = self.filters
        return pack(b, w, Matrix(f.depth, f.outputs, is_transposed=True), f.groups, scale)

    def apply(
        self, b: Builder, x: Buffer, packed: Buffer, y: Buffer, epilogue: Any, pitch: int = 0
    ) -> None:
        g, f, pixels = self.geometry, self.filters, output_pixels(self.geometry)
        is_unfolded = not is_pointwise(self.conv)
        cycles = direct_cycles(self.conv) + f.depth * f.outputs
        tasks, parts = divide(f.groups, pixels, f.outputs, cycles, is_unfolded)
        at_once = smallest(pixels, _patches_at_once(f.depth) if is_unfolded else _pixels_at_once(f))
        patches = thread_scratch(b, at_once * patch_stride(f.depth)) if is_unfolded else (None, 0)
        target = y, pitch or f.groups * f.outputs
        convolve, words = _CONVOLVE[packed.dtype.name], packed.reinterpreted(FLOAT32)
        b.launch(convolve, tasks, x, g, words, f, target, epilogue, parts, patches, at_once, None)
        if target[1] == f.groups * f.outputs:
            b.offer_epilogue(y, pixels, f.groups * f.outputs)


class PointwiseBackward(Forward):
    """dx from dy, which is a pointwise convolution too."""

    def __init__(self, conv: Convolution) -> None:
        super().__init__(conv._replace(inputs=conv.outputs, outputs=conv.inputs))

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        f = self.filters
        return pack(b, w, Matrix(f.depth, f.outputs, is_transposed=False), f.groups)


@inline
def _pixels_reaching(g: Geometry, top: int, bottom: int) -> tuple[int, int]:
    """A range of a sample's output pixels that has all whose patches reach into these lines."""
    front, back = top // g.y.size, ceil_div(bottom, g.y.size)
    first_level, last_level = positions_reaching(g.z, front, back)
    first_row, last_row = 0, g.y.positions
    if back == front + 1:
        first_row, last_row = positions_reaching(g.y, top % g.y.size, bottom - front * g.y.size)
    first = first_level * g.y.positions + first_row
    return first * g.x.positions, ((last_level - 1) * g.y.positions + last_row) * g.x.positions


@kernel
def _convolve_back(
    task: Task,
    dy: F32,
    g: Geometry,
    packed: F32,
    f: Filters,
    dx: F32,
    shift: F32,
    bands: int,
    patches: ThreadScratch,
    at_once: int,
) -> None:
    """A task owns a band of a sample's lines, and computes every patch that reaches into it."""
    dy_row, patch_row, buffer = (
        f.groups * f.outputs,
        patch_stride(f.depth),
        scratch_of(patches, task),
    )
    first_piece, last_piece = share(task, g.batch * bands, 1)
    for piece in range(first_piece, last_piece):
        sample, band = divmod(piece, bands)
        top, bottom = portion(band, bands, g.z.size * g.y.size, 1)
        volume = dx + offset_of(g, sample * g.z.size, 0, 0)
        start_image(volume + offset_of(g, 0, top, 0), (bottom - top) * g.x.size, g.channels, shift)
        first, last = _pixels_reaching(g, top, bottom)
        source = dy + sample * g.z.positions * g.y.positions * g.x.positions * dy_row
        for pixel in stepping(first, last, at_once):
            count = min(at_once, last - pixel)
            for group in range(f.groups):
                rows = Left(source + (pixel * dy_row + group * f.outputs), dy_row, 1)
                weights = panels_at(packed + group * packed_size(f.outputs, f.depth), f.outputs, 0)
                # The padding has room for whole vectors, which spares a ragged edge.
                columns = ceil_div(f.depth, WIDTH) * WIDTH
                multiply(
                    count, columns, f.outputs, rows, weights, buffer, patch_row, adding(nothing())
                )
                target = volume + group * f.inputs
                fold(buffer, patch_row, g, f.inputs, pixel, count, top, bottom, target)


class Backward:
    """dx from dy. Its epilogue can only shift."""

    name = "direct"

    def __init__(self, conv: Convolution) -> None:
        self.conv = conv
        self.geometry, self.filters = describe(conv)

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        f = self.filters
        return pack(b, w, Matrix(f.outputs, f.depth, is_transposed=False), f.groups)

    def apply(self, b: Builder, dy: Buffer, packed: Buffer, dx: Buffer, epilogue: Any) -> None:
        g, f = self.geometry, self.filters
        bands = smallest(ceil_div(thread_pool.SIZE, g.batch), g.z.size * g.y.size)
        tasks = task_count(direct_cycles(self.conv), g.batch * bands)
        at_once = smallest(output_pixels(g) // g.batch, _patches_at_once(f.depth))
        patches = thread_scratch(b, at_once * patch_stride(f.depth))
        bands = ceil_div(tasks, g.batch)
        b.launch(_convolve_back, tasks, dy, g, packed, f, dx, epilogue[0], bands, patches, at_once)


@kernel
def _correlate(
    task: Task,
    x: F32,
    g: Geometry,
    dy: F32,
    f: Filters,
    dw: F32,
    parts: Parts,
    splits: int,
    scratch: ThreadScratch,
) -> None:
    """dw[split] = dyᵀ · patches, summed over that split's share of the pixels."""
    dy_row, blocks = f.groups * f.outputs, parts.rows * parts.columns
    first_piece, last_piece = share(task, splits * f.groups * blocks, 1)
    for piece in range(first_piece, last_piece):
        split, group = piece // (blocks * f.groups), piece // blocks % f.groups
        start, end = portion(split, splits, output_pixels(g), 1)
        top, bottom = portion(piece % blocks // parts.columns, parts.rows, f.outputs, TILE_ROWS)
        left, right = portion(piece % parts.columns, parts.columns, f.depth, PANEL)
        filter_row, patch_row = padded_row(bottom - top), patch_stride(right - left)
        at_once = ceil_div(end - start, ceil_div(end - start, _SUMMED_PIXELS))
        gradients = scratch_of(scratch, task)
        patches, source = gradients + at_once * filter_row, x + group * f.inputs
        target = dw + ((split * dy_row + group * f.outputs + top) * f.depth + left)
        for pixel in stepping(start, end, at_once):
            count = min(at_once, end - pixel)
            rows = Left(dy + (pixel * dy_row + group * f.outputs + top), 1, dy_row)
            if dy_row >= _FAR_APART:
                for i in range(count):
                    copy_run(rows.data + i * dy_row, gradients + i * filter_row, bottom - top)
                rows = Left(gradients, 1, filter_row)
            unfold(source, g, f.inputs, pixel, count, left, right, patches, patch_row)
            columns = Right(patches, patch_row, PANEL)
            so_far = adding(target if pixel > start else nothing())
            multiply(bottom - top, right - left, count, rows, columns, target, f.depth, so_far)


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    g, f = describe(conv)
    pixels, size = output_pixels(g), f.groups * f.outputs * f.depth
    parts = Parts(ceil_div(f.outputs, _BLOCK_FILTERS), ceil_div(f.depth, _BLOCK_DEPTH))
    blocks = f.groups * parts.rows * parts.columns
    # The splits follow from the shapes alone, so that any number of threads gives the same bits.
    splits = largest(1, smallest(_ENOUGH_BLOCKS // blocks, pixels // (2 * _SUMMED_PIXELS)))
    is_split = 2 * blocks <= _ENOUGH_BLOCKS and possibly(splits > 1)
    widths = min(f.outputs, _BLOCK_FILTERS + TILE_ROWS), min(f.depth, _BLOCK_DEPTH)
    scratch = thread_scratch(
        b, smallest(pixels, _SUMMED_PIXELS) * sum(patch_stride(n) + CACHE_LINE for n in widths)
    )
    partial = b.scratch(splits * size) if is_split else dw
    tasks = task_count(direct_cycles(conv), splits * blocks)
    b.launch(_correlate, tasks, x, g, dy, f, partial, parts, splits, scratch)
    if is_split:
        add_up_rows(b, partial, splits, size, size, dw)
