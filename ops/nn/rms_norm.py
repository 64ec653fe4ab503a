"""Normalization by the root mean square (Zhang and Sennrich, 2019)."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import as_matrix, expect_shape, expect_size


def _means(rows: Array) -> Result:
    sums = rows.sum(axis=1, keepdims=True, dtype=np.float64)
    return (sums / max(rows.shape[1], 1)).astype(rows.dtype)


class _RootMeanSquare(Operator):
    axis: int = 1
    epsilon: float = 1e-6

    def check(self, x: Spec, scale: Spec) -> None:
        require(self.epsilon >= 0, f"epsilon={self.epsilon:g} must not be negative.")
        expect_size("The scale", scale, as_matrix(x, self.axis)[1])

    def rows(self, x: Array) -> Array:
        """A matrix of at least float32, since the squares of float16 overflow from 256 on."""
        return x.reshape(as_matrix(x, self.axis)).astype(np.promote_types(x.dtype, np.float32))

    def inverse_root(self, rows: Array) -> Result:
        return 1 / np.sqrt(_means(rows * rows) + self.epsilon)


class RMSNorm(_RootMeanSquare):
    """scale * x / sqrt(mean(x * x) + epsilon), with the mean over the dimensions from `axis` on."""

    keeps_shape = True

    def infer(self, x: Spec, scale: Spec) -> Spec:
        self.check(x, scale)
        return x

    def run(self, x: Floats, scale: Floats) -> Result:
        rows = self.rows(x)
        return (rows * self.inverse_root(rows) * scale.reshape(scale.size)).reshape(x.shape)

    gradient = via("RMSNormGradient", "dy x scale -> dx dscale")


class RMSNormGradient(_RootMeanSquare):
    outputs = "dx dscale"

    def infer(self, dy: Spec, x: Spec, scale: Spec) -> Specs:
        self.check(x, scale)
        expect_shape("dy", dy, x.shape)
        return x, scale

    def run(self, dy: Floats, x: Floats, scale: Floats) -> Arrays:
        rows, drows = self.rows(x), self.rows(dy)
        inverse_root = self.inverse_root(rows)
        normal, dnormal = rows * inverse_root, drows * scale.reshape(scale.size)
        dx = (dnormal - normal * _means(dnormal * normal)) * inverse_root
        dscale = (drows * normal).sum(axis=0, dtype=np.float64).astype(scale.dtype)
        return dx.reshape(x.shape), dscale.reshape(scale.shape)
