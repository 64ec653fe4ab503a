"""Resizing, padding and rearranging images."""

from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import FLOAT32, INT64, Shaped, Spec
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.rules.layouts import (
    channel_axis,
    channels_first,
    image_axes,
    in_order,
    sizes_channels_first,
)
from blobgraph.io.onnx.terms import END, Operand, Size, Term, count_to, integers

_NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}


def _resized(op: Any, _: int, x: Shaped, scales: Shaped) -> list[Spec]:
    require(isinstance(scales, np.ndarray), "its scales must be constant")
    return [op.result(x, scales)]


@converts("ResizeNearest UpsampleBilinear", guess=_resized)
def resize(op: Any, x: Operand, scales: Operand | None = None) -> Term:
    given = None if scales is None else scales.known("its scales")
    image, factors = channels_first(op, x), op.factors(given)
    batch, channels, *old = sizes_channels_first(op, x)
    new = list(map(_scaled, old, factors))
    if op.definition.type == "UpsampleBilinear":
        corners = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
        return in_order(op, image.op("Resize", None, None, [batch, channels, *new], **corners), 4)
    if (factors % 1 == 0).all():
        return in_order(
            op, image.op("Resize", None, np.array([1, 1, *factors], FLOAT32), **_NEAREST), 4
        )
    y: Term = x  # runtimes round other scales in ways of their own
    for axis, before, after, factor in zip(op.image_axes(), old, new, factors):
        sources = (count_to(after).cast(FLOAT32) / factor).cast(INT64)
        y = y.op("Gather", sources.op("Min", [before - 1]), axis=axis)
    return y


def _scaled(size: Size, factor: np.float32) -> Size:
    if isinstance(size, int):
        return int(np.float32(size) * factor)
    return (size.cast(FLOAT32) * factor).cast(INT64)


@converts("UpsampleNearest")
def upsample(op: Any, x: Operand) -> Term:
    return x.op("Resize", None, np.array([1] * (x.ndim - 2) + [op.scale] * 2, FLOAT32), **_NEAREST)


formula("SpatialNarrowAs", lambda op, x, like: x.op("Slice", [0, 0], like.sizes[-2:], [2, 3]))


def _framed(op: Any, x: Term, axes: list[int], sign: int = 1, fill: float = 0) -> Term:
    """x with constant padding along these axes. Negative padding crops."""
    before, after = ([sign * pad for pad in side] for side in zip(*op.margins()))
    padded = x.op("Pad", [max(pad, 0) for pad in before + after], fill, axes)
    if min(before + after) >= 0:
        return padded
    starts, ends = [max(-pad, 0) for pad in before], [pad if pad < 0 else END for pad in after]
    return padded.op("Slice", starts, ends, axes)


@converts("PadImage")
def pad(op: Any, x: Operand) -> Term:
    axes = image_axes(op, x)
    if op.mode == "constant":
        return _framed(op, x, axes, fill=op.value)
    y: Term = x
    for axis, (before, after) in zip(axes, op.margins()):
        last = integers([x.sizes[axis] - 1])
        places = count_to(x.sizes[axis] + (before + after)) - before
        if op.mode == "edge":
            sources = places.op("Max", 0).op("Min", last)
        else:
            sources = last - (places.op("Mod", (last * 2).op("Max", 1)) - last).op("Abs")
        y = y.op("Gather", sources, axis=axis)
    return y


@converts("SpaceToBatch")
def space_to_batch(op: Any, x: Operand) -> Term:
    block, (batch, channels, *image) = op.block_size, sizes_channels_first(op, x)
    height, width = ((size + sum(margin)) // block for size, margin in zip(image, op.margins()))
    padded = _framed(op, channels_first(op, x), [2, 3])
    dealt = padded.reshaped(batch, channels, height, block, width, block).transposed(
        3, 5, 0, 1, 2, 4
    )
    return in_order(op, dealt.reshaped(batch * block**2, channels, height, width), 4)


@converts("BatchToSpace")
def batch_to_space(op: Any, x: Operand) -> Term:
    block, (dealt, channels, height, width) = op.block_size, sizes_channels_first(op, x)
    batch = dealt // block**2
    tiles = channels_first(op, x).reshaped(block, block, batch, channels, height, width)
    whole = tiles.transposed(2, 3, 4, 0, 5, 1).reshaped(
        batch, channels, height * block, width * block
    )
    return in_order(op, _framed(op, whole, [2, 3], sign=-1), 4)


@converts("ChannelShuffle")
def shuffle(op: Any, x: Operand) -> Term:
    (channels,) = x.fixed(axis := channel_axis(op, x))
    return x.op("Gather", op.run(np.arange(channels, dtype=INT64)[None])[0], axis=axis)
