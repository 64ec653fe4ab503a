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


def _has_centres_inside(axis: Axis) -> bool:
    centres = (origin(axis, position) + axis.dilation for position in (0, axis.positions - 1))
    return axis.kernel == 3 and all(0 <= centre < axis.size for centre in centres)


def fits(g: Geometry) -> bool:
    is_flat = g.z.size == g.z.kernel == g.z.positions == 1 and not g.z.pad
    return is_flat and _has_centres_inside(g.y) and _has_centres_inside(g.x)


def tasks(g: Geometry) -> int:
    return task_count(output_pixels(g) * g.channels * 10 / WIDTH, output_lines(g))


@inline
def _column(x: F32, above: int, below: int, w: _Three, lanes: int) -> Vector:
    outer = load_some(x + above, lanes) * w[0] + load_some(x + below, lanes) * w[2]
    return outer + load_some(x, lanes) * w[1]


@inline
def _column_of_weights(w: F32, top: int, bottom: int) -> _Three:
    """A row in the padding gets weights of zero."""
    first, last = load(w), load(w + 6 * WIDTH)
    return first if top == 0 else splat(0), load(w + 3 * WIDTH), last if bottom == 3 else splat(0)


@inline
def _walk(
    x: F32, g: Geometry, w: F32, y: F32, epilogue: Epilogue, line: int, c: int, lanes: int
) -> None:
    image, row = divmod(line, g.y.positions)
    (top, bottom), column = taps_inside(g.y, row), -g.x.pad
    down, across = g.y.dilation * g.x.size * g.channels, g.x.dilation * g.channels
    above, below = -down if top == 0 else 0, down if bottom == 3 else 0
    left = _column_of_weights(w + 9 * c, top, bottom)
    middle = _column_of_weights(w + (9 * c + WIDTH), top, bottom)
    right = _column_of_weights(w + (9 * c + 2 * WIDTH), top, bottom)
    shift = load_some(epilogue.shift + c, lanes) if is_given(epilogue.shift) else splat(0)
    low, high = splat(epilogue.low), splat(epilogue.high)
    centre = x + (offset_of(g, image, origin(g.y, row) + g.y.dilation, g.x.dilation - g.x.pad) + c)
    target = y + (line * g.x.positions * g.channels + c)
    for _ in range(g.x.positions):
        total = shift + _column(centre, above, below, middle, lanes)
        if column >= 0:
            total += _column(centre + -across, above, below, left, lanes)
        if column < g.x.size - 2 * g.x.dilation:
            total += _column(centre + across, above, below, right, lanes)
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
        for c in range(0, whole, WIDTH):
            _walk(x, g, w, y, epilogue, line, c, WIDTH)
        if whole < g.channels:
            _walk(x, g, w, y, epilogue, line, whole, g.channels - whole)
        finish_block(generated, line * g.x.positions, (line + 1) * g.x.positions, 0, g.channels)
