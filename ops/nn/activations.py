"""Activation functions. Their gradients read the output, so they may run in place."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import Elementwise
from blobgraph.ops.nn.smooth_activations import sigmoid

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
