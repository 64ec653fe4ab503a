"""Staging an image of bytes: copying it into its padding, as unsigned numbers.

The kernels that read it then need not know of edges. It ends in some slack, so that they can read
whole vectors anywhere.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.integers import load_words, splat_integer, store_words
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import I64, Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import elementwise_tasks, share
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import INT64, UINT8, Shape, dense_strides
from blobgraph.ops.cpu.math.stacks import loop_table, offset_in
from blobgraph.ops.cpu.nn.geometry import (
    Geometry,
    geometry_of,
    offset_of,
    output_pixels,
    split_line,
)
from blobgraph.ops.cpu.quantized.zero_points import ZeroPoints, zero_at
from blobgraph.ops.nn.windows import Window
from blobgraph.sizes import sizing

VECTOR_BYTES = 4 * WIDTH
EACH_BYTE = 0x01010101


@inline
def _put(source: Raw | None, bits: int, count: int, target: Raw) -> None:
    """target = source ^ bits; or just the bits, without a source."""
    if count < VECTOR_BYTES:
        for i in range(count):
            target[i] = bits if source is None else source[i] ^ bits
        return
    for first in range(0, count, VECTOR_BYTES):
        at = min(first, count - VECTOR_BYTES)  # the last vector overlaps its neighbour
        values = splat_integer(bits * EACH_BYTE)
        store_words(target + at, values if source is None else values ^ load_words(source + at))


@kernel
def _stage(task: Task, x: Raw, g: Geometry, zeros: ZeroPoints, staged: Raw) -> None:
    """The positions of `g` are the pixels of the staged image."""
    (start, end), blank, size = share(task, output_pixels(g), 1), zero_at(zeros, 0), g.channels
    while start < end:
        line, left = divmod(start, g.x.positions)
        right, target = min(left + end - start, g.x.positions), staged + (start - left) * size
        sample, level, row = split_line(g, line)
        level, row = level - g.z.pad, row - g.y.pad
        first = last = min(max(g.x.pad, left), right)
        if 0 <= level < g.z.size and 0 <= row < g.y.size:
            last = min(max(g.x.pad + g.x.size, first), right)
        source = x + offset_of(g, sample * g.z.size + level, row, first - g.x.pad)
        _put(None, blank, (first - left) * size, target + left * size)
        _put(source, zeros.flip, (last - first) * size, target + first * size)
        _put(None, blank, (right - last) * size, target + last * size)
        start += right - left


def is_padded(window: Window) -> bool:
    return any(window.pads) or any(
        reach > size for reach, size in zip(_reaches(window), window.image)
    )


def _reaches(window: Window) -> Shape:
    return tuple(
        (positions - 1) * stride + (kernel - 1) * dilation + 1
        for _, kernel, stride, dilation, _, positions in zip(*window)
    )


class Image(NamedTuple):
    """Channels-last bytes, of the shape [batch, *sizes, channels]."""

    buffer: Buffer
    shape: Shape

    def windows(self, b: Builder, window: Window, runs: Shape) -> tuple[Any, ...]:
        """The argument for `Windows`, with this many runs along each axis."""
        sample, *strides, _ = dense_strides(self.shape)
        steps = [step * stride for step, stride in zip(window.strides, strides)]
        *lines, line = (self.shape[0], sample), *zip(window.positions, steps)
        gaps = tuple(dilation * stride for dilation, stride in zip(window.dilations, strides))
        offsets = b.table(_offsets(runs, gaps))
        return self.buffer, *line, loop_table(b, reversed(lines)), offsets, math.prod(runs)


@sizing
def _offsets(counts: Shape, gaps: Shape) -> Any:
    return np.array(gaps, INT64) @ np.indices(counts, INT64).reshape(len(counts), -1)


def stage(b: Builder, x: Image, zeros: Any, window: Window) -> Image:
    """`zeros` is the argument for the `ZeroPoints` of x."""
    batch, *_, channels = x.shape
    sizes = _reaches(window)
    shape = batch, *sizes, channels
    count = math.prod(shape)
    staged = b.scratch(count + VECTOR_BYTES, UINT8)
    g = geometry_of(batch, channels, window._replace(positions=sizes))
    b.launch(_stage, elementwise_tasks(count // 4), x.buffer, g, zeros, staged)
    return Image(staged, shape)


class Windows(NamedTuple):
    """Where the window of each output pixel lies in an image without padding."""

    data: Raw
    width: int
    step: int
    """The number of windows in a line, and the distance between their corners."""
    lines: I64
    """The `loop_table` of the lines' first corners."""
    offsets: I64
    runs: int
    """A window consists of runs of adjacent bytes, which start this far from its corner."""


@inline
def find_corners(windows: Windows, pixel: int, count: int, corners: I64) -> None:
    line, position = divmod(pixel, windows.width)
    while count > 0:
        length, start = min(count, windows.width - position), offset_in(windows.lines, line)
        for i in range(length):
            corners[i] = start + (position + i) * windows.step
        corners, count, line, position = corners + length, count - length, line + 1, 0
