"""Depthwise convolution, and grouped convolution whose groups fit into a vector.

Vectors run along the channels. Each line of the input is copied once into a ring of lines, where
every vector of channels has its pixels side by side and the padding is there. Tables then say where
each tap's pixels lie, which covers all kernel sizes, strides and dilations, and the input's gradient.

Within a group, lane i of the result needs lane i ^ turn of the input, for each `turn` below the
group's size. The sums are permuted between turns, which is far rarer than permuting the inputs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F32, I64, BlockEpilogue, finish_block, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, portion, share, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    load,
    load_some,
    splat,
    store,
    store_some,
    swap_lanes,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import Array
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.math.packing import clear_run
from blobgraph.ops.cpu.nn.channels import add_up_rows, apply_epilogue
from blobgraph.ops.cpu.nn.geometry import Axis, axes_of
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.nn.convolution import Convolution

_BLOCK = 8  # pixels whose sums are in registers together
_RING_FLOATS = 8 * 1024  # more channels than fit in this are done in parts

_Sums = tuple[Vector, Vector, Vector, Vector, Vector, Vector, Vector, Vector]


def applies(conv: Convolution) -> bool:
    return conv.groups > 1 and conv.inputs == conv.outputs and WIDTH % conv.inputs == 0


class Lines(NamedTuple):
    """The lines of a source or a result. A sample's lines are the rows of all its slices."""

    per_sample: int
    width: int


class Ring(NamedTuple):
    """Where the source's pixels lie while they are in use. All distances are in floats."""

    slots: int
    size: int
    """From one slot to the next."""
    pitch: int
    """From one vector of channels to the next."""
    places: I64
    """For each column of the source, its place in a line of the ring."""
    sources: I64
    """For each line of the result and each line of the window: the source's line, or -1."""
    slots_of: I64
    """The same, but the slot of the ring."""
    taps: I64
    """For each tap in a line of the window, the place of the pixel that column 0 needs."""


class Work(NamedTuple):
    batch: int
    channels: int
    group: int
    tap_lines: int
    tap_columns: int
    source: Lines
    result: Lines
    ring: Ring
    channel_parts: int
    line_parts: int


def _meetings(axis: Axis, is_backward: bool) -> Array:
    """For each position of the result and each tap, the source's position, or -1."""
    reach = np.arange(axis.kernel) * axis.dilation - axis.pad
    if not is_backward:
        met = np.arange(axis.positions)[:, None] * axis.stride + reach
        return np.where((met >= 0) & (met < axis.size), met, -1)
    met, rest = np.divmod(np.arange(axis.size)[:, None] - reach, axis.stride)
    return np.where((met >= 0) & (met < axis.positions) & (rest == 0), met, -1)


def _columns(x: Axis, is_backward: bool) -> tuple[Array, Array]:
    """The places of the source's columns and of the taps, in pixels.

    Successive results must read successive places. So going forwards, the columns are sorted by
    their remainder after division by the stride; going backwards, zeros stand between them.
    """
    reach = np.arange(x.kernel) * x.dilation
    if is_backward:
        before = max(int(reach[-1]) - x.pad, 0)
        return before + np.arange(x.positions) * x.stride, before + x.pad - reach
    phase = max(ceil_div(x.pad + x.size, x.stride), x.positions + int(reach[-1]) // x.stride)
    columns, taps = (
        at % x.stride * phase + at // x.stride for at in (x.pad + np.arange(x.size), reach)
    )
    return columns, taps


def _plan(
    b: Builder, conv: Convolution, is_backward: bool, line_parts: int | None = None
) -> tuple[int, tuple[Any, ...], tuple[Buffer, int]]:
    """The number of tasks, and the arguments for `Work` and for the rings' scratch memory."""
    z, y, x = axes_of(conv.window)
    image, positions = Lines(z.size * y.size, x.size), Lines(z.positions * y.positions, x.positions)
    source, result = (positions, image) if is_backward else (image, positions)
    levels, rows = _meetings(z, is_backward)[:, None, :, None], _meetings(y, is_backward)[:, None]
    lines = levels * (y.positions if is_backward else y.size) + rows
    lines = np.where((levels < 0) | (rows < 0), -1, lines).reshape(result.per_sample, -1)
    slots = int((lines.max(1) - np.where(lines < 0, source.per_sample, lines).min(1)).max()) + 1
    places, taps = _columns(x, is_backward)
    pixels = max(places.max() + 1, taps.max() + ceil_div(result.width, _BLOCK) * _BLOCK)
    slots, pitch = max(slots, 1), (int(pixels) | 1) * WIDTH
    tables = places * WIDTH, lines, np.where(lines < 0, -1, lines % slots), taps * WIDTH

    channels, all_lines = conv.groups * conv.inputs, conv.batch * result.per_sample
    units = ceil_div(channels, CACHE_LINE)
    cycles = all_lines * result.width * channels / WIDTH * (4 + conv.window.cells * conv.inputs / 2)
    tasks = task_count(cycles, all_lines * units)
    parts = ceil_div(units, max(4, _RING_FLOATS * WIDTH // (slots * pitch * CACHE_LINE)))
    if all_lines < 8 * slots:  # each part of the lines would copy many of its neighbours' too
        parts = min(units, ceil_div(parts, thread_pool.SIZE) * thread_pool.SIZE)
    line_parts = line_parts or max(1, min(ceil_div(tasks, parts), all_lines // (4 * slots)))
    sizes = conv.batch, channels, conv.inputs, z.kernel * y.kernel, x.kernel
    size = ceil_div(units, parts) * CACHE_LINE // WIDTH * pitch
    work = *sizes, source, result, (slots, size, pitch, *map(b.table, tables)), parts, line_parts
    return (
        min(tasks, parts * line_parts),
        work,
        thread_scratch(b, slots * (size + CACHE_LINE) + _BLOCK * WIDTH),
    )


@inline
def _piece(work: Work, number: int) -> tuple[int, int, int, int]:
    """The range of the result's lines, and that of the channels."""
    line_part, channel_part = divmod(number, work.channel_parts)
    first, last = portion(line_part, work.line_parts, work.batch * work.result.per_sample, 1)
    return first, last, *portion(channel_part, work.channel_parts, work.channels, CACHE_LINE)


@routine
def _advance(x: F32, work: Work, line: int, is_first: int, left: int, right: int, ring: F32) -> int:
    """Bring into the ring what this line of the result needs, and the last one did not."""
    sample, own = divmod(line, work.result.per_sample)
    present = ring + work.ring.slots * work.ring.size  # each slot's line, counted in a float
    if is_first:
        clear_run(present, work.ring.slots)
    for entry in range(own * work.tap_lines, (own + 1) * work.tap_lines):
        slot = work.ring.slots_of[entry]
        number = sample * work.source.per_sample + work.ring.sources[entry]
        if slot < 0 or present[slot] == 1 + (number & 0xFFFFFF):
            continue
        present[slot] = 1 + (number & 0xFFFFFF)
        pixel = x + number * work.source.width * work.channels
        for column in range(work.source.width):
            target = ring + (slot * work.ring.size + work.ring.places[column])
            for c in range(left, right, WIDTH):
                store(target, load_some(pixel + c, right - c))
                target += work.ring.pitch
            pixel += work.channels
    return 0


@inline
def _empty_ring(rings: ThreadScratch, task: Task, work: Work) -> F32:
    clear_run(scratch_of(rings, task), work.ring.slots * work.ring.size)
    return scratch_of(rings, task)


@inline
def _multiply_add(s: _Sums, x: F32, w: Vector) -> _Sums:
    first = s[0] + load(x) * w, s[1] + load(x + WIDTH) * w
    second = s[2] + load(x + 2 * WIDTH) * w, s[3] + load(x + 3 * WIDTH) * w
    third = s[4] + load(x + 4 * WIDTH) * w, s[5] + load(x + 5 * WIDTH) * w
    return (*first, *second, *third, s[6] + load(x + 6 * WIDTH) * w, s[7] + load(x + 7 * WIDTH) * w)


@inline
def _swapped(s: _Sums, bits: int) -> _Sums:
    first = swap_lanes(s[0], bits), swap_lanes(s[1], bits), swap_lanes(s[2], bits)
    second = swap_lanes(s[3], bits), swap_lanes(s[4], bits), swap_lanes(s[5], bits)
    return (*first, *second, swap_lanes(s[6], bits), swap_lanes(s[7], bits))


@inline
def _put(y: F32, at: int, value: Vector, lanes: int, epilogue: Epilogue) -> None:
    store_some(y + at, apply_epilogue(value, epilogue, at, lanes), lanes)


@inline
def _store_block(target: F32, s: _Sums) -> None:
    store(target, s[0])
    store(target + WIDTH, s[1])
    store(target + 2 * WIDTH, s[2])
    store(target + 3 * WIDTH, s[3])
    store(target + 4 * WIDTH, s[4])
    store(target + 5 * WIDTH, s[5])
    store(target + 6 * WIDTH, s[6])
    store(target + 7 * WIDTH, s[7])


@inline
def _sum_block(pixels: F32, slots: I64, w: F32, shift: Vector, work: Work) -> _Sums:
    sums = shift, shift, shift, shift, shift, shift, shift, shift
    for turn in range(work.group):
        for i in range(work.tap_lines):
            if slots[i] >= 0:
                row = pixels + slots[i] * work.ring.size
                for j in range(work.tap_columns):
                    sums = _multiply_add(sums, row + work.ring.taps[j], load(w + j * WIDTH))
            w += work.tap_columns * WIDTH
        if work.group > 1:
            sums = _swapped(sums, turn ^ ((turn + 1) & (work.group - 1)))
    return sums


@kernel
def _convolve(
    task: Task,
    x: F32,
    w: F32,
    y: F32,
    epilogue: Epilogue,
    work: Work,
    rings: ThreadScratch,
    generated: BlockEpilogue,
) -> None:
    ring, width, channels = _empty_ring(rings, task, work), work.result.width, work.channels
    terms = work.group * work.tap_lines * work.tap_columns
    sums = ring + work.ring.slots * (work.ring.size + CACHE_LINE)
    start, end = share(task, work.line_parts * work.channel_parts, 1)
    for piece in range(start, end):
        first, last, left, right = _piece(work, piece)
        for line in range(first, last):
            _advance(x, work, line, line == first, left, right, ring)
            slots, pixels = (
                work.ring.slots_of + line % work.result.per_sample * work.tap_lines,
                ring,
            )
            for c in range(left, right, WIDTH):
                n = right - c
                shift = load_some(epilogue.shift + c, n) if is_given(epilogue.shift) else splat(0)
                for column in range(0, width, _BLOCK):
                    block = _sum_block(pixels + column * WIDTH, slots, w + c * terms, shift, work)
                    _store_block(sums, block)
                    at = (line * width + column) * channels + c
                    for k in range(min(_BLOCK, width - column)):
                        _put(y, at + k * channels, load(sums + k * WIDTH), n, epilogue)
                pixels += work.ring.pitch
            finish_block(generated, line * width, (line + 1) * width, left, right)


@inline
def _load_block(source: F32, step: int, count: int, lanes: int) -> _Sums:
    """Pixels past `count` are zeros."""
    return (
        load_some(source, lanes),
        load_some(source + step, lanes * (count > 1)),
        load_some(source + 2 * step, lanes * (count > 2)),
        load_some(source + 3 * step, lanes * (count > 3)),
        load_some(source + 4 * step, lanes * (count > 4)),
        load_some(source + 5 * step, lanes * (count > 5)),
        load_some(source + 6 * step, lanes * (count > 6)),
        load_some(source + 7 * step, lanes * (count > 7)),
    )


@inline
def _dot(x: F32, dy: _Sums, count: int) -> Vector:
    """Pixels past `count` are skipped, since zero times an infinity there would be NaN."""
    even, odd = load(x) * dy[0], splat(0)
    odd = load(x + WIDTH) * dy[1] if count > 1 else odd
    even = even + load(x + 2 * WIDTH) * dy[2] if count > 2 else even
    odd = odd + load(x + 3 * WIDTH) * dy[3] if count > 3 else odd
    even = even + load(x + 4 * WIDTH) * dy[4] if count > 4 else even
    odd = odd + load(x + 5 * WIDTH) * dy[5] if count > 5 else odd
    even = even + load(x + 6 * WIDTH) * dy[6] if count > 6 else even
    odd = odd + load(x + 7 * WIDTH) * dy[7] if count > 7 else odd
    return even + odd


@inline
def _correlate_block(pixels: F32, slots: I64, dy: _Sums, count: int, dw: F32, work: Work) -> None:
    for turn in range(work.group):
        for i in range(work.tap_lines):
            if slots[i] >= 0:
                row = pixels + slots[i] * work.ring.size
                for j in range(work.tap_columns):
                    term = _dot(row + work.ring.taps[j], dy, count)
                    store(dw + j * WIDTH, load(dw + j * WIDTH) + term)
            dw += work.tap_columns * WIDTH
        if work.group > 1:
            dy = _swapped(dy, turn ^ ((turn + 1) & (work.group - 1)))


@kernel
def _correlate(task: Task, x: F32, dy: F32, partial: F32, work: Work, rings: ThreadScratch) -> None:
    """A gradient of the packed weights for each part of the lines."""
    ring, width, channels = _empty_ring(rings, task, work), work.result.width, work.channels
    terms = work.group * work.tap_lines * work.tap_columns
    start, end = share(task, work.line_parts * work.channel_parts, 1)
    for piece in range(start, end):
        first, last, left, right = _piece(work, piece)
        dw = partial + piece // work.channel_parts * _packed_size(channels, terms)
        clear_run(dw + left * terms, _packed_size(right - left, terms))
        for line in range(first, last):
            _advance(x, work, line, line == first, left, right, ring)
            slots, pixels = (
                work.ring.slots_of + line % work.result.per_sample * work.tap_lines,
                ring,
            )
            for c in range(left, right, WIDTH):
                for column in range(0, width, _BLOCK):
                    count, own = width - column, pixels + column * WIDTH
                    source = dy + ((line * width + column) * channels + c)
                    block = _load_block(source, channels, count, right - c)
                    if count >= _BLOCK:  # only so that the compiler drops the tests of `count`
                        _correlate_block(own, slots, block, _BLOCK, dw + c * terms, work)
                    else:
                        _correlate_block(own, slots, block, count, dw + c * terms, work)
                pixels += work.ring.pitch


@inline
def _packed_size(channels: int, terms: int) -> int:
    return ceil_div(channels, WIDTH) * WIDTH * terms


_FORWARD, _BACKWARD, _UNPACK = range(3)


@kernel
def _pack(
    task: Task, w: F32, channels: int, group: int, taps: int, way: int, scale: F32, packed: F32
) -> None:
    """The packed weights have a vector for each turn and tap, whose lanes are the source's."""
    start, end = share(task, channels, CACHE_LINE)
    if way != _UNPACK and end % WIDTH:
        clear_run(packed + end // WIDTH * WIDTH * group * taps, WIDTH * group * taps)
    for c in range(start, end):
        for turn in range(group):
            output, source = (c, c ^ turn) if way == _BACKWARD else (c ^ turn, c)
            own = w + (output * taps * group + (source & (group - 1)))
            lane = packed + ((c // WIDTH * group + turn) * taps * WIDTH + c % WIDTH)
            for tap in range(taps):
                if way == _UNPACK:
                    own[tap * group] = lane[tap * WIDTH]
                else:
                    lane[tap * WIDTH] = own[tap * group] * (scale[output] if is_given(scale) else 1)


def _launch_pack(
    b: Builder, conv: Convolution, w: Buffer, way: int, scale: Buffer | None, packed: Buffer
) -> None:
    channels, taps = conv.groups * conv.inputs, conv.window.cells
    tasks = task_count(channels * conv.inputs * taps, channels // CACHE_LINE)
    b.launch(_pack, tasks, w, channels, conv.inputs, taps, way, scale, packed)


def _size_of_weights(conv: Convolution) -> int:
    return _packed_size(conv.groups * conv.inputs, conv.inputs * conv.window.cells)


class Forward:
    name = "depthwise"
    way = _FORWARD

    def __init__(self, conv: Convolution) -> None:
        self.conv = conv

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        packed = b.scratch(_size_of_weights(self.conv))
        _launch_pack(b, self.conv, w, self.way, scale, packed)
        return packed

    def apply(self, b: Builder, x: Buffer, packed: Buffer, y: Buffer, epilogue: Any) -> None:
        conv, is_backward = self.conv, self.way == _BACKWARD
        tasks, work, rings = _plan(b, conv, is_backward)
        b.launch(_convolve, tasks, x, packed, y, epilogue, work, rings, None)
        pixels = math.prod(conv.window.image if is_backward else conv.window.positions)
        b.offer_epilogue(y, conv.batch * pixels, conv.groups * conv.inputs)


class Backward(Forward):
    way = _BACKWARD


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    *lines, width = conv.window.positions
    count, size = conv.batch * math.prod(lines), _size_of_weights(conv)
    # The parts follow from the shapes alone, so that any number of threads gives the same bits.
    parts = min(count, ceil_div(count * width, 2 * LONG_SUM))
    tasks, work, rings = _plan(b, conv, is_backward=False, line_parts=parts)
    total = partial = b.scratch(parts * size)
    b.launch(_correlate, tasks, x, dy, partial, work, rings)
    if parts > 1:
        add_up_rows(b, partial, parts, size, size, total := b.scratch(size))
    _launch_pack(b, conv, dw, _UNPACK, None, total)
