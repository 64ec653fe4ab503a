"""Maximum and average pooling, in any number of dimensions."""

from functools import reduce

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.math.sums import narrowed, wide_sum, widest
from blobgraph.ops.nn.windows import Window, Windowed
from blobgraph.proto.dtypes import is_float


class Pooling(Windowed, abstract=True):
    global_pooling: bool = False

    def window(self, x: Shaped) -> Window:
        expect_rank("x", x, 3)
        image = self.split_shape(x)[2]
        if self.global_pooling:
            ones, zeros = (1,) * len(image), (0,) * len(image)
            require(all(image), "An empty image has no maximum or average.")
            require(self.padding(len(image)) == (zeros, zeros), "Global pooling takes no padding.")
            return Window(image, image, ones, ones, zeros, ones)
        sized = self.kernel is not None or self.kernels or (self.kernel_h and self.kernel_w)
        require(sized, "It needs `kernel`, or global_pooling=True.")
        window = self.window_over(image, self.per_axis("kernel", image))
        require(set(window.dilations) == {1}, "Pooling takes no dilation.")
        require(
            all(p < k and (n - 1) * s - p < size > 0 for size, k, s, _, p, n in zip(*window)),
            "Some windows would hold only padding. `pad` must be smaller than `kernel`.",
        )
        return window

    def infer(self, x: Spec, *results: Spec) -> Spec:
        batch, channels, _ = self.split_shape(x)
        y = self.image_spec(x, batch, channels, self.window(x).positions)
        for result in results:  # a gradient operator's y and dy
            expect_shape("The result and its gradient", result, y.shape)
        return x if results else y


class MaxPool(Pooling):
    """The maximum of each window. Where several elements tie, the first gets the gradient."""

    def run(self, x: Numbers) -> Result:
        window, lowest = self.window(x), -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
        padded = window.padded(self.channels_last(x), lowest)
        return self.in_order(reduce(np.maximum, (padded[tap] for tap in window.taps())))

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "x y dy -> dx")


class MaxPoolGradient(Pooling):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        window = self.window(x)
        x, y, dy = map(self.channels_last, (x, y, dy))
        padded, inside = window.padded(x), window.padded(np.ones(x.shape, bool))
        dx, unclaimed = np.zeros_like(padded), np.ones(y.shape, bool)
        for tap in window.taps():
            claims = unclaimed & inside[tap] & ((padded[tap] == y) | np.isnan(padded[tap]))
            dx[tap] += np.where(claims, dy, 0)
            unclaimed &= ~claims
        return self.in_order(window.unpadded(dx))


class _Averaging(Pooling):
    count_include_pad: bool = False

    def divisors(self, window: Window, like: Array) -> Array:
        inside = window.padded(np.ones((1, *window.image, 1), like.dtype), self.count_include_pad)
        return reduce(np.add, (inside[tap] for tap in window.taps()))


class AveragePool(_Averaging):
    """The mean of each window. Padding counts towards it only with `count_include_pad`."""

    def run(self, x: Floats) -> Result:
        window = self.window(x)
        if self.global_pooling:
            return wide_sum(x, self.image_axes(x.ndim), keepdims=True) / window.cells
        padded = window.padded(self.channels_last(x).astype(widest(x.dtype)))
        total = reduce(np.add, (padded[tap] for tap in window.taps()))
        return self.in_order(total / self.divisors(window, x))

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "x.shape y.shape dy -> dx")


class AveragePoolGradient(_Averaging):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        window = self.window(x)
        if self.global_pooling:
            return np.broadcast_to(dy / window.cells, x.shape)
        dx = window.padded(np.zeros_like(self.channels_last(x)))
        share = self.channels_last(dy) / self.divisors(window, x)
        for tap in window.taps():
            dx[tap] += share
        return self.in_order(window.unpadded(dx))


class _Powers(Pooling):
    p: float = 2.0

    def window(self, x: Shaped) -> Window:
        require(0 < self.p < np.inf, f"p={self.p} must be positive and finite.")
        return super().window(x)


class LpPool(_Powers):
    """The `p`-norm of each window."""

    gradient = via("LpPoolGradient", "x y dy -> dx")

    def run(self, x: Floats) -> Result:
        window, powers = self.window(x), np.abs(x) ** self.p
        if self.global_pooling:
            return narrowed(wide_sum(powers, self.image_axes(x.ndim), True), x) ** (1 / self.p)
        padded = window.padded(self.channels_last(powers))
        return self.in_order(reduce(np.add, (padded[tap] for tap in window.taps()))) ** (1 / self.p)


class LpPoolGradient(_Powers):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        window, shares = self.window(x), np.where(y == 0, 0, dy / y ** (self.p - 1))
        if not self.global_pooling:
            parts = (window.placed(tap, self.channels_last(shares)) for tap in window.taps())
            shares = self.in_order(window.unpadded(reduce(np.add, parts)))
        return np.where(x == 0, 0, shares * np.sign(x) * np.abs(x) ** (self.p - 1))
