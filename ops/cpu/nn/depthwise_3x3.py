"""Depthwise 3x3 convolution, which has too little arithmetic to pay for a copy of its input.

A vector of channels walks along a row of the image, with its nine weights in registers.
"""

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, BlockEpilogue, finish_block, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import Vector, clamp, load, load_some, splat, store_some
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.nn.geometry import (
    Axis,
    Geometry,
    offset_of,
    origin,
    output_lines,
    output_pixels,
    taps_inside,
)

_Three = tuple[Vector, Vector, Vector]
_Range = tuple[int, int]


def _has_centres_inside(axis: Axis) -> bool:
    centres = (origin(axis, position) + axis.dilation for position in (0, axis.positions - 1))
    return axis.kernel == 3 and all(0 <= centre < axis.size for centre in centres)


def fits(g: Geometry) -> bool:
    is_flat = g.z.size == g.z.kernel == g.z.positions == 1 and not g.z.pad
    return is_flat and _has_centres_inside(g.y) and _has_centres_inside(g.x)


def tasks(g: Geometry) -> int:
    return task_count(output_pixels(g) * g.channels * 10 / WIDTH, output_lines(g))


@inline
def _column(x: F32, down: int, rows: _Range, w: _Three, lanes: int) -> Vector:
    total = load_some(x, lanes) * w[1]
    if rows[0] == 0:
        total += load_some(x + -down, lanes) * w[0]
    if rows[1] == 3:
        total += load_some(x + down, lanes) * w[2]
    return total


@inline
def _column_of_weights(w: F32) -> _Three:
    return load(w), load(w + 3 * WIDTH), load(w + 6 * WIDTH)


@inline
def _walk(
    x: F32,
    g: Geometry,
    w: F32,
    y: F32,
    epilogue: Epilogue,
    line: int,
    rows: _Range,
    c: int,
    lanes: int,
) -> None:
    """`rows` are those of the window that lie in the image."""
    (image, row), column = divmod(line, g.y.positions), -g.x.pad
    down, across = g.y.dilation * g.x.size * g.channels, g.x.dilation * g.channels
    left = _column_of_weights(w + 9 * c)
    middle = _column_of_weights(w + (9 * c + WIDTH))
    right = _column_of_weights(w + (9 * c + 2 * WIDTH))
    shift = load_some(epilogue.shift + c, lanes) if is_given(epilogue.shift) else splat(0)
    low, high = splat(epilogue.low), splat(epilogue.high)
    centre = x + (offset_of(g, image, origin(g.y, row) + g.y.dilation, g.x.dilation - g.x.pad) + c)
    target = y + (line * g.x.positions * g.channels + c)
    for _ in range(g.x.positions):
        total = shift + _column(centre, down, rows, middle, lanes)
        if column >= 0:
            total += _column(centre + -across, down, rows, left, lanes)
        if column < g.x.size - 2 * g.x.dilation:
            total += _column(centre + across, down, rows, right, lanes)
        store_some(target, clamp(total, low, high), lanes)
        centre, target = centre + g.x.stride * g.channels, target + g.channels
        column += g.x.stride


@kernel
def convolve(
    task: Task, x: F32, g: Geometry, w: F32, y: F32, epilogue: Epilogue, generated: BlockEpilogue
) -> None:
    whole = g.channels // WIDTH * WIDTH
    start, end = share(task, output_lines(g), 1)
    for line in range(start, end):
        rows = taps_inside(g.y, line % g.y.positions)
        for c in range(0, whole, WIDTH):
            if rows[0] == 0 and rows[1] == 3:  # only so that the compiler drops the tests of `rows`
                _walk(x, g, w, y, epilogue, line, (0, 3), c, WIDTH)
            else:
                _walk(x, g, w, y, epilogue, line, rows, c, WIDTH)
        if whole < g.channels:
            _walk(x, g, w, y, epilogue, line, rows, whole, g.channels - whole)
        top, bottom = line * g.x.positions, (line + 1) * g.x.positions
        finish_block(generated, y + top * g.channels, g.channels, top, bottom, 0, g.channels)
