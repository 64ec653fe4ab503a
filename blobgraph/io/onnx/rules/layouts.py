"""ONNX's operators want the channels first."""

from typing import Any

from blobgraph.io.onnx.terms import Operand, Size, Term


def channels_first(op: Any, x: Operand) -> Term:
    return x if op.order == "NCHW" else x.transposed(0, x.ndim - 1, *range(1, x.ndim - 1))


def in_order(op: Any, y: Term, rank: int) -> Term:
    return y if op.order == "NCHW" else y.transposed(0, *range(2, rank), 1)


def channel_axis(op: Any, x: Operand) -> int:
    return 1 if op.order == "NCHW" else x.ndim - 1


def image_axes(op: Any, x: Operand) -> list[int]:
    return [axis for axis in range(1, x.ndim) if axis != channel_axis(op, x)]


def sizes_channels_first(op: Any, x: Operand) -> list[Size]:
    return [x.sizes[axis] for axis in (0, channel_axis(op, x), *image_axes(op, x))]


def per_channel(op: Any, vector: Term, x: Operand) -> Term:
    """Shaped so that it broadcasts along the channels of x."""
    return vector.reshaped(-1, *[1] * (x.ndim - 1 - channel_axis(op, x)))
