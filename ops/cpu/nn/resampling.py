"""Resizing, padding with parts of the image, and their gradients, on channels-last maps."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import Vector, empty_sum, load_some, rounded, splat, store_some
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.blends import BLENDING, blend_tables, is_blend
from blobgraph.ops.cpu.epilogue import write_with_epilogue
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.nn.channels import apply_epilogue
from blobgraph.ops.cpu.nn.geometry import pixel_layout
from blobgraph.ops.nn.resampling import UpsampleNearest, UpsampleNearestGradient
from blobgraph.sizes import largest


class Small(NamedTuple):
    """The map before it is enlarged. Its rows are those of all images."""

    rows: int
    columns: int
    channels: int
    scale: int


@kernel
def _enlarge(task: Task, small: Small, x: F32, y: F32, epilogue: Epilogue) -> None:
    rows, columns, channels, scale = small
    start, end = share(task, rows * scale, 1)
    for row in range(start, end):
        for column in range(columns * scale):
            source = x + (row // scale * columns + column // scale) * channels
            pixel = (row * columns * scale + column) * channels
            for c in range(0, channels, WIDTH):
                at, n = pixel + c, channels - c
                store_some(y + at, apply_epilogue(load_some(source + c, n), epilogue, at, n), n)


@kernel
def _sum_blocks(task: Task, small: Small, dy: F32, dx: F32) -> None:
    rows, columns, channels, scale = small
    start, end = share(task, rows * columns, 1)
    for pixel in range(start, end):
        block = dy + (pixel // columns * columns * scale + pixel % columns) * scale * channels
        for c in range(0, channels, WIDTH):
            total, n = splat(0), channels - c
            for i in range(scale):
                for j in range(scale):
                    total += load_some(block + ((i * columns * scale + j) * channels + c), n)
            store_some(dx + (pixel * channels + c), total, n)


def _is_batch(node: Node[Any]) -> bool:
    return all_float32(node) and node.inputs[0].spec.ndim == 4


@tuned("cpu", UpsampleNearest, UpsampleNearestGradient, when=_is_batch)
def upsample(b: Builder, node: Node[UpsampleNearest | UpsampleNearestGradient]) -> None:
    (x, *dy), (result,), layout = node.inputs, node.outputs, Layout.CHANNELS_LAST
    images, channels, height, width = x.shape
    small = Small(images * height, width, channels, node.op.scale)
    tasks = task_count(x.size * small.scale**2 / 2, small.rows)
    if dy:
        b.launch(_sum_blocks, tasks, small, b.read(dy[0], layout), b.write(result, layout))
    else:
        b.launch(
            _enlarge, tasks, small, b.read(x, layout), write_with_epilogue(b, result, layout, None)
        )


class Blend(NamedTuple):
    """A `blends.Table`, which makes `new` lines out of `old` ones."""

    starts: I32
    sources: I32
    weights: F32
    old: int
    new: int


class Terms(NamedTuple):
    """The part of a table that makes one line. Its sources count in steps of `step` floats."""

    sources: I32
    weights: F32
    length: int
    step: int


@inline
def _terms(blend: Blend, line: int, step: int) -> Terms:
    first, last = blend.starts[line], blend.starts[line + 1]
    return Terms(blend.sources + first, blend.weights + first, last - first, step)


@inline
def _term(x: F32, rows: Terms, i: int, columns: Terms, j: int, count: int) -> Vector:
    pixel = x + (rows.sources[i] * rows.step + columns.sources[j] * columns.step)
    return load_some(pixel, count) * (rows.weights[i] * columns.weights[j])


@inline
def _blended(x: F32, rows: Terms, columns: Terms, count: int) -> Vector:
    if rows.length == 1 and columns.length == 1:  # the nearest pixel
        return _term(x, rows, 0, columns, 0, count)
    if rows.length == 2 and columns.length == 2:  # bilinear interpolation
        upper = _term(x, rows, 0, columns, 0, count) + _term(x, rows, 0, columns, 1, count)
        return upper + (_term(x, rows, 1, columns, 0, count) + _term(x, rows, 1, columns, 1, count))
    exact = empty_sum()  # a gradient may have any number of terms
    for i in range(rows.length):
        for j in range(columns.length):
            exact += _term(x, rows, i, columns, j, count)
    return rounded(exact)


@kernel
def _blend(
    task: Task, x: F32, batch: int, channels: int, down: Blend, across: Blend, y: F32
) -> None:
    start, end = share(task, batch * down.new, 1)
    for line in range(start, end):
        sample, row = divmod(line, down.new)
        rows = _terms(down, row, across.old * channels)
        image = x + sample * down.old * rows.step
        for column in range(across.new):
            columns = _terms(across, column, channels)
            pixel = y + (line * across.new + column) * channels
            for c in range(0, channels, WIDTH):
                n = channels - c
                store_some(pixel + c, _blended(image + c, rows, columns, n), n)


@tuned("cpu", *BLENDING, when=is_blend)
def blend(b: Builder, node: Node[Any]) -> None:
    x, (y,), layout = node.inputs[0], node.outputs, pixel_layout(node.op)
    batch, channels, size = node.op.split_shape(y.spec)
    blends = zip(blend_tables(b, node), node.op.image_size(x.spec), size)
    tasks = task_count(largest(x.size, y.size) / 2, batch * size[0])
    b.launch(_blend, tasks, b.read(x, layout), batch, channels, *blends, b.write(y, layout))
