"""Pooling on channels-last images. Vectors run along the channels."""

import math
from typing import Any

from blobgraph.ops.cpu.geometry import (
    Geometry,
    geometry_of,
    is_planar,
    offset_of,
    origin,
    output_pixels,
    pixel_layout,
    taps_inside,
)
from blobgraph.ops.cpu.patches import start_image
from blobgraph.ops.pooling import AveragePool, AveragePoolGradient, MaxPool, MaxPoolGradient
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cpu.compiler import Task, inline, kernel
from blobgraph.runtime.cpu.pointers import F32, nothing
from blobgraph.runtime.cpu.target import WIDTH
from blobgraph.runtime.cpu.tasks import share, task_count
from blobgraph.runtime.cpu.vectors import equal, is_nan, load_some, splat, store_some, where
from blobgraph.runtime.kernels import tuned
from blobgraph.runtime.trace import Node

_MAXIMUM, _AVERAGE, _AVERAGE_WITH_PADDING = range(3)


@inline
def _window(g: Geometry, image: int, row: int, column: int) -> tuple[int, int, int]:
    """The offset, height and width of the part of a window that lies within the image."""
    (top, bottom), (left, right) = taps_inside(g.y, row), taps_inside(g.x, column)
    offset = offset_of(g, image, origin(g.y, row) + top, origin(g.x, column) + left)
    return offset, bottom - top, right - left


@inline
def _divisor(g: Geometry, mode: int, height: int, width: int) -> int:
    return g.y.kernel * g.x.kernel if mode == _AVERAGE_WITH_PADDING else height * width


@kernel
def _pool(task: Task, x: F32, g: Geometry, mode: int, y: F32) -> None:
    start, end = share(task, g.batch * g.y.positions, 1)
    for line in range(start, end):
        image, row = divmod(line, g.y.positions)
        for column in range(g.x.positions):
            corner, height, width = _window(g, image, row, column)
            target = y + (line * g.x.positions + column) * g.channels
            for c in range(0, g.channels, WIDTH):
                n, result = g.channels - c, splat(-math.inf if mode == _MAXIMUM else 0.0)
                for i in range(height):
                    for j in range(width):
                        values = load_some(x + (corner + offset_of(g, 0, i, j) + c), n)
                        if mode == _MAXIMUM:
                            result = where((values > result) | is_nan(values), values, result)
                        else:
                            result += values
                if mode != _MAXIMUM:
                    result = result / _divisor(g, mode, height, width)
                store_some(target + c, result, n)


@kernel
def _unpool(task: Task, x: F32, y: F32, dy: F32, g: Geometry, mode: int, dx: F32) -> None:
    start, end = share(task, g.batch, 1)
    for image in range(start, end):
        start_image(dx + offset_of(g, image, 0, 0), g.y.size * g.x.size, g.channels, nothing())
        for row in range(g.y.positions):
            for column in range(g.x.positions):
                corner, height, width = _window(g, image, row, column)
                output = ((image * g.y.positions + row) * g.x.positions + column) * g.channels
                for c in range(0, g.channels, WIDTH):
                    n = g.channels - c
                    unclaimed = top = load_some(dy + (output + c), n)
                    if mode == _MAXIMUM:
                        top = load_some(y + (output + c), n)
                    else:
                        unclaimed = unclaimed / _divisor(g, mode, height, width)
                    for i in range(height):
                        for j in range(width):
                            at, part = corner + offset_of(g, 0, i, j) + c, unclaimed
                            if mode == _MAXIMUM:
                                values = load_some(x + at, n)
                                claims = equal(values, top) | is_nan(values)
                                part = where(claims, unclaimed, splat(0))
                                unclaimed = where(claims, splat(0), unclaimed)
                            store_some(dx + at, load_some(dx + at, n) + part, n)


def _describe(node: Node[Any]) -> tuple[Geometry, int, float]:
    op, x = node.op, node.inputs[0].spec
    batch, channels, _ = op.split_shape(x)
    g = geometry_of(batch, channels, op.window(x))
    is_maximum = isinstance(op, MaxPool | MaxPoolGradient)
    mode = _MAXIMUM if is_maximum else _AVERAGE_WITH_PADDING if op.count_include_pad else _AVERAGE
    return g, mode, 2 * output_pixels(g) * g.y.kernel * g.x.kernel * (g.channels / WIDTH + 1)


@tuned("cpu", MaxPool, AveragePool, when=is_planar)
def pool(b: Builder, node: Node[MaxPool | AveragePool]) -> None:
    (g, mode, cycles), layout = _describe(node), pixel_layout(node.op)
    x, y = b.read(node.inputs[0], layout), b.write(node.outputs[0], layout)
    b.launch(_pool, task_count(cycles, g.batch * g.y.positions), x, g, mode, y)


@tuned("cpu", MaxPoolGradient, AveragePoolGradient, when=is_planar)
def pool_gradient(b: Builder, node: Node[MaxPoolGradient | AveragePoolGradient]) -> None:
    (g, mode, cycles), layout = _describe(node), pixel_layout(node.op)
    forward = [b.read(value, layout) if mode == _MAXIMUM else None for value in node.inputs[:2]]
    dy, dx = b.read(node.inputs[2], layout), b.write(node.outputs[0], layout)
    b.launch(_unpool, task_count(cycles, g.batch), *forward, dy, g, mode, dx)
