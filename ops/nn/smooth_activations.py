"""Smooth activation functions beyond Sigmoid and Tanh."""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.compiler.expressions.functions import erf
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Spec
from blobgraph.ops.common import Elementwise, checked_axis, expect_shape


def sigmoid(x: Array) -> Result:
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Result:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class Softplus(Elementwise):
    """log(1 + exp(x))."""

    def run(self, x: Floats) -> Result:
        return softplus(x)

    gradient = via("SoftplusGradient", "y dy -> dx")


class SoftplusGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return -dy * np.expm1(-y)


class Softsign(Elementwise):
    """x / (1 + |x|)."""

    def run(self, x: Floats) -> Result:
        return x / (1 + np.abs(x))

    gradient = via("SoftsignGradient", "x dy -> dx")


class SoftsignGradient(Elementwise):
    def run(self, x: Floats, dy: Floats) -> Result:
        return dy / (1 + np.abs(x)) ** 2


class Swish(Elementwise):
    """x · sigmoid(x)."""

    def run(self, x: Floats) -> Result:
        return x * sigmoid(x)

    gradient = via("SwishGradient", "x y dy -> dx")


class SwishGradient(Elementwise):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        return dy * (sigmoid(x) + y * sigmoid(-x))


class Mish(Elementwise):
    """x · tanh(softplus(x))."""

    def run(self, x: Floats) -> Result:
        return x * np.tanh(softplus(x))

    gradient = via("MishGradient", "x y.shape dy -> dx")


class MishGradient(Elementwise):
    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        gate = np.tanh(softplus(x))
        return dy * (gate + x * sigmoid(x) * (1 - gate * gate))


_ROOT_2_BY_PI = math.sqrt(2 / math.pi)
_CUBIC = 0.044715  # from Hendrycks and Gimpel's fit of the normal distribution


class _Gaussian(Elementwise):
    fast_gelu: bool = False

    def distribution(self, x: Array) -> Result:
        if self.fast_gelu:
            return (1 + np.tanh(_ROOT_2_BY_PI * (x + _CUBIC * x * x * x))) * 0.5
        return (1 + erf(x * math.sqrt(0.5))) * 0.5


class Gelu(_Gaussian):
    """x times the standard normal distribution at x, which `fast_gelu` approximates by a tanh."""

    def run(self, x: Floats) -> Result:
        return x * self.distribution(x)

    gradient = via("GeluGradient", "dy x -> dx")


class GeluGradient(_Gaussian):
    def run(self, dy: Floats, x: Floats) -> Result:
        share = self.distribution(x)
        if self.fast_gelu:
            density = 2 * share * (1 - share) * _ROOT_2_BY_PI * (1 + 3 * _CUBIC * x * x)
        else:
            density = np.exp(x * x * -0.5) * (_ROOT_2_BY_PI / 2)
        return dy * (share + x * density)


class _Gated(Operator):
    dim: int = -1

    def halved(self, x: Spec) -> Shape:
        axis = checked_axis(self.dim, x.ndim, "dim")
        require(x.shape[axis] % 2 == 0, f"Axis {axis} of x must have an even size.")
        return (*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])


class Glu(_Gated):
    """The first half of x along the axis `dim`, times the sigmoid of the second half."""

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(*self.halved(x))

    def run(self, x: Floats) -> Result:
        values, gates = np.split(x, 2, self.dim)
        return values * sigmoid(gates)

    gradient = via("GluGradient", "x dy -> dx")


class GluGradient(_Gated):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.halved(x))
        return x

    def run(self, x: Floats, dy: Floats) -> Result:
        values, gates = np.split(x, 2, self.dim)
        dvalues = dy * sigmoid(gates)
        return np.concatenate([dvalues, dvalues * values * sigmoid(-gates)], self.dim)
