"""Convolutions and their transposes, as contractions.

The indices are n for the sample, g for the group, c and m for its input and output channels,
h and w in the image, r and s in the kernel, and p and q for the window's position.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from blobgraph.ops.common import Order
from blobgraph.ops.convolution import (
    Conv,
    ConvGradient,
    Convolution,
    ConvTranspose,
    ConvTransposeGradient,
)
from blobgraph.ops.cuda.common import has_flat_images, in_two_dimensions, on_gpu
from blobgraph.ops.cuda.contraction import contract
from blobgraph.ops.cuda.sums import sum_channels
from blobgraph.ops.cuda.views import View
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.steps import Buffer
from blobgraph.runtime.trace import Node

_DIMENSIONS = {"NCHW": ("ngchw", "gmcrs", "ngmpq"), "NHWC": ("nhwgc", "gmrsc", "npqgm")}
_AXES = ("h", "r", "p"), ("w", "s", "q")


class _Phase(NamedTuple):
    """The pixels along an axis that lie a stride apart. The same taps reach all of them."""

    pixels: range
    taps: range
    position: int
    """That at which the first tap meets the first pixel."""
    position_per_tap: int


class Products:
    """Launches the three products of a convolution."""

    def __init__(self, b: Builder, conv: Convolution, order: Order) -> None:
        self._b, self._window = b, in_two_dimensions(conv.window)
        self._image, self._filters, self._result = _DIMENSIONS[order]
        spatial = *self._window.image, *self._window.kernel, *self._window.positions
        counts = conv.batch, conv.groups, conv.inputs, conv.outputs
        self._sizes = dict(zip("ngcmhwrspq", counts + spatial))

    def _view(self, buffer: Buffer | None, indices: str) -> View:
        return View.dense(buffer, indices, self._sizes)

    def _patches(self, x: Buffer) -> View:
        """What each tap meets at each position."""
        view, window = self._view(x, self._image).padded("h", "w", self._sizes), self._window
        for axis, (pixel, tap, position) in enumerate(_AXES):
            factors = {position: window.strides[axis], tap: window.dilations[axis]}
            view = view.where(pixel, -window.pads[axis], factors)
        return view

    def forward(self, x: Buffer, w: Buffer, y: Buffer, bias: Buffer | None = None) -> None:
        filters, result = self._view(w, self._filters), self._view(y, self._result)
        contract(self._b, self._sizes, filters, self._patches(x), result, self._view(bias, "gm"))

    def weight_gradient(self, x: Buffer, dy: Buffer, dw: Buffer) -> None:
        errors, result = self._view(dy, self._result), self._view(dw, self._filters)
        contract(self._b, self._sizes, errors, self._patches(x), result)

    def input_gradient(self, w: Buffer, dy: Buffer, dx: Buffer, bias: Buffer | None = None) -> None:
        """One product for each phase of the stride, so that none is spent on the gaps."""
        for phases in itertools.product(self._phases(0), self._phases(1)):
            filters, image = self._view(w, self._filters), self._view(dx, self._image)
            errors = self._view(dy, self._result).padded("p", "q", self._sizes)
            sizes = dict(self._sizes)
            for phase, (pixel, tap, position) in zip(phases, _AXES):
                sizes[pixel], sizes[tap] = len(phase.pixels), len(phase.taps)
                image = image.where(pixel, phase.pixels.start, {pixel: phase.pixels.step})
                filters = filters.where(tap, phase.taps.start, {tap: phase.taps.step})
                factors = {pixel: 1, tap: phase.position_per_tap}
                errors = errors.where(position, phase.position, factors)
            contract(self._b, sizes, filters, errors, image, self._view(bias, "gc"))

    def _phases(self, axis: int) -> Iterator[_Phase]:
        size, kernel, stride, dilation, pad, _ = (field[axis] for field in self._window)
        period = stride // math.gcd(stride, dilation)
        for pixel in range(min(stride, size)):
            reaching = (t for t in range(kernel) if (pixel + pad - t * dilation) % stride == 0)
            tap = next(reaching, kernel)
            yield _Phase(
                pixels=range(pixel, size, stride),
                taps=range(tap, kernel, period),
                position=(pixel + pad - tap * dilation) // stride,
                position_per_tap=-period * dilation // stride,
            )


@on_gpu(Conv, ConvTranspose, when=has_flat_images)
def convolution(b: Builder, node: Node[Conv | ConvTranspose]) -> None:
    op, (x, w, *optional), (y,) = node.op, node.inputs, node.outputs
    products = Products(b, op.convolution(x.spec, w.spec), op.order)
    bias = b.read(optional[0]) if optional else None
    if isinstance(op, ConvTranspose):
        products.input_gradient(b.read(w), b.read(x), b.write(y), bias)
    else:
        products.forward(b.read(x), b.read(w), b.write(y), bias)


@on_gpu(ConvGradient, ConvTransposeGradient, when=has_flat_images)
def convolution_gradient(b: Builder, node: Node[ConvGradient | ConvTransposeGradient]) -> None:
    op, (x, w, dy) = node.op, node.inputs
    products = Products(b, op.convolution(x.spec, w.spec), op.order)
    is_transposed = isinstance(op, ConvTransposeGradient)
    roles = ("dw", "dx") if op.no_bias else ("dw", "db", "dx")
    needed = {role: b.write(value) for role, value in zip(roles, node.outputs) if value.is_needed}
    if "dw" in needed:
        image, result = (dy, x) if is_transposed else (x, dy)
        products.weight_gradient(b.read(image), b.read(result), needed["dw"])
    if "db" in needed:
        _, channels, spatial = op.split_shape(dy.spec)
        inner = math.prod(spatial) if op.order == "NCHW" else 1
        sum_channels(b, b.read(dy), needed["db"], dy.size // channels // inner, channels, inner)
    if "dx" in needed and is_transposed:
        products.forward(b.read(dy), b.read(w), needed["dx"])
    elif "dx" in needed:
        products.input_gradient(b.read(w), b.read(dy), needed["dx"])
