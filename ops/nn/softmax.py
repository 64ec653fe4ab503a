"""Softmax."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, as_matrix, expect_shape
from blobgraph.ops.math.sums import narrowed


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
        row = tuple(range(self.axis % x.ndim, x.ndim))
        powers = np.exp(narrowed(x, x) - x.max(axis=row, keepdims=True, initial=-np.inf))
        return powers * (1 / powers.sum(axis=row, keepdims=True))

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
