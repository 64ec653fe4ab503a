"""Maximum and average pooling, and resizing."""

from typing import Any

import numpy as np

from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, Shape
from blobgraph.ops.cuda.common import has_flat_images, in_two_dimensions, on_gpu
from blobgraph.ops.cuda.indices import divisor, image_layout
from blobgraph.ops.cuda.math.sums import sum_channels
from blobgraph.ops.nn import resampling
from blobgraph.ops.nn.pooling import (
    AveragePool,
    AveragePoolGradient,
    MaxPool,
    MaxPoolGradient,
    Pooling,
)
from blobgraph.ops.nn.resampling import UpsampleNearestGradient
from blobgraph.ops.nn.windows import Ordered, Window
from blobgraph.ops.shape.padding import PadImage, PadImageGradient

_SOURCE = Source(__file__, "divisor.cuh", "pooling.cu")


def _launch(b: Builder, name: str, count: int, size: Shape, depth: int, *arguments: Any) -> None:
    """A thread for each of the `count` elements of an output whose images have this size."""
    extent = tuple(map(divisor, (*size, depth)))
    b.launch(_SOURCE[name], Grid.over(count), arguments, extent, count)


def _struct(window: Window) -> tuple[Any, ...]:
    return window.image, window.kernel, window.pads, window.positions, *map(divisor, window.strides)


def _arrangement(b: Builder, op: Ordered, *images: Value) -> tuple[Layout, int]:
    """The layout, and the size of the innermost axis in [planes, height, width, depth]."""
    layout = image_layout(b, op, *images)
    is_planar = op.order == "NCHW" and layout is Layout.PLAIN
    return layout, 1 if is_planar else op.split_shape(images[0].spec)[1]


def _window(node: Node[Pooling]) -> Window:
    return in_two_dimensions(node.op.window(node.inputs[0].spec))


def _divisor(op: AveragePool | AveragePoolGradient, window: Window) -> int:
    return window.cells if op.count_include_pad else 0


@on_gpu(MaxPool, when=has_flat_images)
def max_pool(b: Builder, node: Node[MaxPool]) -> None:
    (x,), (y,), window = node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, node.op, x)
    tensors = b.read(x, layout), b.write(y, layout)
    _launch(b, "max_pool", y.size, window.positions, depth, _struct(window), tensors)


@on_gpu(MaxPoolGradient, when=has_flat_images)
def max_pool_gradient(b: Builder, node: Node[MaxPoolGradient]) -> None:
    (x, y, dy), (dx,), window = node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, node.op, x, y, dy)
    winners, pooling = b.scratch(y.size, INT32), _struct(window)
    tensors = b.read(x, layout), b.read(y, layout), winners
    _launch(b, "find_maxima", y.size, window.positions, depth, pooling, tensors)
    tensors = winners, b.read(dy, layout), b.write(dx, layout)
    _launch(b, "max_pool_gradient", x.size, window.image, depth, pooling, tensors)


@on_gpu(AveragePool, when=has_flat_images)
def average_pool(b: Builder, node: Node[AveragePool]) -> None:
    op, (x,), (y,), window = node.op, node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, op, x)
    tensors = b.read(x, layout), b.write(y, layout)
    if window.kernel == window.image and window.positions == (1, 1) and not any(window.pads):
        cells = window.cells
        sum_channels(b, *tensors, cells, depth, 1, 1 / cells, batches=y.size // depth)
    else:
        arguments = _struct(window), _divisor(op, window), tensors
        _launch(b, "average_pool", y.size, window.positions, depth, arguments)


@on_gpu(AveragePoolGradient, when=has_flat_images)
def average_pool_gradient(b: Builder, node: Node[AveragePoolGradient]) -> None:
    (x, _, dy), (dx,), window = node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, node.op, x, dy)
    tensors = b.read(dy, layout), b.write(dx, layout)
    arguments = _struct(window), _divisor(node.op, window), tensors
    _launch(b, "average_pool_gradient", x.size, window.image, depth, arguments)


@on_gpu(UpsampleNearestGradient)
def upsample_gradient(b: Builder, node: Node[UpsampleNearestGradient]) -> None:
    (_, dy), (dx,), block = node.inputs, node.outputs, (node.op.scale,) * 2
    layout = b.layout_among(dy) if dy.spec.ndim == 4 else Layout.PLAIN
    window = Window(dy.shape[-2:], block, block, (1, 1), (0, 0), dx.shape[-2:])
    depth = 1 if layout is Layout.PLAIN else dx.shape[1]
    tensors = b.read(dy, layout), b.write(dx, layout)
    _launch(b, "average_pool", dx.size, window.positions, depth, _struct(window), 1, tensors)


def _tables(
    b: Builder, blend: resampling.Blend, size: int, is_reversed: bool
) -> tuple[Buffer, ...]:
    """The terms of each of the `size` lines of the result, or of the gradient."""
    lines = np.concatenate([np.arange(len(sources)) for sources, _ in blend])
    sources = np.concatenate([sources for sources, _ in blend])
    weights = np.concatenate([np.ones(len(at)) if w is None else w for at, w in blend])
    if is_reversed:
        lines, sources = sources, lines
    order = np.argsort(lines, kind="stable")
    starts = np.searchsorted(lines[order], np.arange(size + 1))
    tables = starts.astype(INT32), sources[order].astype(INT32), weights[order].astype(FLOAT32)
    return tuple(map(b.table, tables))


def _blend(
    b: Builder, node: Node[resampling.Planar], blends: list[resampling.Blend], is_reversed: bool
) -> None:
    op, x, (y,) = node.op, node.inputs[0], node.outputs
    (layout, depth), size = _arrangement(b, op, x), op.image_size(y.spec)
    tables = tuple(_tables(b, blend, count, is_reversed) for blend, count in zip(blends, size))
    tensors = b.read(x, layout), b.write(y, layout)
    _launch(b, "blend", y.size, size, depth, tables, op.image_size(x.spec), tensors)


@on_gpu(resampling.ResizeNearest, resampling.UpsampleBilinear)
def resize(b: Builder, node: Node[Any]) -> None:
    _blend(b, node, node.op.blends(node.inputs[0].spec, None), is_reversed=False)


def _has_fixed_scales(node: Node[Any]) -> bool:
    dy, x, *scales = node.inputs
    return all_float32(node) and not scales and node.op.result(x.spec, None).shape == dy.shape


@on_gpu(
    resampling.ResizeNearestGradient, resampling.UpsampleBilinearGradient, when=_has_fixed_scales
)
def resize_gradient(b: Builder, node: Node[Any]) -> None:
    _blend(b, node, node.op.blends(node.inputs[1].spec, None), is_reversed=True)


@on_gpu(
    PadImage, PadImageGradient, when=lambda node: all_float32(node) and node.op.mode != "constant"
)
def pad_with_image(b: Builder, node: Node[PadImage | PadImageGradient]) -> None:
    op, is_reversed = node.op, isinstance(node.op, PadImageGradient)
    size = op.image_size((node.outputs if is_reversed else node.inputs)[0].spec)
    sources = (op.sources(count, *margin) for count, margin in zip(size, op.margins()))
    _blend(b, node, [[(lines, None)] for lines in sources], is_reversed)
