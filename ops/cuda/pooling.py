"""Maximum and average pooling."""

from typing import Any

from blobgraph.ops.cuda.common import has_flat_images, in_two_dimensions, on_gpu
from blobgraph.ops.pooling import (
    AveragePool,
    AveragePoolGradient,
    MaxPool,
    MaxPoolGradient,
    Pooling,
)
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import Grid, Source
from blobgraph.runtime.trace import Node

_SOURCE = Source(__file__, "pooling.cu")


def _launch(b: Builder, name: str, node: Node[Pooling], *arguments: Any) -> None:
    """A thread for each element of the output."""
    x, (output,) = node.inputs[0].spec, node.outputs
    window = in_two_dimensions(node.op.window(x))
    depth = x.shape[-1] if node.op.order == "NHWC" else 1
    pooling = window.image, window.kernel, window.strides, window.pads, window.positions, depth
    grid = Grid.over(output.size)
    b.launch(_SOURCE[name], grid, pooling, arguments, b.write(output), output.size)


@on_gpu(MaxPool, when=has_flat_images)
def max_pool(b: Builder, node: Node[MaxPool]) -> None:
    _launch(b, "max_pool", node, b.read(node.inputs[0]))


@on_gpu(MaxPoolGradient, when=has_flat_images)
def max_pool_gradient(b: Builder, node: Node[MaxPoolGradient]) -> None:
    _launch(b, "max_pool_gradient", node, *map(b.read, node.inputs))


@on_gpu(AveragePool, when=has_flat_images)
def average_pool(b: Builder, node: Node[AveragePool]) -> None:
    _launch(b, "average_pool", node, node.op.count_include_pad, b.read(node.inputs[0]))


@on_gpu(AveragePoolGradient, when=has_flat_images)
def average_pool_gradient(b: Builder, node: Node[AveragePoolGradient]) -> None:
    _launch(b, "average_pool_gradient", node, node.op.count_include_pad, b.read(node.inputs[2]))
