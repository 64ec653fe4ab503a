"""Softmax."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, as_matrix, expect_shape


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
