"""Convolution and its transpose, in any number of dimensions."""

import math
from typing import NamedTuple

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs, SumsOfProducts
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.nn.windows import Window, Windowed


class Convolution(NamedTuple):
    """A convolution's sizes, and its three products on channels-last arrays."""

    batch: int
    groups: int
    inputs: int
    """Channels in each group, as is `outputs`."""
    outputs: int
    window: Window

    @property
    def flops(self) -> int:
        filters = self.groups * self.outputs * self.inputs * self.window.cells
        return 2 * self.batch * math.prod(self.window.positions) * filters

    def _rows(self, image: Array, channels: int) -> Array:
        """[groups, pixels, channels]"""
        pixels = self.batch * math.prod(self.window.positions)
        return image.reshape(pixels, self.groups, channels).swapaxes(0, 1)

    def _image(self, rows: Array) -> Array:
        channels = self.groups * rows.shape[2]
        return rows.swapaxes(0, 1).reshape(self.batch, *self.window.positions, channels)

    def _taps_of(self, w: Array) -> Array:
        """[taps, groups, outputs, inputs]"""
        return np.moveaxis(
            w.reshape(self.groups, self.outputs, self.window.cells, self.inputs), 2, 0
        )

    def forward(self, x: Array, w: Array) -> Array:
        padded = self.window.padded(x)
        products = (
            self._rows(padded[tap], self.inputs) @ weights.swapaxes(1, 2)
            for tap, weights in zip(self.window.taps(), self._taps_of(w))
        )
        return self._image(sum(products, next(products)))

    def input_gradient(self, w: Array, dy: Array) -> Array:
        shape = self.batch, *self.window.image, self.groups * self.inputs
        padded, rows = self.window.padded(np.zeros(shape, dy.dtype)), self._rows(dy, self.outputs)
        for tap, weights in zip(self.window.taps(), self._taps_of(w)):
            padded[tap] += self._image(rows @ weights)
        return self.window.unpadded(padded)

    def weight_gradient(self, x: Array, dy: Array) -> Array:
        padded, columns = self.window.padded(x), self._rows(dy, self.outputs).swapaxes(1, 2)
        taps = [columns @ self._rows(padded[tap], self.inputs) for tap in self.window.taps()]
        shape = self.groups * self.outputs, *self.window.kernel, self.inputs
        return np.stack(taps, axis=2).reshape(shape)


class _Convolving(Windowed):
    group: int = 1

    @property
    def channel_axis(self) -> int:
        return 1 if self.order == "NCHW" else -1

    def filter_sizes(self, x: Shaped, w: Shaped) -> tuple[int, int, tuple[int, ...]]:
        expect_rank("x", x, 3)
        expect_rank("w, like x,", w, x.ndim, x.ndim)
        filters, depth, kernel = self.split_shape(w)
        stated = self.per_axis("kernel", kernel)
        require(stated == kernel, f"`kernel` is {list(stated)}, but w is made for {list(kernel)}.")
        require(
            self.group > 0 and filters % self.group == 0,
            f"group={self.group} must be positive and divide the {filters} filters of w.",
        )
        return filters, depth, kernel

    def convolution(self, x: Shaped, w: Shaped) -> Convolution:
        filters, depth, kernel = self.filter_sizes(x, w)
        batch, channels, image = self.split_shape(x)
        require(
            channels == depth * self.group,
            f"x has {channels} channels in {self.order} order, but w is made for "
            f"{depth * self.group}. For this input, dim_in must be {channels}.",
        )
        window = self.window_over(image, kernel)
        return Convolution(batch, self.group, depth, filters // self.group, window)

    def result(self, x: Spec, w: Spec) -> Spec:
        conv = self.convolution(x, w)
        return self.image_spec(x, conv.batch, conv.groups * conv.outputs, conv.window.positions)


class _Transposed(_Convolving):
    adj: int | None = None
    adj_h: int | None = None
    adj_w: int | None = None
    adjs: tuple[int, ...] = ()

    def convolution(self, x: Shaped, w: Shaped) -> Convolution:
        """The convolution that leads from this operator's output back to x."""
        filters, depth, kernel = self.filter_sizes(x, w)
        batch, channels, positions = self.split_shape(x)
        require(channels == filters, f"x has {channels} channels, but w is made for {filters}.")
        require(self.legacy_pad in (0, 1), "It takes no legacy_pad; give `pad`.")
        require(self.same_pad == "NOTSET" and not self.round_up, "It is padded only by `pad`.")
        ones = (1,) * len(kernel)
        strides, dilations = self.per_axis("stride", ones), self.per_axis("dilation", ones)
        before, after = self.padding(len(kernel))
        extra = self.per_axis("adj", (0,) * len(kernel), least=0)
        image = tuple(
            (n - 1) * stride + (size - 1) * dilation + 1 + adj - head - tail
            for n, stride, size, dilation, adj, head, tail in zip(
                positions, strides, kernel, dilations, extra, before, after
            )
        )
        require(min(image + positions) > 0, f"The output would have the size {list(image)}.")
        window = Window(image, kernel, strides, dilations, before, positions)
        return Convolution(batch, self.group, depth, filters // self.group, window)

    def result(self, x: Spec, w: Spec) -> Spec:
        conv = self.convolution(x, w)
        return self.image_spec(x, conv.batch, conv.groups * conv.inputs, conv.window.image)


class _Forward(_Convolving):
    no_gradient_to_input: bool = False

    def infer(self, x: Spec, w: Spec, b: Spec | None = None) -> Spec:
        y = self.result(x, w)
        expect_shape("The bias", b, (self.split_shape(y)[1],))
        return y

    def flops(self, x: Spec, w: Spec, b: Spec | None = None) -> int:
        return self.convolution(x, w).flops

    def products(self) -> SumsOfProducts:
        unbiased = type(self)(self.renamed(self.input_names[:2], self.output_names))
        return SumsOfProducts(unbiased, {0: (0, 1)}, self.channel_axis, sample_axes=(1,))

    def gradient(self, g: Backward) -> None:
        wiring = "x w dy -> dw db" + " dx" * (not self.no_gradient_to_input)
        flags = {} if len(self.input_names) == 3 else {"no_bias": 1}
        g.emit(f"{self.definition.type}Gradient", wiring, **flags)


class _Backward(_Convolving):
    outputs = "dw db? dx?"
    no_bias: bool = False

    def infer(self, x: Spec, w: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, self.result(x, w).shape)
        require(len(self.output_names) + self.no_bias <= 3, "With no_bias, it has no output db.")
        return (w, x) if self.no_bias else (w, w.with_shape(self.split_shape(dy)[1]), x)

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        has_dx = len(self.output_names) + self.no_bias == 3
        return (1 + has_dx) * self.convolution(x, w).flops

    def products(self) -> SumsOfProducts:
        return SumsOfProducts(self, {0: (0, 2), 2 - self.no_bias: (1, 2)}, self.channel_axis)

    def gradients(self, dw: Array, dx: Array, dy: Array) -> Arrays:
        """The outputs, from channels-last arrays."""
        db = [] if self.no_bias else [dy.sum(axis=tuple(range(dy.ndim - 1)), dtype=np.float64)]
        return [self.in_order(dw), *db, self.in_order(dx)]


class Conv(_Forward):
    """Cross-correlation of x with the filters w, plus an optional bias.

    In NCHW order, w is [filters, channels / group, *kernel]; in NHWC order its channels come last.
    """

    def run(self, x: Floats, w: Floats, b: Floats | None = None) -> Result:
        y = self.convolution(x, w).forward(self.channels_last(x), self.channels_last(w))
        return self.in_order(y if b is None else y + b)


class ConvGradient(_Backward):
    def run(self, x: Floats, w: Floats, dy: Floats) -> Arrays:
        conv = self.convolution(x, w)
        x, w, dy = map(self.channels_last, (x, w, dy))
        return self.gradients(conv.weight_gradient(x, dy), conv.input_gradient(w, dy), dy)


class ConvTranspose(_Transposed, _Forward):
    """The transpose of Conv, which enlarges an image by the stride. `adj` adds to its far edges.

    In NCHW order, w is [channels, filters / group, *kernel]; in NHWC order its filters come last.
    """

    def run(self, x: Floats, w: Floats, b: Floats | None = None) -> Result:
        y = self.convolution(x, w).input_gradient(self.channels_last(w), self.channels_last(x))
        return self.in_order(y if b is None else y + b)


class ConvTransposeGradient(_Transposed, _Backward):
    def run(self, x: Floats, w: Floats, dy: Floats) -> Arrays:
        conv = self.convolution(x, w)
        x, w, dy = map(self.channels_last, (x, w, dy))
        return self.gradients(conv.weight_gradient(dy, x), conv.forward(dy, w), dy)
