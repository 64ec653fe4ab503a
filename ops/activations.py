"""Activation functions. Their gradients read the output, so they may run in place."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.autograd import via
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, as_matrix, expect_shape
from blobgraph.ops.smooth_activations import sigmoid

FLOAT32_MAX = float(np.finfo(np.float32).max)


class Relu(Elementwise):
    """max(x, 0)."""

    def run(self, x: Floats) -> Result:
        return np.where(x < 0, np.zeros((), x.dtype), x)

    gradient = via("ReluGradient", "y dy -> dx")


class ReluGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where(y > 0, dy, np.zeros((), dy.dtype))


class Clip(Elementwise):
    """x, limited to the range from `min` to `max`."""

    min: float = -FLOAT32_MAX
    max: float = FLOAT32_MAX

    def infer(self, x: Spec) -> Spec:
        require(not np.isnan([self.min, self.max]).any(), "min and max must not be NaN.")
        return x

    def run(self, x: Floats) -> Result:
        return np.minimum(np.maximum(x, self.min), self.max)

    gradient = via("ClipGradient", "y dy -> dx")


class ClipGradient(Elementwise):
    min: float = -FLOAT32_MAX
    max: float = FLOAT32_MAX

    def run(self, y: Floats, dy: Floats) -> Result:
        return np.where((y > self.min) & (y < self.max), dy, np.zeros((), dy.dtype))


class Sigmoid(Elementwise):
    """1 / (1 + exp(-x))."""

    def run(self, x: Floats) -> Result:
        return sigmoid(x)

    gradient = via("SigmoidGradient", "y dy -> dx")


class SigmoidGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return dy * y * (1 - y)


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    def run(self, x: Floats) -> Result:
        return np.tanh(x)

    gradient = via("TanhGradient", "y dy -> dx")


class TanhGradient(Elementwise):
    def run(self, y: Floats, dy: Floats) -> Result:
        return dy * (1 - y * y)


def log_softmax(rows: Array) -> Result:
    shifted = rows - rows.max(axis=1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


class Softmax(Elementwise):
    """exp(x), scaled to sum to one over the dimensions from `axis` onwards."""

    axis: int = 1

    def infer(self, x: Spec) -> Spec:
        as_matrix(x, self.axis)
        return x

    def run(self, x: Floats) -> Result:
        return np.exp(log_softmax(x.reshape(as_matrix(x, self.axis)))).reshape(x.shape)

    gradient = via("SoftmaxGradient", "y dy -> dx")


class SoftmaxGradient(Elementwise):
    axis: int = 1

    def infer(self, y: Spec, dy: Spec) -> Spec:
        as_matrix(y, self.axis)
        expect_shape("dy", dy, y.shape)
        return y

    def run(self, y: Floats, dy: Floats) -> Result:
        row = tuple(range(self.axis % y.ndim, y.ndim))
        return y * (dy - (y * dy).sum(axis=row, keepdims=True))
