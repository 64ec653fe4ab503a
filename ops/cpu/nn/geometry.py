"""A two-dimensional window over channels-last images, as kernels take it."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.tasks import ceil_div
from blobgraph.backends.interface import Layout
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.ops.nn.windows import Ordered, Window


class Axis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    pad: int
    positions: int


class Geometry(NamedTuple):
    batch: int
    channels: int
    y: Axis
    x: Axis


_SINGLE = Axis(1, 1, 1, 1, 0, 1)


def geometry_of(batch: int, channels: int, window: Window) -> Geometry:
    """A line counts as an image of one row."""
    axes = [_SINGLE, _SINGLE, *(Axis(*axis) for axis in zip(*window))]
    return Geometry(batch, channels, *axes[-2:])


def is_planar(node: Node[Any]) -> bool:
    return all_float32(node) and node.inputs[0].spec.ndim <= 4


def pixel_layout(op: Ordered) -> Layout:
    """The layout in which this operator's tensors have their channels last."""
    return Layout.CHANNELS_LAST if op.order == "NCHW" else Layout.PLAIN


@inline
def output_pixels(g: Geometry) -> int:
    return g.batch * g.y.positions * g.x.positions


@inline
def origin(axis: Axis, position: int) -> int:
    """Where the window's first tap lies, which may be in the padding."""
    return position * axis.stride - axis.pad


@inline
def taps_inside(axis: Axis, position: int) -> tuple[int, int]:
    """The range of taps that meet the image."""
    start = origin(axis, position)
    if start >= 0 and start + (axis.kernel - 1) * axis.dilation < axis.size:
        return 0, axis.kernel
    first = min(max(ceil_div(-start, axis.dilation), 0), axis.kernel)
    return first, max(min(ceil_div(axis.size - start, axis.dilation), axis.kernel), first)


@inline
def offset_of(g: Geometry, image: int, row: int, column: int) -> int:
    return ((image * g.y.size + row) * g.x.size + column) * g.channels
