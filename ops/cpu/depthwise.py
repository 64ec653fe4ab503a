"""Convolution in which each channel has one filter of its own. Vectors run along the channels."""

from typing import Any

from blobgraph.ops.convolution import Convolution
from blobgraph.ops.cpu.channels import add_up_rows, finished
from blobgraph.ops.cpu.geometry import (
    Geometry,
    geometry_of,
    offset_of,
    origin,
    output_pixels,
    taps_inside,
)
from blobgraph.ops.cpu.microkernel import Finish
from blobgraph.ops.cpu.patches import start_image
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cpu.compiler import Task, inline, kernel
from blobgraph.runtime.cpu.pointers import F32, is_given, nothing
from blobgraph.runtime.cpu.target import WIDTH
from blobgraph.runtime.cpu.tasks import share, task_count
from blobgraph.runtime.cpu.vectors import Vector, load, load_some, splat, store, store_some
from blobgraph.runtime.steps import Buffer

_BLOCK = 4 * WIDTH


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
def _shift_at(finish: Finish, c: int, count: int) -> Vector:
    return load_some(finish.shift + c, count) if is_given(finish.shift) else splat(0)


@inline
def _put(y: F32, at: int, value: Vector, finish: Finish) -> None:
    store(y + at, finished(value, finish, at, WIDTH))


@kernel
def _convolve(task: Task, x: F32, g: Geometry, w: F32, y: F32, finish: Finish) -> None:
    channels, blocked = g.channels, g.channels // _BLOCK * _BLOCK
    down, across = g.y.dilation * g.x.size * channels, g.x.dilation * channels
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        top, bottom = taps_inside(g.y, row)
        for column in range(g.x.positions):
            left, right = taps_inside(g.x, column)
            corner = x + offset_of(g, image, origin(g.y, row), origin(g.x, column))
            at = (line * g.x.positions + column) * channels
            for c in range(0, blocked, _BLOCK):  # four sums at once hide each other's latency
                s0, s1 = _shift_at(finish, c, WIDTH), _shift_at(finish, c + WIDTH, WIDTH)
                s2 = _shift_at(finish, c + 2 * WIDTH, WIDTH)
                s3 = _shift_at(finish, c + 3 * WIDTH, WIDTH)
                for i in range(top, bottom):
                    for j in range(left, right):
                        p = corner + (i * down + j * across + c)
                        q = w + ((i * g.x.kernel + j) * channels + c)
                        s0 += load(p) * load(q)
                        s1 += load(p + WIDTH) * load(q + WIDTH)
                        s2 += load(p + 2 * WIDTH) * load(q + 2 * WIDTH)
                        s3 += load(p + 3 * WIDTH) * load(q + 3 * WIDTH)
                _put(y, at + c, s0, finish)
                _put(y, at + c + WIDTH, s1, finish)
                _put(y, at + c + 2 * WIDTH, s2, finish)
                _put(y, at + c + 3 * WIDTH, s3, finish)
            for c in range(blocked, channels, WIDTH):
                n, total = channels - c, _shift_at(finish, c, channels - c)
                for i in range(top, bottom):
                    for j in range(left, right):
                        weights = load_some(w + ((i * g.x.kernel + j) * channels + c), n)
                        total += load_some(corner + (i * down + j * across + c), n) * weights
                store_some(y + (at + c), finished(total, finish, at + c, n), n)


class Forward:
    name = "depthwise"

    def __init__(self, conv: Convolution) -> None:
        self.geometry = geometry_of(conv.batch, conv.groups, conv.window)
        self.taps = conv.window.cells

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        packed = b.scratch(self.taps * self.geometry.channels)
        b.launch(_by_taps, 1, w, self.geometry.channels, self.taps, scale, packed)
        return packed

    def apply(self, b: Builder, x: Buffer, packed: Buffer, y: Buffer, finish: Any) -> None:
        g = self.geometry
        b.launch(_convolve, _tasks(g, g.batch * g.y.positions), x, g, packed, y, finish)


@kernel
def _go_back(task: Task, dy: F32, g: Geometry, x: F32, w: F32, is_for_x: int, shift: F32) -> None:
    """Write the gradient of x over x; or else each image's gradient of w over w[image]."""
    channels, taps = g.channels, g.y.kernel * g.x.kernel
    start, end = share(task, g.batch, 1)
    for image in range(start, end):
        weights = w if is_for_x else w + image * taps * channels
        if is_for_x:
            start_image(x + offset_of(g, image, 0, 0), g.y.size * g.x.size, channels, shift)
        else:
            start_image(weights, taps, channels, nothing())
        for row in range(g.y.positions):
            top, bottom = taps_inside(g.y, row)
            for column in range(g.x.positions):
                left, right = taps_inside(g.x, column)
                gradient = dy + ((image * g.y.positions + row) * g.x.positions + column) * channels
                for i in range(top, bottom):
                    for j in range(left, right):
                        y_at = origin(g.y, row) + i * g.y.dilation
                        pixel = x + offset_of(
                            g, image, y_at, origin(g.x, column) + j * g.x.dilation
                        )
                        tap = weights + (i * g.x.kernel + j) * channels
                        source, target = (tap, pixel) if is_for_x else (pixel, tap)
                        for c in range(0, channels, WIDTH):
                            n = channels - c
                            term = load_some(source + c, n) * load_some(gradient + c, n)
                            store_some(target + c, load_some(target + c, n) + term, n)


class Backward(Forward):
    """Of a finish, it takes only the shift."""

    def apply(self, b: Builder, dy: Buffer, packed: Buffer, dx: Buffer, finish: Any) -> None:
        g = self.geometry
        b.launch(_go_back, _tasks(g, g.batch), dy, g, dx, packed, True, finish[0])


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    g, size = geometry_of(conv.batch, conv.groups, conv.window), conv.window.cells * conv.groups
    per_image, by_taps = b.scratch(g.batch * size), b.scratch(size)
    b.launch(_go_back, _tasks(g, g.batch), dy, g, x, per_image, False, None)
    add_up_rows(b, per_image, g.batch, size, size, by_taps)
    b.transpose(by_taps, dw, 1, conv.window.cells, conv.groups)
