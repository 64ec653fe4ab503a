"""A window over channels-last volumes, as kernels take it.

A volume is a stack of images, its slices, and the slices of all samples are numbered through.
"""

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
    z: Axis
    y: Axis
    x: Axis


_SINGLE = Axis(1, 1, 1, 1, 0, 1)


def axes_of(window: Window) -> list[Axis]:
    """z, y and x. An image counts as a volume of one slice, and a line as an image of one row."""
    return [_SINGLE, _SINGLE, *(Axis(*axis) for axis in zip(*window))][-3:]


def geometry_of(batch: int, channels: int, window: Window) -> Geometry:
    return Geometry(batch, channels, *axes_of(window))


def fits_geometry(node: Node[Any]) -> bool:
    """Whether it works on float32 lines, images or volumes."""
    return all_float32(node) and node.inputs[0].spec.ndim <= 5


def pixel_layout(op: Ordered) -> Layout:
    """The layout in which this operator's tensors have their channels last."""
    return Layout.CHANNELS_LAST if op.order == "NCHW" else Layout.PLAIN


@inline
def output_lines(g: Geometry) -> int:
    return g.batch * g.z.positions * g.y.positions


@inline
def output_pixels(g: Geometry) -> int:
    return output_lines(g) * g.x.positions


@inline
def split_line(g: Geometry, line: int) -> tuple[int, int, int]:
    """The sample of a line of the output, and its positions along z and y."""
    image, row = divmod(line, g.y.positions)
    sample, level = divmod(image, g.z.positions)
    return sample, level, row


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
def positions_inside(axis: Axis, tap: int) -> tuple[int, int]:
    """The range of positions at which this tap meets the image."""
    before = axis.pad - tap * axis.dilation
    first = min(max(ceil_div(before, axis.stride), 0), axis.positions)
    return first, max(min(ceil_div(axis.size + before, axis.stride), axis.positions), first)


@inline
def positions_reaching(axis: Axis, start: int, end: int) -> tuple[int, int]:
    """The range of positions whose windows span some of the pixels from `start` to `end`."""
    first = ceil_div(start + axis.pad - (axis.kernel - 1) * axis.dilation, axis.stride)
    return max(first, 0), min(ceil_div(end + axis.pad, axis.stride), axis.positions)


@inline
def offset_of(g: Geometry, image: int, row: int, column: int) -> int:
    return ((image * g.y.size + row) * g.x.size + column) * g.channels
