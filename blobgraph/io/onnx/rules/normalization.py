"""Normalization by channel, by group and by layer."""

from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.rules.layouts import (
    channel_axis,
    channels_first,
    in_order,
    per_channel,
    sizes_channels_first,
)
from blobgraph.io.onnx.terms import Operand, Term, product


def _affine(op: Any, x: Term, scale: Term, bias: Term, like: Operand) -> Term:
    return x * per_channel(op, scale, like) + per_channel(op, bias, like)


formula("AffineChannel", lambda op, x, scale, bias: _affine(op, x, scale, bias, x))


@converts("SpatialBN")
def batch_norm(op: Any, x: Operand, *vectors: Operand) -> Term:
    require(op.is_test, "it is in training without is_test=1")
    statistics = (vector.cast(x.dtype) for vector in vectors[:4])
    y = channels_first(op, x).op("BatchNormalization", *statistics, epsilon=op.epsilon)
    return in_order(op, y, x.ndim)


def _standardized(rows: Term, epsilon: float) -> tuple[Term, Term, Term]:
    """The rows standardized along the last axis, and their means and deviations."""
    mean = rows.reduced("Mean", [-1], keepdims=True)
    centred = rows - mean
    deviation = ((centred * centred).reduced("Mean", [-1], keepdims=True) + epsilon).op("Sqrt")
    return centred / deviation, mean, deviation


@converts("InstanceNorm GroupNorm")
def group_norm(op: Any, x: Operand, scale: Operand, bias: Operand) -> list[Term]:
    (channels,), sizes = x.fixed(channel_axis(op, x)), sizes_channels_first(op, x)
    batch, groups, image = sizes[0], op.groups(channels), channels_first(op, x)
    rows = image.reshaped(batch, groups, channels // groups * product(sizes[2:]))
    normal, mean, deviation = _standardized(rows, op.epsilon)
    if groups == channels and x.ndim > 2:
        y = in_order(op, image.op("InstanceNormalization", scale, bias, epsilon=op.epsilon), x.ndim)
    else:
        y = _affine(op, in_order(op, normal.reshaped(*sizes), x.ndim), scale, bias, x)
    return [y, mean.reshaped(batch, groups), 1 / deviation.reshaped(batch, groups)]


@converts("LayerNorm")
def layer_norm(op: Any, x: Operand, *affine: Operand) -> list[Term]:
    y, *statistics = _standardized(x.as_matrix(op.axis), op.epsilon)
    if affine:
        y = y * affine[0].as_vector() + affine[1].as_vector()
    return [y.reshaped(*x.sizes), *(each.reshaped(*x.sizes[: op.axis], 1) for each in statistics)]


@converts("RMSNorm")
def rms_norm(op: Any, x: Operand, *affine: Operand) -> list[Term]:
    axes, wide = range(op.axis % x.ndim, x.ndim), x.cast(np.promote_types(x.dtype, np.float32))
    root: Term = ((wide * wide).reduced("Mean", axes, keepdims=True) + op.eps).op("Sqrt")
    scale, *bias = (each.cast(wide.dtype).reshaped(*x.sizes[op.axis :]) for each in affine)
    y = wide / root * scale
    return [y + bias[0] if bias else y, (1 / root).reshaped(*x.sizes[: op.axis])]


@converts("LRN")
def local_response(op: Any, x: Operand) -> list[Term]:
    image, (batch, channels, *pixels) = channels_first(op, x), sizes_channels_first(op, x)
    planes, reach = (image * image).reshaped(batch, 1, channels, product(pixels)), op.size // 2
    window = {"kernel_shape": [op.size, 1], "pads": [reach, 0, reach, 0], "count_include_pad": 1}
    scale = (
        planes.op("AveragePool", **window).reshaped(batch, channels, *pixels) * op.alpha + op.bias
    )
    if x.ndim == 4 and min(op.alpha, op.beta) > 0:  # all that runtimes take
        y = image.op("LRN", size=op.size, alpha=op.alpha, beta=op.beta, bias=op.bias)
    else:
        y = image * scale.op("Pow", -op.beta)
    return [in_order(op, y, x.ndim), in_order(op, scale, x.ndim)]
