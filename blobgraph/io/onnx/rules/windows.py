"""Convolution, pooling and correlation. The window's geometry is the operator's own."""

import itertools
import math
from functools import reduce
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.rules.layouts import (
    channels_first,
    image_axes,
    in_order,
    sizes_channels_first,
)
from blobgraph.io.onnx.terms import Operand, Size, Term, joined

_SAME, _CAFFE_POOLING = 2, 3  # values of `legacy_pad`


def _margins(op: Any, x: Operand, window: Any) -> tuple[list[Size], list[Size]]:
    """The padding before and after the image that gives the window's positions, at any size."""
    if op.same_pad != "NOTSET":
        sizes = sizes_channels_first(op, x)[2:]
        missing = map(_padding_to_cover, sizes, _spans(window), window.strides)
        totals = [max(n, 0) if isinstance(n, int) else n.op("Max", 0) for n in missing]
        halves = [(total + int(op.same_pad == "SAME_LOWER")) // 2 for total in totals]
        return halves, [total - half for total, half in zip(totals, halves)]
    if op.round_up:
        before, after = op.padding(x.ndim - 2)
        ends = list(zip(after, _spans(window), window.strides))
        require(all(pad < span for pad, span, _ in ends), "its padding is as wide as its window")
        return list(before), [min(pad + stride, span) - 1 for pad, span, stride in ends]
    if op.legacy_pad == _SAME:
        sizes = sizes_channels_first(op, x)[2:]
        totals = list(map(_padding_to_cover, sizes, _spans(window), window.strides))
        halves = [int(total / 2) if isinstance(total, int) else total // 2 for total in totals]
        return halves, [total - half for total, half in zip(totals, halves)]
    before, after = op.padding(x.ndim - 2)
    if op.legacy_pad == _CAFFE_POOLING:  # it rounds up, but starts no window in the padding
        after = [
            max(min(pad + stride, span), pad) - 1 if pad else stride - 1
            for pad, span, stride in zip(before, _spans(window), window.strides)
        ]
    return list(before), list(after)


def _spans(window: Any) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(window.kernel, window.dilations)]


def _padding_to_cover(size: Size, span: int, stride: int) -> Size:
    return (
        span - 1
        if stride == 1
        else (size + (stride - 1)) // stride * stride + (span - stride) - size
    )


def sliding(
    op: Any, x: Operand, window: Any, image: Term | None = None, fill: Term | float = 0
) -> tuple[Term, dict[str, Any]]:
    """The image with its channels first, and attributes that give exactly the window's positions.

    Padding that no attribute can hold, since it varies or is negative, is done beforehand.
    """
    image, (before, after) = image or channels_first(op, x), _margins(op, x, window)
    pads = before + after
    if not all(isinstance(pad, int) and pad >= 0 for pad in pads):
        # Given `axes` instead, ONNX Runtime goes wrong when it moves a Transpose past this.
        image, pads = image.op("Pad", [0, 0, *before, 0, 0, *after], fill), [0] * len(pads)
    return image, {"kernel_shape": window.kernel, "strides": window.strides, "pads": pads}


@converts("Conv Conv1D Conv2D Conv3D")
def convolution(op: Any, x: Operand, w: Operand, *bias: Operand) -> Term:
    w.fixed(*image_axes(op, w))
    window = op.convolution(x.spec, w.spec).window
    image, geometry = sliding(op, x, window)
    filters = channels_first(op, w)
    y = image.op("Conv", filters, *bias, group=op.group, dilations=window.dilations, **geometry)
    return in_order(op, y, x.ndim)


@converts("ConvTranspose")
def transposed_convolution(op: Any, x: Operand, w: Operand, *bias: Operand) -> Term:
    w.fixed(*image_axes(op, w))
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
    window, image = op.window(x.spec), channels_first(op, x)

    def pooled(padded: Term, geometry: dict[str, Any], **more: Any) -> Term:
        # Runtimes refuse padding as wide as the window, which no window would reach.
        geometry["pads"] = [min(p, k - 1) for p, k in zip(geometry["pads"], window.kernel * 2)]
        return in_order(op, padded.op(kind, **geometry, **more), x.ndim)

    if kind == "MaxPool":
        least = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -math.inf
        return pooled(*sliding(op, x, window, fill=least))
    padded, geometry = sliding(op, x, window, image)
    y = pooled(padded, geometry, count_include_pad=op.count_include_pad)
    if padded is image or op.count_include_pad:
        return y
    ones = x.beside(1).op("Expand", [1, 1, *sizes_channels_first(op, x)[2:]])
    return y / pooled(*sliding(op, x, window, ones))


@converts("Im2Col")
def to_columns(op: Any, x: Operand) -> Term:
    x.fixed(*image_axes(op, x))
    window = op.window(x.spec)
    image, geometry = sliding(op, x, window)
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
    like.fixed(*image_axes(op, like))
    window = op.window(like.spec)
    require(min(window.pads) >= 0, "its padding is negative")
    before, after = _margins(op, like, window)
    pads = [max(pad, 0) for pad in before + after]  # type: ignore[type-var]
    batch, channels, *_ = sizes_channels_first(op, like)
    columns, positions = channels_first(op, x), window.positions[0] * window.positions[1]
    if op.order == "NHWC":
        columns = columns.reshaped(batch, window.cells, channels, positions).transposed(0, 2, 1, 3)
    columns = columns.reshaped(batch, channels * window.cells, positions)
    geometry = {"dilations": window.dilations, "strides": window.strides, "pads": pads}
    return in_order(op, columns.op("Col2Im", window.image, window.kernel, **geometry), 4)


@converts("XCorrDepthwise XCorr")
def correlation(op: Any, x: Operand, k: Operand) -> Term:
    """One convolution with the samples among its groups; or, since the number of groups cannot be
    free, a sum over the kernel's cells.
    """
    (channels,), image = x.fixed(1), x.sizes[2:]
    depth, *kernel = k.fixed(1, 2, 3)
    is_depthwise, batch = op.definition.type == "XCorrDepthwise", x.sizes[0]
    outputs = channels if is_depthwise else depth // channels
    height, width = (size - (side - 1) for size, side in zip(image, kernel))
    if isinstance(batch, int):
        filters = k.reshaped(batch * outputs, 1 if is_depthwise else channels, *kernel)
        groups = batch * channels if is_depthwise else batch
        y = x.reshaped(1, batch * channels, *image).op("Conv", filters, group=groups)
        return y.reshaped(batch, outputs, height, width)

    def term(top: int, left: int) -> Term:
        seen = x.op("Slice", [top, left], [height + top, width + left], [2, 3])
        cell = k.op("Slice", [top, left], [top + 1, left + 1], [2, 3])
        if is_depthwise:
            return seen * cell
        rows = seen.reshaped(batch, channels, height * width)
        return cell.reshaped(batch, outputs, channels).op("MatMul", rows)

    total = reduce(Term.__add__, itertools.starmap(term, itertools.product(*map(range, kernel))))
    return total.reshaped(batch, outputs, height, width)
