"""Operators whose result is a strided view of their input, perhaps within padding."""

from collections.abc import Sequence
from typing import Any

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import Shape
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.indices import MAX_AXES, as_stored, strides_of
from blobgraph.ops.cuda.shape.moving import Line, rearrange
from blobgraph.ops.detection import feature_maps
from blobgraph.ops.nn import resampling
from blobgraph.ops.shape import padding, permuting
from blobgraph.ops.shape.repeating import Tile
from blobgraph.ops.shape.slicing import Slice, SliceGradient


def _is_movable(node: Node[Any]) -> bool:
    return all(value.spec.ndim < MAX_AXES for value in node.outputs)


def _place(b: Builder, x: Value, y: Value, corner: Sequence[int], fill: float = 0) -> None:
    """Write y as the window of x that starts at `corner`, and may reach beyond it."""
    layout = b.layout_among(x)
    strides, lines, start = strides_of(x.shape, layout), [], 0
    for old, new, at, stride in zip(x.shape, y.shape, corner, strides):
        first, end = (min(max(edge - at, 0), new) for edge in (0, old))
        lines.append(Line(new, stride, first, end))
        start += min(max(at, 0), old - 1) * stride
    rearrange(b, b.read(x, layout) + start, b.write(y, layout), as_stored(lines, layout), fill)


def _corner(op: Slice | SliceGradient, x: Value, bounds: Sequence[Value]) -> Shape | None:
    block = op.block(x.spec, *(bound.spec for bound in bounds))
    return None if block is None else tuple(span.start for span in block)


@on_gpu(Slice, when=_is_movable)
def cut(b: Builder, node: Node[Slice]) -> None:
    x, *bounds = node.inputs
    _place(b, x, node.outputs[0], _corner(node.op, x, bounds) or ())


def _fills_known_block(node: Node[SliceGradient]) -> bool:
    x, *bounds, dy = node.inputs
    block = node.op.block(x.spec, *(bound.spec for bound in bounds))
    shape = None if block is None else tuple(span.stop - span.start for span in block)
    return _is_movable(node) and shape == dy.shape


@on_gpu(SliceGradient, when=_fills_known_block)
def cut_gradient(b: Builder, node: Node[SliceGradient]) -> None:
    x, *bounds, dy = node.inputs
    _place(b, dy, node.outputs[0], [-start for start in _corner(node.op, x, bounds) or ()])


@on_gpu(feature_maps.SpatialNarrowAs, feature_maps.SpatialNarrowAsGradient, when=_is_movable)
def narrow(b: Builder, node: Node[Any]) -> None:
    is_forward = isinstance(node.op, feature_maps.SpatialNarrowAs)
    _place(b, node.inputs[0 if is_forward else -1], node.outputs[0], (0, 0, 0, 0))


@on_gpu(padding.PadImage, padding.PadImageGradient, when=lambda node: node.op.mode == "constant")
def pad(b: Builder, node: Node[padding.PadImage | padding.PadImageGradient]) -> None:
    op, is_forward, corner = node.op, isinstance(node.op, padding.PadImage), [0] * 4
    for axis, (before, _) in zip(op.image_axes(), op.margins()):
        corner[axis] = -before if is_forward else before
    _place(b, node.inputs[0], node.outputs[0], corner, op.value if is_forward else 0)


@on_gpu(permuting.Transpose, permuting.NCHW2NHWC, permuting.NHWC2NCHW, when=_is_movable)
def permute(b: Builder, node: Node[permuting.Transpose]) -> None:
    (x,), (y,), layout = node.inputs, node.outputs, b.layout_among(*node.inputs)
    strides = strides_of(x.shape, layout)
    lines = [Line.whole(x.shape[axis], strides[axis]) for axis in node.op.permutation(x.spec)]
    rearrange(b, b.read(x, layout), b.write(y), lines)


@on_gpu(resampling.UpsampleNearest)
def upsample(b: Builder, node: Node[resampling.UpsampleNearest]) -> None:
    (x,), (y,), layout = node.inputs, node.outputs, b.layout_among(*node.inputs)
    axes = [[line] for line in map(Line.whole, x.shape, strides_of(x.shape, layout))]
    for axis in axes[-2:]:
        axis.append(Line.whole(node.op.scale, 0))
    lines = [line for axis in as_stored(axes, layout) for line in axis]
    rearrange(b, b.read(x, layout), b.write(y, layout), lines)


@on_gpu(Tile, when=_is_movable)
def tile(b: Builder, node: Node[Tile]) -> None:
    (x, *_), (y,) = node.inputs, node.outputs
    lines: list[Line] = []
    for old, new, stride in zip(x.shape, y.shape, strides_of(x.shape)):
        lines += Line.whole(new // old, 0), Line.whole(old, stride)
    rearrange(b, b.read(x), b.write(y), lines)
