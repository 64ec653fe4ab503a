"""Convolution in which each channel has one filter of its own. Vectors run along the channels."""

from typing import Any

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given, nothing
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, share, task_count
from blobgraph.backends.cpu.vectors import Vector, clamp, load, load_some, splat, store, store_some
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.nn.channels import add_up_rows, apply_epilogue
from blobgraph.ops.cpu.nn.geometry import (
    Axis,
    Geometry,
    geometry_of,
    offset_of,
    origin,
    output_pixels,
    taps_inside,
)
from blobgraph.ops.cpu.nn.im2col import start_image
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.nn.convolution import Convolution


def is_depthwise(conv: Convolution) -> bool:
    return conv.inputs == conv.outputs == 1 and conv.groups > 1


def _tasks(g: Geometry, pieces: int) -> int:
    return task_count(output_pixels(g) * g.channels * g.y.kernel * g.x.kernel / WIDTH, pieces)


@kernel
def _by_taps(task: Task, w: F32, channels: int, taps: int, scale: F32, packed: F32) -> None:
    for c in range(channels):
        for tap in range(taps):
            weight = w[c * taps + tap]
            packed[tap * channels + c] = weight * scale[c] if is_given(scale) else weight


@inline
def _shift_at(epilogue: Epilogue, c: int, count: int) -> Vector:
    return load_some(epilogue.shift + c, count) if is_given(epilogue.shift) else splat(0)


@kernel
def _convolve(task: Task, x: F32, g: Geometry, w: F32, y: F32, epilogue: Epilogue) -> None:
    channels = g.channels
    down, across = g.y.dilation * g.x.size * channels, g.x.dilation * channels
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        top, bottom = taps_inside(g.y, row)
        for column in range(g.x.positions):
            left, right = taps_inside(g.x, column)
            corner = x + offset_of(g, image, origin(g.y, row), origin(g.x, column))
            at = (line * g.x.positions + column) * channels
            for c in range(0, channels, WIDTH):
                n, total = channels - c, _shift_at(epilogue, c, channels - c)
                for i in range(top, bottom):
                    row_total = splat(0)  # a sum for each row keeps the chains of additions short
                    for j in range(left, right):
                        weights = load_some(w + ((i * g.x.kernel + j) * channels + c), n)
                        row_total += load_some(corner + (i * down + j * across + c), n) * weights
                    total += row_total
                store_some(y + (at + c), apply_epilogue(total, epilogue, at + c, n), n)


@inline
def _column(x: F32, above: int, below: int, w: tuple[Vector, Vector, Vector]) -> Vector:
    return load(x + above) * w[0] + load(x) * w[1] + load(x + below) * w[2]


@inline
def _column_of_weights(w: F32, row: int, top: int, bottom: int) -> tuple[Vector, Vector, Vector]:
    first, last = load(w), load(w + 2 * row)
    return first if top == 0 else splat(0), load(w + row), last if bottom == 3 else splat(0)


@kernel
def _convolve_3x3(task: Task, x: F32, g: Geometry, w: F32, y: F32, epilogue: Epilogue) -> None:
    """A vector of channels walks along a row with its nine weights in registers.

    A ragged last vector overlaps the one before it. A row in the padding gets weights of zero.
    """
    channels, low, high = g.channels, splat(epilogue.low), splat(epilogue.high)
    down, across = g.y.dilation * g.x.size * channels, g.x.dilation * channels
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        top, bottom = taps_inside(g.y, row)
        above, below = -down if top == 0 else 0, down if bottom == 3 else 0
        first = offset_of(g, image, origin(g.y, row) + g.y.dilation, g.x.dilation - g.x.pad)
        for vector in range(0, channels, WIDTH):
            c = min(vector, channels - WIDTH)
            left = _column_of_weights(w + c, 3 * channels, top, bottom)
            middle = _column_of_weights(w + (channels + c), 3 * channels, top, bottom)
            right = _column_of_weights(w + (2 * channels + c), 3 * channels, top, bottom)
            shift, column = _shift_at(epilogue, c, WIDTH), -g.x.pad
            centre, target = x + (first + c), y + (line * g.x.positions * channels + c)
            for _ in range(g.x.positions):
                total = shift + _column(centre, above, below, middle)
                if column >= 0:
                    total += _column(centre + -across, above, below, left)
                if column < g.x.size - 2 * g.x.dilation:
                    total += _column(centre + across, above, below, right)
                store(target, clamp(total, low, high))
                centre, target = centre + g.x.stride * channels, target + channels
                column += g.x.stride


def _has_centres_inside(axis: Axis) -> bool:
    centres = (origin(axis, position) + axis.dilation for position in (0, axis.positions - 1))
    return axis.kernel == 3 and all(0 <= centre < axis.size for centre in centres)


class Forward:
    name = "depthwise"

    def __init__(self, conv: Convolution) -> None:
        self.geometry = geometry_of(conv.batch, conv.groups, conv.window)
        self.taps = conv.window.cells

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        packed = b.scratch(self.taps * self.geometry.channels)
        b.launch(_by_taps, 1, w, self.geometry.channels, self.taps, scale, packed)
        return packed

    def apply(self, b: Builder, x: Buffer, packed: Buffer, y: Buffer, epilogue: Any) -> None:
        g = self.geometry
        is_3x3 = _has_centres_inside(g.y) and _has_centres_inside(g.x) and g.channels >= WIDTH
        function = _convolve_3x3 if is_3x3 and epilogue[1] is None else _convolve
        b.launch(function, _tasks(g, g.batch * g.y.positions), x, g, packed, y, epilogue)


@inline
def _go_back(dy: F32, g: Geometry, first: int, last: int, x: F32, w: F32, is_for_x: bool) -> None:
    """Add the terms of some output pixels to the gradient of x, at `x`; or of w, at `w`."""
    channels = g.channels
    for position in range(first, last):
        line, column = divmod(position, g.x.positions)
        image, row = divmod(line, g.y.positions)
        (top, bottom), (left, right) = taps_inside(g.y, row), taps_inside(g.x, column)
        gradient = dy + position * channels
        for i in range(top, bottom):
            for j in range(left, right):
                y_at = origin(g.y, row) + i * g.y.dilation
                pixel = x + offset_of(g, image, y_at, origin(g.x, column) + j * g.x.dilation)
                tap = w + (i * g.x.kernel + j) * channels
                source, target = (tap, pixel) if is_for_x else (pixel, tap)
                for c in range(0, channels, WIDTH):
                    n = channels - c
                    term = load_some(source + c, n) * load_some(gradient + c, n)
                    store_some(target + c, load_some(target + c, n) + term, n)


@kernel
def _input_gradient(task: Task, dy: F32, g: Geometry, dx: F32, w: F32, shift: F32) -> None:
    pixels = g.y.positions * g.x.positions
    start, end = share(task, g.batch, 1)
    for image in range(start, end):
        start_image(dx + offset_of(g, image, 0, 0), g.y.size * g.x.size, g.channels, shift)
        _go_back(dy, g, image * pixels, (image + 1) * pixels, dx, w, True)


@kernel
def _weight_gradients(task: Task, dy: F32, g: Geometry, x: F32, partial: F32) -> None:
    """One gradient of w for each `LONG_SUM` output pixels."""
    taps = g.y.kernel * g.x.kernel
    start, end = share(task, output_pixels(g), LONG_SUM)
    for first in range(start, end, LONG_SUM):
        dw = partial + first // LONG_SUM * taps * g.channels
        start_image(dw, taps, g.channels, nothing())
        _go_back(dy, g, first, min(first + LONG_SUM, end), x, dw, False)


class Backward(Forward):
    """dx from dy. Its epilogue can only shift."""

    def apply(self, b: Builder, dy: Buffer, packed: Buffer, dx: Buffer, epilogue: Any) -> None:
        g = self.geometry
        b.launch(_input_gradient, _tasks(g, g.batch), dy, g, dx, packed, epilogue[0])


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    g, size = geometry_of(conv.batch, conv.groups, conv.window), conv.window.cells * conv.groups
    parts = ceil_div(output_pixels(g), LONG_SUM)
    partial, by_taps = b.scratch(parts * size), b.scratch(size)
    b.launch(_weight_gradients, _tasks(g, parts), dy, g, x, partial)
    add_up_rows(b, partial, parts, size, size, by_taps)
    b.transpose(by_taps, dw, 1, conv.window.cells, conv.groups)
