"""A convolution's three products, as contractions.

The indices are n for the sample, g for the group, c and m for its input and output channels,
h and w in the image, r and s in the kernel, and p and q for the window's position.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from blobgraph.backends.cuda.cudnn import BACKWARD_FILTER, FORWARD, Direction
from blobgraph.backends.cuda.source import ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.graph.spec import FLOAT32, DType, Shape
from blobgraph.ops.common import Order
from blobgraph.ops.cuda.math.contraction import Contraction
from blobgraph.ops.cuda.math.views import View
from blobgraph.ops.nn.convolution import Convolution

_DIMENSIONS = {"NCHW": ("ngchw", "gmcrs", "ngmpq"), "NHWC": ("nhwgc", "gmrsc", "npqgm")}
_AXES = ("h", "r", "p"), ("w", "s", "q")


class _Phase(NamedTuple):
    """The pixels along an axis that lie a stride apart. The same taps reach all of them."""

    first: int
    pixels: int
    step: int
    taps: range
    position: int
    """The window position at which the first tap meets the first pixel."""
    position_per_tap: int


class Product(NamedTuple):
    """A convolution or one of its gradients: it computes one of x, w and y from the other two."""

    conv: Convolution
    """With a window in two dimensions."""
    order: Order
    direction: Direction
    dtype: DType = FLOAT32
    is_rounded: bool = False
    """Whether the factors have no more digits than TF32, which then loses nothing."""

    def shape(self, operand: str) -> Shape:
        """The shape of x, w or y in NCHW order."""
        batch, groups, inputs, outputs, window = self.conv
        return {
            "x": (batch, groups * inputs, *window.image),
            "w": (groups * outputs, inputs, *window.kernel),
            "y": (batch, groups * outputs, *window.positions),
        }[operand]

    @property
    def result_shape(self) -> Shape:
        return self.shape(self.direction.operands[-1])

    @property
    def sizes(self) -> list[int]:
        """The numbers of elements in both factors and in the result."""
        return [math.prod(self.shape(operand)) for operand in self.direction.operands]

    def contractions(self, operands: Sequence[Buffer]) -> list[Contraction]:
        window, buffers = self.conv.window, dict(zip(self.direction.operands, operands))
        spatial = *window.image, *window.kernel, *window.positions
        sizes = dict(zip("ngcmhwrspq", (*self.conv[:4], *spatial)))
        dimensions = zip("xwy", _DIMENSIONS[self.order])
        x, w, y = (View.dense(buffers[name], indices, sizes) for name, indices in dimensions)
        if self.direction is FORWARD:
            return [
                Contraction(sizes, w, self._patches(x, sizes), y, View.dense(None, "gm", sizes))
            ]
        if self.direction is BACKWARD_FILTER:
            return [Contraction(sizes, y, self._patches(x, sizes), w)]
        whole = Contraction(sizes, w, y.padded("p", "q", sizes), x, View.dense(None, "gc", sizes))
        phases = itertools.product(self._phases(0), self._phases(1))
        return [_in_phase(whole, each) for each in phases]

    def _patches(self, x: View, sizes: dict[str, int]) -> View:
        """A view of x by window position and tap: im2col without the copy."""
        view, window = x.padded("h", "w", sizes), self.conv.window
        for axis, (pixel, tap, position) in enumerate(_AXES):
            factors = {position: window.strides[axis], tap: window.dilations[axis]}
            view = view.where(pixel, -window.pads[axis], factors)
        return view

    def _phases(self, axis: int) -> Iterator[_Phase]:
        size, kernel, stride, dilation, pad, _ = (field[axis] for field in self.conv.window)
        period = stride // math.gcd(stride, dilation)
        for pixel in range(min(stride, size)):
            reaching = (t for t in range(kernel) if (pixel + pad - t * dilation) % stride == 0)
            tap = next(reaching, kernel)
            yield _Phase(
                first=pixel,
                pixels=ceil_div(size - pixel, stride),
                step=stride,
                taps=range(tap, kernel, period),
                position=(pixel + pad - tap * dilation) // stride,
                position_per_tap=-period * dilation // stride,
            )


def _in_phase(whole: Contraction, phases: Sequence[_Phase]) -> Contraction:
    """One phase of the input gradient. Splitting by phase skips the zeros that a stride makes."""
    sizes, (_, filters, errors, image, channels) = dict(whole.sizes), whole
    for phase, (pixel, tap, position) in zip(phases, _AXES):
        sizes[pixel], sizes[tap] = phase.pixels, len(phase.taps)
        image = image.where(pixel, phase.first, {pixel: phase.step})
        filters = filters.where(tap, phase.taps.start, {tap: phase.taps.step})
        errors = errors.where(position, phase.position, {pixel: 1, tap: phase.position_per_tap})
    return Contraction(sizes, filters, errors, image, channels)
