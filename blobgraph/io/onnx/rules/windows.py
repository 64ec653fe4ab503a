"""Convolution, pooling and correlation. The window's geometry is the operator's own."""

import itertools
from functools import reduce
from typing import Any

from blobgraph.errors import require
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.rules.layouts import (
    channels_first,
    image_axes,
    in_order,
    sizes_channels_first,
)
from blobgraph.io.onnx.terms import Operand, Term, joined


def _sliding(op: Any, x: Operand, window: Any) -> tuple[Term, dict[str, Any]]:
    """The image with its channels first, and attributes that give exactly the window's positions.

    So Caffe's rounding, and the other legacy paddings, become plain padding after the image.
    """
    x.fixed(*image_axes(op, x))
    image, before, after = channels_first(op, x), [], []
    for axis, (size, kernel, stride, dilation, pad, count) in enumerate(zip(*window), start=2):
        if pad < 0:
            image, size, pad = image.sliced(axis, -pad), size + pad, 0
        needed = (count - 1) * stride + (kernel - 1) * dilation + 1 - size - pad
        before.append(pad)
        after.append(pad if needed <= pad < needed + stride else max(needed, 0))
    return image, {"kernel_shape": window.kernel, "strides": window.strides, "pads": before + after}


@converts("Conv Conv1D Conv2D Conv3D")
def convolution(op: Any, x: Operand, w: Operand, *bias: Operand) -> Term:
    window = op.convolution(x.spec, w.spec).window
    image, geometry = _sliding(op, x, window)
    filters = channels_first(op, w)
    y = image.op("Conv", filters, *bias, group=op.group, dilations=window.dilations, **geometry)
    return in_order(op, y, x.ndim)


@converts("ConvTranspose")
def transposed_convolution(op: Any, x: Operand, w: Operand, *bias: Operand) -> Term:
    window = op.convolution(x.spec, w.spec).window
    before, after = op.padding(x.ndim - 2)
    y = channels_first(op, x).op(
        "ConvTranspose",
        channels_first(op, w),
        *bias,
        group=op.group,
        kernel_shape=window.kernel,
        strides=window.strides,
        dilations=window.dilations,
        pads=before + after,
        output_padding=op.per_axis("adj", (0,) * len(before), least=0),
    )
    return in_order(op, y, x.ndim)


@converts(
    "MaxPool MaxPool1D MaxPool2D MaxPool3D AveragePool AveragePool1D AveragePool2D AveragePool3D"
)
def pooling(op: Any, x: Operand) -> Term:
    kind = op.definition.type.rstrip("123D")
    if op.global_pooling:
        return in_order(op, channels_first(op, x).op(f"Global{kind}"), x.ndim)
    image, geometry = _sliding(op, x, op.window(x.spec))
    if kind == "AveragePool":
        geometry["count_include_pad"] = op.count_include_pad
    return in_order(op, image.op(kind, **geometry), x.ndim)


@converts("Im2Col")
def to_columns(op: Any, x: Operand) -> Term:
    window = op.window(x.spec)
    image, geometry = _sliding(op, x, window)
    padded = image.op("Pad", geometry["pads"], None, [2, 3])
    cells = []
    for cell in itertools.product(*map(range, window.kernel)):
        starts = [at * dilation for at, dilation in zip(cell, window.dilations)]
        ends = [
            at + (n - 1) * step + 1 for at, n, step in zip(starts, window.positions, window.strides)
        ]
        cells.append(padded.op("Slice", starts, ends, [2, 3], window.strides))
    axis, (batch, channels, *_) = 2 if op.order == "NCHW" else 1, sizes_channels_first(op, x)
    stack = joined([cell.widened(axis) for cell in cells], axis)
    return in_order(op, stack.reshaped(batch, channels * len(cells), *window.positions), 4)


@converts("Col2Im")
def from_columns(op: Any, x: Operand, like: Operand) -> Term:
    window = op.window(like.spec)
    require(min(window.pads) >= 0, "its padding is negative")
    geometry, (batch, channels, *_) = _sliding(op, like, window)[1], sizes_channels_first(op, like)
    columns, positions = channels_first(op, x), window.positions[0] * window.positions[1]
    if op.order == "NHWC":
        columns = columns.reshaped(batch, window.cells, channels, positions).transposed(0, 2, 1, 3)
    columns = columns.reshaped(batch, channels * window.cells, positions)
    kernel = geometry.pop("kernel_shape")
    return in_order(
        op, columns.op("Col2Im", window.image, kernel, dilations=window.dilations, **geometry), 4
    )


@converts("XCorrDepthwise XCorr")
def correlation(op: Any, x: Operand, k: Operand) -> Term:
    """One convolution with the samples among its groups; or, since the number of groups cannot be
    free, a sum over the kernel's cells.
    """
    channels, *image = x.fixed(1, 2, 3)
    depth, *kernel = k.fixed(1, 2, 3)
    is_depthwise, batch = op.definition.type == "XCorrDepthwise", x.sizes[0]
    outputs = channels if is_depthwise else depth // channels
    height, width = op.window(x.spec, k.spec).positions
    if isinstance(batch, int):
        filters = k.reshaped(batch * outputs, 1 if is_depthwise else channels, *kernel)
        groups = batch * channels if is_depthwise else batch
        y = x.reshaped(1, batch * channels, *image).op("Conv", filters, group=groups)
        return y.reshaped(batch, outputs, height, width)

    def term(top: int, left: int) -> Term:
        seen = x.op("Slice", [top, left], [top + height, left + width], [2, 3])
        cell = k.op("Slice", [top, left], [top + 1, left + 1], [2, 3])
        if is_depthwise:
            return seen * cell
        rows = seen.reshaped(batch, channels, height * width)
        return cell.reshaped(batch, outputs, channels).op("MatMul", rows)

    total = reduce(Term.__add__, itertools.starmap(term, itertools.product(*map(range, kernel))))
    return total.reshaped(batch, outputs, height, width)
