"""Depthwise convolution, and grouped convolution whose groups fit into a vector.

Vectors run along the channels. Within a group, lane i of the result needs lane i ^ turn of the
input, for each `turn` below the group's size. The sums are permuted between turns, which is far
rarer than permuting the inputs.
"""

import math
from typing import Any

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, BlockEpilogue, finish_block, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, stepping, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    clamp,
    load,
    load_some,
    splat,
    store,
    store_some,
    swap_lanes,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.math.packing import clear_run
from blobgraph.ops.cpu.nn import depthwise_3x3
from blobgraph.ops.cpu.nn.channels import add_up_rows, apply_epilogue
from blobgraph.ops.cpu.nn.geometry import geometry_of
from blobgraph.ops.cpu.nn.rings import BLOCK, Work, advance, empty_ring, piece_of, plan
from blobgraph.ops.cpu.scratch import ThreadScratch
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.sizes import possibly, smallest

_Sums = tuple[Vector, Vector, Vector, Vector, Vector, Vector, Vector, Vector]


def applies(conv: Convolution) -> bool:
    return conv.groups > 1 and conv.inputs == conv.outputs and WIDTH % conv.inputs == 0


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
def _store_clamped(y: F32, step: int, s: _Sums, count: int, epilogue: Epilogue) -> None:
    """For a block that lacks at most its last pixel."""
    low, high = splat(epilogue.low), splat(epilogue.high)
    store(y, clamp(s[0], low, high))
    store(y + step, clamp(s[1], low, high))
    store(y + 2 * step, clamp(s[2], low, high))
    store(y + 3 * step, clamp(s[3], low, high))
    store(y + 4 * step, clamp(s[4], low, high))
    store(y + 5 * step, clamp(s[5], low, high))
    store(y + 6 * step, clamp(s[6], low, high))
    if count >= BLOCK:
        store(y + 7 * step, clamp(s[7], low, high))


@inline
def _add_two(sums: _Sums, x: F32, w: F32, at: int) -> _Sums:
    sums = _multiply_add(sums, x + at * WIDTH, load(w + at * WIDTH))
    return _multiply_add(sums, x + (at + 1) * WIDTH, load(w + (at + 1) * WIDTH))


@inline
def _add_line(sums: _Sums, row: F32, w: F32, work: Work) -> _Sums:
    """Where taps lie side by side, the compiler sees that they share their pixels."""
    x, done = row + work.ring.taps[0], 0
    if work.ring.adjacent >= 3:
        sums, done = _add_two(_multiply_add(sums, x, load(w)), x, w, 1), 3
        if work.ring.adjacent >= 5:
            sums, done = _add_two(sums, x, w, 3), 5
            if work.ring.adjacent >= 7:
                sums, done = _add_two(sums, x, w, 5), 7
    for j in range(done, work.tap_columns):
        sums = _multiply_add(sums, row + work.ring.taps[j], load(w + j * WIDTH))
    return sums


@inline
def _sum_block(pixels: F32, slots: I64, w: F32, shift: Vector, work: Work) -> _Sums:
    sums = shift, shift, shift, shift, shift, shift, shift, shift
    for turn in range(work.group):
        for i in range(work.tap_lines):
            if slots[i] >= 0:
                sums = _add_line(sums, pixels + slots[i] * work.ring.size, w, work)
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
    ring, width, channels = empty_ring(rings, task, work), work.result.width, work.channels
    terms = work.group * work.tap_lines * work.tap_columns
    sums = ring + work.ring.slots * (work.ring.size + CACHE_LINE)
    start, end = share(task, work.line_parts * work.channel_parts, 1)
    for piece in range(start, end):
        first, last, left, right = piece_of(work, piece)
        for line in range(first, last):
            advance(x, work, line, line == first, left, right, ring)
            slots, pixels = (
                work.ring.slots_of + line % work.result.per_sample * work.tap_lines,
                ring,
            )
            for c in range(left, right, WIDTH):
                n = right - c
                shift = load_some(epilogue.shift + c, n) if is_given(epilogue.shift) else splat(0)
                for column in range(0, width, BLOCK):
                    block = _sum_block(pixels + column * WIDTH, slots, w + c * terms, shift, work)
                    at = (line * width + column) * channels + c
                    if n >= WIDTH and width - column >= BLOCK - 1 and not is_given(epilogue.addend):
                        _store_clamped(y + at, channels, block, width - column, epilogue)
                        continue
                    _store_block(sums, block)
                    for k in range(min(BLOCK, width - column)):
                        _put(y, at + k * channels, load(sums + k * WIDTH), n, epilogue)
                pixels += work.ring.pitch
            top, done = line * width, y + (line * width * channels + left)
            finish_block(generated, done, channels, top, top + width, left, right)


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
    ring, width, channels = empty_ring(rings, task, work), work.result.width, work.channels
    terms = work.group * work.tap_lines * work.tap_columns
    start, end = share(task, work.line_parts * work.channel_parts, 1)
    for piece in range(start, end):
        first, last, left, right = piece_of(work, piece)
        dw = partial + piece // work.channel_parts * _packed_size(channels, terms)
        clear_run(dw + left * terms, _packed_size(right - left, terms))
        for line in range(first, last):
            advance(x, work, line, line == first, left, right, ring)
            slots, pixels = (
                work.ring.slots_of + line % work.result.per_sample * work.tap_lines,
                ring,
            )
            for c in range(left, right, WIDTH):
                for column in range(0, width, BLOCK):
                    count, own = width - column, pixels + column * WIDTH
                    source = dy + ((line * width + column) * channels + c)
                    block = _load_block(source, channels, count, right - c)
                    if count >= BLOCK:  # only so that the compiler drops the tests of `count`
                        _correlate_block(own, slots, block, BLOCK, dw + c * terms, work)
                    else:
                        _correlate_block(own, slots, block, count, dw + c * terms, work)
                pixels += work.ring.pitch


@inline
def _packed_size(channels: int, terms: int) -> int:
    return ceil_div(channels, WIDTH) * WIDTH * terms


_FORWARD, _BACKWARD, _UNPACK = range(3)


@kernel
def _pack(
    task: Task,
    w: F32,
    channels: int,
    group: int,
    taps: int,
    columns: int,
    way: int,
    scale: F32,
    packed: F32,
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
            factor = scale[output] if is_given(scale) else 1
            for line in stepping(0, taps, columns):
                for j in range(columns):
                    at = (line + (columns - 1 - j if way == _BACKWARD else j)) * WIDTH
                    if way == _UNPACK:
                        own[(line + j) * group] = lane[at]
                    else:
                        lane[at] = own[(line + j) * group] * factor


def _launch_pack(
    b: Builder, conv: Convolution, w: Buffer, way: int, scale: Buffer | None, packed: Buffer
) -> None:
    channels, taps = conv.groups * conv.inputs, conv.window.cells
    tasks = task_count(channels * conv.inputs * taps, channels // CACHE_LINE)
    b.launch(
        _pack, tasks, w, channels, conv.inputs, taps, conv.window.kernel[-1], way, scale, packed
    )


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
        g = geometry_of(conv.batch, conv.groups, conv.window)
        if conv.inputs == 1 and depthwise_3x3.fits(g) and not is_backward and epilogue[1] is None:
            b.launch(
                depthwise_3x3.convolve, depthwise_3x3.tasks(g), x, g, packed, y, epilogue, None
            )
        else:
            tasks, work, rings = plan(b, conv, is_backward)
            b.launch(_convolve, tasks, x, packed, y, epilogue, work, rings, None)
        pixels = math.prod(conv.window.image if is_backward else conv.window.positions)
        b.offer_epilogue(y, conv.batch * pixels, conv.groups * conv.inputs)


class Backward(Forward):
    way = _BACKWARD


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    *lines, width = conv.window.positions
    count, size = conv.batch * math.prod(lines), _size_of_weights(conv)
    # The parts follow from the shapes alone, so that any number of threads gives the same bits.
    parts = smallest(count, ceil_div(count * width, 2 * LONG_SUM))
    tasks, work, rings = plan(b, conv, is_backward=False, line_parts=parts)
    total = partial = b.scratch(parts * size)
    b.launch(_correlate, tasks, x, dy, partial, work, rings)
    if possibly(parts > 1):
        add_up_rows(b, partial, parts, size, size, total := b.scratch(size))
    _launch_pack(b, conv, dw, _UNPACK, None, total)
