"""Relatives of Relu that have a kink."""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Spec
from blobgraph.ops.common import Elementwise, expect_shape
from blobgraph.ops.math.broadcasting import sum_to
from blobgraph.ops.nn.windows import Ordered


def _passed_unchanged(y: Array, alpha: float) -> Array:
    """Where x was not negative. With an alpha of zero, the negative ones gave zeros."""
    return y > 0 if alpha == 0 else y >= 0


class _Leaky(Elementwise):
    alpha: float = 0.01


class LeakyRelu(_Leaky):
    """x, or `alpha` times x where it is negative."""

    def run(self, x: Floats) -> Result:
        return np.where(x < 0, self.alpha * x, x)

    def gradient(self, g: Backward) -> None:
        # Only the sign is read, and a negative alpha keeps it out of y.
        g.emit("LeakyReluGradient", "x dy -> dx" if self.alpha < 0 else "y dy -> dx")


class LeakyReluGradient(_Leaky):
    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where(_passed_unchanged(y, self.alpha), dy, self.alpha * dy)


class ThresholdedRelu(Elementwise):
    """x where it is greater than `alpha`, and else zero."""

    alpha: float = 1.0

    def run(self, x: Floats) -> Result:
        return np.where(x > self.alpha, x, 0)

    def gradient(self, g: Backward) -> None:
        # Below a negative alpha, y is zero, which lies above it.
        g.emit("ThresholdedReluGradient", "x dy -> dx" if self.alpha < 0 else "y dy -> dx")


class ThresholdedReluGradient(Elementwise):
    alpha: float = 1.0

    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where(y > self.alpha, dy, 0)


class _Parametric(Ordered):
    keeps_shape = True

    def slope_shape(self, x: Spec | Array, slope: Spec | Array) -> Shape:
        if slope.size == 1:
            return ()
        _, channels, image = self.split_shape(x)
        require(
            slope.size == channels,
            f"There must be one slope, or one for each of the {channels} channels of x in "
            f"{self.order} order, but there are {slope.size}.",
        )
        return self.join_shape(1, channels, (1,) * len(image))


class PRelu(_Parametric):
    """x, or a learnt slope times x where it is negative: one slope, or one for each channel."""

    def infer(self, x: Spec, slope: Spec) -> Spec:
        self.slope_shape(x, slope)
        if self.input_names[1] in self.output_names:
            expect_shape("To be overwritten in place, the slope", slope, x.shape)
        return x

    def run(self, x: Floats, slope: Floats) -> Result:
        return np.where(x > 0, x, x * slope.reshape(self.slope_shape(x, slope)))

    gradient = via("PReluGradient", "y.shape dy x slope -> dx dslope")


class PReluGradient(_Parametric):
    outputs = "dx dslope"

    def infer(self, y: Spec, dy: Spec, x: Spec, slope: Spec) -> Specs:
        self.slope_shape(x, slope)
        expect_shape("dy", dy, x.shape)
        return x, slope

    def run(self, y: Floats, dy: Floats, x: Floats, slope: Floats) -> Arrays:
        shape = self.slope_shape(x, slope)
        dslope = sum_to(np.where(x > 0, 0, dy * x).astype(np.float64), shape)
        return np.where(x > 0, dy, dy * slope.reshape(shape)), dslope.reshape(slope.shape)


class _Exponential(Elementwise):
    alpha: float = 1.0

    def unit(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(x), x)


class Elu(_Exponential):
    """x, or `alpha` · (exp(x) - 1) where it is negative."""

    def run(self, x: Floats) -> Result:
        return self.unit(x)

    def gradient(self, g: Backward) -> None:
        require(self.alpha >= 0, "It has no gradient with a negative alpha.")
        g.emit("EluGradient", "y dy -> dx")


class EluGradient(_Exponential):
    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where(_passed_unchanged(y, self.alpha), dy, dy * (y + self.alpha))


class _ScaledExponential(_Exponential):
    alpha: float = 1.6732632423543772
    scale: float = 1.0507009873554805


class Selu(_ScaledExponential):
    """`scale` times Elu. The defaults make a net self-normalizing."""

    def run(self, x: Floats) -> Result:
        return self.scale * self.unit(x)

    def gradient(self, g: Backward) -> None:
        require(min(self.alpha, self.scale) >= 0, "It has no gradient with a negative argument.")
        g.emit("SeluGradient", "y dy -> dx")


class SeluGradient(_ScaledExponential):
    def run(self, y: Floats, dy: Floats) -> Result:
        return dy * np.where(y > 0, self.scale, y + self.scale * self.alpha)


class _Capped(Elementwise):
    n: float = 6.0


class ReluN(_Capped):
    """x, limited to the range from 0 to `n`."""

    def infer(self, x: Spec) -> Spec:
        require(self.n > 0, f"n={self.n} must be positive.")
        return x

    def run(self, x: Floats) -> Result:
        return np.clip(x, 0, self.n)

    gradient = via("ReluNGradient", "y dy -> dx")


class ReluNGradient(_Capped):
    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where((y > 0) & (y < self.n), dy, 0)


class _Ramp(Elementwise):
    alpha: float = 0.2
    beta: float = 0.5


class HardSigmoid(_Ramp):
    """`alpha` · x + `beta`, limited to the range from 0 to 1."""

    def run(self, x: Floats) -> Result:
        return np.clip(self.alpha * x + self.beta, 0, 1)

    gradient = via("HardSigmoidGradient", "y dy -> dx")


class HardSigmoidGradient(_Ramp):
    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where((y > 0) & (y < 1), self.alpha * dy, 0)
