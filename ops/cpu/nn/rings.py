"""A ring of an image's lines, in which each vector of channels has its pixels side by side.

The padding is there too. Tables say where each tap's pixels lie, so that one kernel serves all
window sizes, strides and dilations, and the gradient of the input.
"""

from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline, routine
from blobgraph.backends.cpu.pointers import F32, I64
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, portion, task_count
from blobgraph.backends.cpu.vectors import (
    load_some,
    store,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import Array
from blobgraph.ops.cpu.math.packing import clear_run
from blobgraph.ops.cpu.nn.geometry import Axis, axes_of
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.sizes import choose, largest, sizing, smallest

BLOCK = 8  # pixels whose sums are in registers together
_RING_FLOATS = 8 * 1024  # more channels than fit in this are done in parts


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
    adjacent: int
    """How many of the first taps lie side by side."""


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
    their remainder after division by the stride; going backwards, zeros stand between them,
    and the taps come in reverse.
    """
    reach = np.arange(x.kernel) * x.dilation
    if is_backward:
        before = max(int(reach[-1]) - x.pad, 0)
        return before + np.arange(x.positions) * x.stride, before + x.pad - reach[::-1]
    phase = max(ceil_div(x.pad + x.size, x.stride), x.positions + int(reach[-1]) // x.stride)
    columns, taps = (
        at % x.stride * phase + at // x.stride for at in (x.pad + np.arange(x.size), reach)
    )
    return columns, taps


@sizing
def _ring(z: Axis, y: Axis, x: Axis, is_backward: bool) -> tuple[int, int, tuple[Array, ...], int]:
    """The slots, the pitch, the tables and the adjacent taps of a `Ring`."""
    levels, rows = _meetings(z, is_backward)[:, None, :, None], _meetings(y, is_backward)[:, None]
    lines = levels * (y.positions if is_backward else y.size) + rows
    lines = np.where((levels < 0) | (rows < 0), -1, lines).reshape(-1, z.kernel * y.kernel)
    last = lines.max(1)
    slots = max(int((last - np.where(lines < 0, last[:, None], lines).min(1)).max()) + 1, 1)
    (places, taps), width = _columns(x, is_backward), x.size if is_backward else x.positions
    pixels = max(places.max() + 1, taps.max() + ceil_div(width, BLOCK) * BLOCK)
    tables = places * WIDTH, lines, np.where(lines < 0, -1, lines % slots), taps * WIDTH
    adjacent = int(np.cumprod(taps - taps[0] == np.arange(len(taps))).sum())
    return slots, (int(pixels) | 1) * WIDTH, tables, adjacent


def plan(
    b: Builder, conv: Convolution, is_backward: bool, line_parts: int | None = None
) -> tuple[int, tuple[Any, ...], tuple[Buffer, int]]:
    """The number of tasks, and the arguments for `Work` and for the rings' scratch memory."""
    z, y, x = axes_of(conv.window)
    image, positions = Lines(z.size * y.size, x.size), Lines(z.positions * y.positions, x.positions)
    source, result = (positions, image) if is_backward else (image, positions)
    slots, pitch, tables, adjacent = _ring(z, y, x, is_backward)
    channels, all_lines = conv.groups * conv.inputs, conv.batch * result.per_sample
    units = ceil_div(channels, CACHE_LINE)
    cycles = all_lines * result.width * channels / WIDTH * (4 + conv.window.cells * conv.inputs / 2)
    tasks = task_count(cycles, all_lines * units)
    parts = ceil_div(units, largest(4, _RING_FLOATS * WIDTH // (slots * pitch * CACHE_LINE)))
    # With few lines, each part of them would copy many of its neighbours' too.
    for_each_thread = smallest(units, ceil_div(parts, thread_pool.SIZE) * thread_pool.SIZE)
    parts = choose(all_lines < 8 * slots, for_each_thread, parts)
    if line_parts is None:
        line_parts = largest(1, smallest(ceil_div(tasks, parts), all_lines // (4 * slots)))
    sizes = conv.batch, channels, conv.inputs, z.kernel * y.kernel, x.kernel
    size = ceil_div(units, parts) * CACHE_LINE // WIDTH * pitch
    ring = slots, size, pitch, *map(b.table, tables), adjacent
    work = *sizes, source, result, ring, parts, line_parts
    return (
        smallest(tasks, parts * line_parts),
        work,
        thread_scratch(b, slots * (size + CACHE_LINE) + BLOCK * WIDTH),
    )


@inline
def piece_of(work: Work, number: int) -> tuple[int, int, int, int]:
    """The range of the result's lines, and that of the channels."""
    line_part, channel_part = divmod(number, work.channel_parts)
    first, last = portion(line_part, work.line_parts, work.batch * work.result.per_sample, 1)
    return first, last, *portion(channel_part, work.channel_parts, work.channels, CACHE_LINE)


@routine
def advance(x: F32, work: Work, line: int, is_first: int, left: int, right: int, ring: F32) -> int:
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
def empty_ring(rings: ThreadScratch, task: Task, work: Work) -> F32:
    clear_run(scratch_of(rings, task), work.ring.slots * work.ring.size)
    return scratch_of(rings, task)
