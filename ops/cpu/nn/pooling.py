"""Pooling on channels-last images. Vectors run along the channels."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, nothing
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    empty_sum,
    equal,
    is_nan,
    load_some,
    rounded,
    splat,
    store_some,
    where,
)
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.nn.geometry import (
    Axis,
    Geometry,
    geometry_of,
    is_planar,
    offset_of,
    origin,
    output_pixels,
    pixel_layout,
    taps_inside,
)
from blobgraph.ops.cpu.nn.im2col import start_image
from blobgraph.ops.nn.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient

_FEW_TERMS = 64  # which float32 adds up well enough


class Place(NamedTuple):
    """The part of a window that lies within the image, and the pixel that it is pooled to."""

    corner: int
    height: int
    width: int
    output: int


@inline
def _place(g: Geometry, image: int, row: int, column: int) -> Place:
    (top, bottom), (left, right) = taps_inside(g.y, row), taps_inside(g.x, column)
    corner = offset_of(g, image, origin(g.y, row) + top, origin(g.x, column) + left)
    output = ((image * g.y.positions + row) * g.x.positions + column) * g.channels
    return Place(corner, bottom - top, right - left, output)


@inline
def _is_two_by_two(place: Place) -> bool:
    """Kernels branch on this only so that the compiler unrolls the commonest window."""
    return place.height == 2 and place.width == 2


@inline
def _take_maximum(x: F32, g: Geometry, place: Place, y: F32) -> None:
    for c in range(0, g.channels, WIDTH):
        n, top = g.channels - c, splat(-math.inf)
        for i in range(place.height):
            for j in range(place.width):
                values = load_some(x + (place.corner + offset_of(g, 0, i, j) + c), n)
                top = where((values > top) | is_nan(values), values, top)
        store_some(y + (place.output + c), top, n)


@kernel
def _max_pool(task: Task, x: F32, g: Geometry, y: F32) -> None:
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        for column in range(g.x.positions):
            place = _place(g, image, row, column)
            if _is_two_by_two(place):
                _take_maximum(x, g, Place(place.corner, 2, 2, place.output), y)
            else:
                _take_maximum(x, g, place, y)


@inline
def _route_back(x: F32, y: F32, dy: F32, g: Geometry, place: Place, adds: bool, dx: F32) -> None:
    for c in range(0, g.channels, WIDTH):
        n = g.channels - c
        top, unclaimed = load_some(y + (place.output + c), n), load_some(dy + (place.output + c), n)
        for i in range(place.height):
            for j in range(place.width):
                at = place.corner + offset_of(g, 0, i, j) + c
                values = load_some(x + at, n)
                claims = equal(values, top) | is_nan(values)
                part, unclaimed = (
                    where(claims, unclaimed, splat(0)),
                    where(claims, splat(0), unclaimed),
                )
                store_some(dx + at, load_some(dx + at, n) + part if adds else part, n)


@inline
def _covers_once(axis: Axis) -> bool:
    return axis.kernel == axis.stride and axis.positions * axis.stride >= axis.size + axis.pad


@inline
def _tiles_the_image(g: Geometry) -> bool:
    return _covers_once(g.y) and _covers_once(g.x)


@kernel
def _max_unpool(task: Task, x: F32, y: F32, dy: F32, g: Geometry, dx: F32) -> None:
    adds = not _tiles_the_image(g)
    start, end = share(task, g.batch, 1)
    for image in range(start, end):
        if adds:
            start_image(dx + offset_of(g, image, 0, 0), g.y.size * g.x.size, g.channels, nothing())
        for row in range(g.y.positions):
            for column in range(g.x.positions):
                place = _place(g, image, row, column)
                if _is_two_by_two(place) and not adds:
                    _route_back(x, y, dy, g, Place(place.corner, 2, 2, place.output), False, dx)
                else:
                    _route_back(x, y, dy, g, place, adds, dx)


@inline
def _divisor(g: Geometry, place: Place, counts_padding: int) -> int:
    return g.y.kernel * g.x.kernel if counts_padding else place.height * place.width


@inline
def _window_sum(corner: F32, g: Geometry, place: Place, count: int) -> Vector:
    if place.height * place.width <= _FEW_TERMS:
        quick = splat(0)
        for i in range(place.height):
            for j in range(place.width):
                quick += load_some(corner + offset_of(g, 0, i, j), count)
        return quick
    exact = empty_sum()
    for i in range(place.height):
        for j in range(place.width):
            exact += load_some(corner + offset_of(g, 0, i, j), count)
    return rounded(exact)


@kernel
def _average_pool(task: Task, x: F32, g: Geometry, counts_padding: int, y: F32) -> None:
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        for column in range(g.x.positions):
            place = _place(g, image, row, column)
            for c in range(0, g.channels, WIDTH):
                n, total = (
                    g.channels - c,
                    _window_sum(x + (place.corner + c), g, place, g.channels - c),
                )
                store_some(y + (place.output + c), total / _divisor(g, place, counts_padding), n)


@kernel
def _average_unpool(task: Task, dy: F32, g: Geometry, counts_padding: int, dx: F32) -> None:
    start, end = share(task, g.batch, 1)
    for image in range(start, end):
        start_image(dx + offset_of(g, image, 0, 0), g.y.size * g.x.size, g.channels, nothing())
        for pixel in range(g.y.positions * g.x.positions):
            place = _place(g, image, pixel // g.x.positions, pixel % g.x.positions)
            for c in range(0, g.channels, WIDTH):
                n = g.channels - c
                part = load_some(dy + (place.output + c), n) / _divisor(g, place, counts_padding)
                for i in range(place.height):
                    for j in range(place.width):
                        at = dx + (place.corner + offset_of(g, 0, i, j) + c)
                        store_some(at, load_some(at, n) + part, n)


def _describe(node: Node[Any]) -> tuple[Geometry, Layout, float]:
    op, x = node.op, node.inputs[0].spec
    batch, channels, _ = op.split_shape(x)
    g = geometry_of(batch, channels, op.window(x))
    cycles = 2 * output_pixels(g) * g.y.kernel * g.x.kernel * (channels / WIDTH + 1)
    return g, pixel_layout(op), cycles


@tuned("cpu", MaxPool, AveragePool, when=is_planar)
def pool(b: Builder, node: Node[MaxPool | AveragePool]) -> None:
    g, layout, cycles = _describe(node)
    x, y = b.read(node.inputs[0], layout), b.write(node.outputs[0], layout)
    tasks = task_count(cycles, g.batch * g.y.positions)
    if isinstance(node.op, MaxPool):
        b.launch(_max_pool, tasks, x, g, y)
    else:
        b.launch(_average_pool, tasks, x, g, node.op.count_include_pad, y)


@tuned("cpu", MaxPoolGradient, AveragePoolGradient, when=is_planar)
def pool_gradient(b: Builder, node: Node[MaxPoolGradient | AveragePoolGradient]) -> None:
    g, layout, cycles = _describe(node)
    dy, tasks = b.read(node.inputs[2], layout), task_count(cycles, g.batch)
    if isinstance(node.op, MaxPoolGradient):
        x, y = (b.read(value, layout) for value in node.inputs[:2])
        dx = b.write(node.outputs[0], layout, over=x if _tiles_the_image(g) else None)
        b.launch(_max_unpool, tasks, x, y, dy, g, dx)
    else:
        b.launch(
            _average_unpool,
            tasks,
            dy,
            g,
            node.op.count_include_pad,
            b.write(node.outputs[0], layout),
        )
