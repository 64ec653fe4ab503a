"""Pooling on channels-last lines, images and volumes. Vectors run along the channels."""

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
    fits_geometry,
    geometry_of,
    offset_of,
    origin,
    output_lines,
    output_pixels,
    pixel_layout,
    split_line,
    taps_inside,
)
from blobgraph.ops.cpu.nn.im2col import start_image
from blobgraph.ops.nn.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from blobgraph.sizes import choose, sizing

_FEW_TERMS = 64  # which float32 adds up well enough


class Place(NamedTuple):
    """The part of a window that lies within the volume, and the pixel that it is pooled to."""

    corner: int
    depth: int
    height: int
    width: int
    output: int


@inline
def start_of_line(g: Geometry, line: int) -> Place:
    """What the places of a line of the output have in common."""
    sample, level, row = split_line(g, line)
    (front, back), (top, bottom) = taps_inside(g.z, level), taps_inside(g.y, row)
    image = sample * g.z.size + origin(g.z, level) + front
    corner = offset_of(g, image, origin(g.y, row) + top, 0)
    return Place(corner, back - front, bottom - top, 0, line * g.x.positions * g.channels)


@inline
def place_at(g: Geometry, start: Place, column: int) -> Place:
    left, right = taps_inside(g.x, column)
    corner = start.corner + (origin(g.x, column) + left) * g.channels
    output = start.output + column * g.channels
    return Place(corner, start.depth, start.height, right - left, output)


@inline
def _cells(place: Place) -> int:
    return place.depth * place.height * place.width


@inline
def _is_two_by_two(place: Place, depth: int) -> bool:
    """Kernels branch on this only so that the compiler unrolls the commonest windows."""
    return place.depth == depth and place.height == 2 and place.width == 2


@inline
def _two_by_two(place: Place, depth: int) -> Place:
    return Place(place.corner, depth, 2, 2, place.output)


@inline
def _take_maximum(x: F32, g: Geometry, place: Place, y: F32) -> None:
    for c in range(0, g.channels, WIDTH):
        n, top = g.channels - c, splat(-math.inf)
        has_nan = is_nan(top)
        for k in range(place.depth):
            for i in range(place.height):
                for j in range(place.width):
                    values = load_some(x + (place.corner + offset_of(g, k, i, j) + c), n)
                    top, has_nan = where(values > top, values, top), has_nan | is_nan(values)
        store_some(y + (place.output + c), where(has_nan, splat(math.nan), top), n)


@kernel
def _max_pool(task: Task, x: F32, g: Geometry, y: F32) -> None:
    start, end = share(task, output_lines(g), 1)
    for line in range(start, end):
        first = start_of_line(g, line)
        for column in range(g.x.positions):
            place = place_at(g, first, column)
            if _is_two_by_two(place, 1):
                _take_maximum(x, g, _two_by_two(place, 1), y)
            elif _is_two_by_two(place, 2):
                _take_maximum(x, g, _two_by_two(place, 2), y)
            elif place.depth == 1 and place.height == 3 and place.width == 3:
                _take_maximum(x, g, Place(place.corner, 1, 3, 3, place.output), y)
            else:
                _take_maximum(x, g, place, y)


@inline
def _route_back(x: F32, y: F32, dy: F32, g: Geometry, place: Place, adds: bool, dx: F32) -> None:
    for c in range(0, g.channels, WIDTH):
        n = g.channels - c
        top, unclaimed = load_some(y + (place.output + c), n), load_some(dy + (place.output + c), n)
        for k in range(place.depth):
            for i in range(place.height):
                for j in range(place.width):
                    at = place.corner + offset_of(g, k, i, j) + c
                    values = load_some(x + at, n)
                    claims = equal(values, top) | is_nan(values)
                    part = where(claims, unclaimed, splat(0))
                    unclaimed = where(claims, splat(0), unclaimed)
                    store_some(dx + at, load_some(dx + at, n) + part if adds else part, n)


@inline
def _covers_once(axis: Axis) -> bool:
    return axis.kernel == axis.stride and axis.positions * axis.stride >= axis.size + axis.pad


@inline
def _tiles_the_image(g: Geometry) -> bool:
    return _covers_once(g.z) and _covers_once(g.y) and _covers_once(g.x)


@inline
def _clear_new_sample(dx: F32, g: Geometry, line: int) -> None:
    """Zero a sample of dx, if this line of the output is its first."""
    sample, within = divmod(line, g.z.positions * g.y.positions)
    if within == 0:
        pixels = g.z.size * g.y.size * g.x.size
        start_image(dx + sample * pixels * g.channels, pixels, g.channels, nothing())


@kernel
def _max_unpool(task: Task, x: F32, y: F32, dy: F32, g: Geometry, dx: F32) -> None:
    """Where windows may overlap, a task takes whole samples."""
    adds = not _tiles_the_image(g)
    start, end = share(task, output_lines(g), g.z.positions * g.y.positions if adds else 1)
    for line in range(start, end):
        if adds:
            _clear_new_sample(dx, g, line)
        first = start_of_line(g, line)
        for column in range(g.x.positions):
            place = place_at(g, first, column)
            if _is_two_by_two(place, 1) and not adds:
                _route_back(x, y, dy, g, _two_by_two(place, 1), False, dx)
            elif _is_two_by_two(place, 2) and not adds:
                _route_back(x, y, dy, g, _two_by_two(place, 2), False, dx)
            else:
                _route_back(x, y, dy, g, place, adds, dx)


@inline
def _divisor(g: Geometry, place: Place, counts_padding: int) -> int:
    return g.z.kernel * g.y.kernel * g.x.kernel if counts_padding else _cells(place)


@inline
def _window_sum(corner: F32, g: Geometry, place: Place, count: int) -> Vector:
    if _cells(place) <= _FEW_TERMS:
        quick = splat(0)
        for k in range(place.depth):
            for i in range(place.height):
                for j in range(place.width):
                    quick += load_some(corner + offset_of(g, k, i, j), count)
        return quick
    exact = empty_sum()
    for k in range(place.depth):
        for i in range(place.height):
            for j in range(place.width):
                exact += load_some(corner + offset_of(g, k, i, j), count)
    return rounded(exact)


@kernel
def _average_pool(task: Task, x: F32, g: Geometry, counts_padding: int, y: F32) -> None:
    start, end = share(task, output_lines(g), 1)
    for line in range(start, end):
        first = start_of_line(g, line)
        for column in range(g.x.positions):
            place = place_at(g, first, column)
            for c in range(0, g.channels, WIDTH):
                n = g.channels - c
                total = _window_sum(x + (place.corner + c), g, place, n)
                store_some(y + (place.output + c), total / _divisor(g, place, counts_padding), n)


@kernel
def _average_unpool(task: Task, dy: F32, g: Geometry, counts_padding: int, dx: F32) -> None:
    start, end = share(task, output_lines(g), g.z.positions * g.y.positions)
    for line in range(start, end):
        _clear_new_sample(dx, g, line)
        first = start_of_line(g, line)
        for column in range(g.x.positions):
            place = place_at(g, first, column)
            for c in range(0, g.channels, WIDTH):
                n = g.channels - c
                part = load_some(dy + (place.output + c), n) / _divisor(g, place, counts_padding)
                for k in range(place.depth):
                    for i in range(place.height):
                        for j in range(place.width):
                            at = dx + (place.corner + offset_of(g, k, i, j) + c)
                            store_some(at, load_some(at, n) + part, n)


def describe(node: Node[Any]) -> tuple[Geometry, Layout, float]:
    op, x = node.op, node.inputs[0].spec
    batch, channels, _ = op.split_shape(x)
    window = op.window(x)
    g = geometry_of(batch, channels, window)
    cycles = 2 * output_pixels(g) * window.cells * (channels / WIDTH + 1)
    return g, pixel_layout(op), cycles


def _needs_windows(node: Node[Any]) -> bool:
    """A global average is a plain reduction, whose kernel is generated."""
    is_average = isinstance(node.op, AveragePool | AveragePoolGradient)
    return fits_geometry(node) and not (is_average and node.op.global_pooling)


@tuned("cpu", MaxPool, AveragePool, when=_needs_windows)
def pool(b: Builder, node: Node[MaxPool | AveragePool]) -> None:
    g, layout, cycles = describe(node)
    x, y = b.read(node.inputs[0], layout), b.write(node.outputs[0], layout)
    tasks = task_count(cycles, output_lines(g))
    if isinstance(node.op, MaxPool):
        b.launch(_max_pool, tasks, x, g, y)
    else:
        b.launch(_average_pool, tasks, x, g, node.op.count_include_pad, y)


@tuned("cpu", MaxPoolGradient, AveragePoolGradient, when=_needs_windows)
def pool_gradient(b: Builder, node: Node[MaxPoolGradient | AveragePoolGradient]) -> None:
    g, layout, cycles = describe(node)
    dy = b.read(node.inputs[2], layout)
    if isinstance(node.op, MaxPoolGradient):
        x, y = (b.read(value, layout) for value in node.inputs[:2])
        tiles = sizing(_tiles_the_image)(g)
        pieces = choose(tiles, output_lines(g), g.batch)
        dx = b.write(node.outputs[0], layout, over=x if tiles is True else None)
        b.launch(_max_unpool, task_count(cycles, pieces), x, y, dy, g, dx)
    else:
        dx, tasks = b.write(node.outputs[0], layout), task_count(cycles, g.batch)
        b.launch(_average_unpool, tasks, dy, g, node.op.count_include_pad, dx)
