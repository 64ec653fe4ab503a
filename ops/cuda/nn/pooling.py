"""Maximum and average pooling, and resizing."""

from typing import Any

from blobgraph.backends.cuda.source import Grid, Source, divisor
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import INT32, Shape
from blobgraph.ops.blends import BLENDING, blend_tables, is_blend
from blobgraph.ops.cuda.common import has_at_most_volumes, in_dimensions, on_gpu
from blobgraph.ops.cuda.math.sums import sum_channels
from blobgraph.ops.nn.pooling import (
    AveragePool,
    AveragePoolGradient,
    MaxPool,
    MaxPoolGradient,
    Pooling,
)
from blobgraph.ops.nn.resampling import UpsampleNearestGradient
from blobgraph.ops.nn.windows import Ordered, Window

_SOURCE = Source(__file__, "divisor.cuh", "pooling.cu")


def _launch(b: Builder, name: str, count: int, size: Shape, depth: int, *arguments: Any) -> None:
    """A thread for each of the `count` elements of an output whose volumes have this size."""
    extent = tuple(map(divisor, (*size, depth)))
    b.launch(_SOURCE[name], Grid.over(count), arguments, extent, count)


def _struct(window: Window) -> tuple[Any, ...]:
    return window.image, window.kernel, window.pads, window.positions, *map(divisor, window.strides)


def _arrangement(b: Builder, op: Ordered, *images: Value) -> tuple[Layout, int]:
    """The layout, and the size of the innermost axis in [planes, *volume, depth]."""
    layout = b.layout_among(*images) if op.order == "NCHW" else Layout.PLAIN
    is_planar = op.order == "NCHW" and layout is Layout.PLAIN
    return layout, 1 if is_planar else op.split_shape(images[0].spec)[1]


def _window(node: Node[Pooling]) -> Window:
    return in_dimensions(3, node.op.window(node.inputs[0].spec))


def _divisor(op: AveragePool | AveragePoolGradient, window: Window) -> int:
    return window.cells if op.count_include_pad else 0


@on_gpu(MaxPool, when=has_at_most_volumes)
def max_pool(b: Builder, node: Node[MaxPool]) -> None:
    (x,), (y,), window = node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, node.op, x)
    tensors = b.read(x, layout), b.write(y, layout)
    _launch(b, "max_pool", y.size, window.positions, depth, _struct(window), tensors)


@on_gpu(MaxPoolGradient, when=has_at_most_volumes)
def max_pool_gradient(b: Builder, node: Node[MaxPoolGradient]) -> None:
    (x, y, dy), (dx,), window = node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, node.op, x, y, dy)
    winners, pooling = b.scratch(y.size, INT32), _struct(window)
    tensors = b.read(x, layout), b.read(y, layout), winners
    _launch(b, "find_maxima", y.size, window.positions, depth, pooling, tensors)
    tensors = winners, b.read(dy, layout), b.write(dx, layout)
    _launch(b, "max_pool_gradient", x.size, window.image, depth, pooling, tensors)


@on_gpu(AveragePool, when=has_at_most_volumes)
def average_pool(b: Builder, node: Node[AveragePool]) -> None:
    op, (x,), (y,), window = node.op, node.inputs, node.outputs, _window(node)
    layout, depth = _arrangement(b, op, x)
    tensors = b.read(x, layout), b.write(y, layout)
    if window.kernel == window.image and window.positions == (1, 1, 1) and not any(window.pads):
        cells = window.cells
        sum_channels(b, *tensors, cells, depth, 1, 1 / cells, batches=y.size // depth)
    else:
        arguments = _struct(window), _divisor(op, window), tensors
        _launch(b, "average_pool", y.size, window.positions, depth, arguments)


@on_gpu(AveragePoolGradient, when=has_at_most_volumes)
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
    window = in_dimensions(3, Window(dy.shape[-2:], block, block, (1, 1), (0, 0), dx.shape[-2:]))
    depth = 1 if layout is Layout.PLAIN else dx.shape[1]
    tensors = b.read(dy, layout), b.write(dx, layout)
    _launch(b, "average_pool", dx.size, window.positions, depth, _struct(window), 1, tensors)


@on_gpu(*BLENDING, when=is_blend)
def blend(b: Builder, node: Node[Any]) -> None:
    op, x, (y,) = node.op, node.inputs[0], node.outputs
    (layout, depth), tables = _arrangement(b, op, x), blend_tables(b, node)
    old, new = ((1, *op.image_size(image.spec)) for image in (x, y))
    _launch(b, "blend", y.size, new, depth, tables, old, b.read(x, layout), b.write(y, layout))
