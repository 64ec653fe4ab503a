"""Convolution without shared weights: each position of the result has filters of its own."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.nn.windows import Window, Windowed


class _Local(Windowed):
    def window(self, x: Shaped, w: Shaped) -> Window:
        expect_rank("x", x, 3)
        _, channels, image = self.split_shape(x)
        expect_rank("w", w, 2 * len(image) + 2, 2 * len(image) + 2)
        filters, _, kernel = self.split_shape(Spec(w.shape[len(image) :]))
        window = self.window_over(image, self.per_axis("kernel", kernel))
        expect_shape("w", w, window.positions + self.join_shape(filters, channels, window.kernel))
        return window

    def bias_shape(self, x: Shaped, w: Shaped) -> Shape:
        return w.shape[: x.ndim - 1]

    def result(self, x: Spec, w: Spec) -> Spec:
        positions = self.window(x, w).positions
        return self.image_spec(x, x.shape[0], w.shape[len(positions)], positions)

    def weights_by_tap(self, w: Array, window: Window) -> Iterator[Array]:
        """For each cell of the kernel, its weights as [*positions, filters, channels]."""
        rank = len(window.kernel)
        w = np.moveaxis(w, rank + 1, -1) if self.order == "NCHW" else w
        return (w[(..., *cell, slice(None))] for cell in np.ndindex(window.kernel))


class LC(_Local):
    """Conv, in which w is [*positions, filters, channels, *kernel] and b [*positions, filters].

    In NHWC order, the channels of w come last.
    """

    def infer(self, x: Spec, w: Spec, b: Spec | None = None) -> Spec:
        y = self.result(x, w)
        expect_shape("b", b, self.bias_shape(x, w))
        return y

    def flops(self, x: Spec, w: Spec, b: Spec | None = None) -> int:
        return 2 * x.shape[0] * w.size

    def run(self, x: Floats, w: Floats, b: Floats | None = None) -> Result:
        window = self.window(x, w)
        padded = window.padded(self.channels_last(x))[..., None, :]
        cells = zip(window.taps(), self.weights_by_tap(w, window))
        y = reduce(np.add, (padded[tap] * weights for tap, weights in cells)).sum(axis=-1)
        return self.in_order(y if b is None else y + b)

    def gradient(self, g: Backward) -> None:
        flags = {} if len(self.input_names) == 3 else {"no_bias": 1}
        g.emit(f"{self.definition.type}Gradient", "x w dy -> dw db dx", **flags)


class LCGradient(_Local):
    outputs = "dw db? dx?"
    no_bias: bool = False

    def infer(self, x: Spec, w: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, self.result(x, w).shape)
        require(len(self.output_names) + self.no_bias <= 3, "With no_bias, it gives no db.")
        return [w, *[w.with_shape(*self.bias_shape(x, w))] * (not self.no_bias), x]

    def run(self, x: Floats, w: Floats, dy: Floats) -> Arrays:
        window, dy = self.window(x, w), self.channels_last(dy)[..., None]
        padded = window.padded(self.channels_last(x))[..., None, :]
        dw = np.stack(
            [(dy * padded[tap]).sum(axis=0) for tap in window.taps()],
            axis=-1 if self.order == "NCHW" else -2,
        )
        cells = zip(window.taps(), self.weights_by_tap(w, window))
        dx = reduce(np.add, (window.placed(tap, (dy * own).sum(axis=-2)) for tap, own in cells))
        db = [] if self.no_bias else [dy[..., 0].sum(axis=0)]
        return [dw.reshape(w.shape), *db, self.in_order(window.unpadded(dx))]
