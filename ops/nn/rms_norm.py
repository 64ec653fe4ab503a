"""Normalization by the root mean square (Zhang and Sennrich, 2019)."""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.common import as_matrix, expect_shape, expect_size
from blobgraph.ops.math.sums import narrowed, row_means, wide_sum


class _RootMeanSquare(Operator):
    axis: int = 1
    eps: float = 0.0

    def check(self, x: Spec, scale: Spec) -> Spec:
        """Returns the spec of the inverse roots."""
        require(self.eps >= 0, f"eps={self.eps:g} must not be negative.")
        expect_size("The scale", scale, as_matrix(x, self.axis)[1])
        return x.with_shape(*x.shape[: self.axis])

    def rows(self, x: Array) -> Array:
        """A matrix of at least float32, since the squares of float16 overflow from 256 on."""
        return narrowed(x, x).reshape(as_matrix(x, self.axis))


class RMSNorm(_RootMeanSquare):
    """scale * x / sqrt(mean(x * x) + `eps`), plus an optional bias; and the inverse of that root.

    The mean is over the dimensions from `axis` onwards.
    """

    outputs = "y inverse_root?"
    keeps_shape = True

    def infer(self, x: Spec, scale: Spec, bias: Spec | None = None) -> Specs:
        expect_shape("The bias, like the scale,", bias, scale.shape)
        return x, self.check(x, scale)

    def run(self, x: Floats, scale: Floats, bias: Floats | None = None) -> Arrays:
        rows = self.rows(x)
        squares = wide_sum(np.square(rows, dtype=np.float64), 1, keepdims=True)
        inverse_root = narrowed(1 / np.sqrt(squares / max(rows.shape[1], 1) + self.eps), x)
        y = rows * inverse_root * scale.ravel()
        y = y if bias is None else y + bias.ravel()
        return y.reshape(x.shape), inverse_root.reshape(x.shape[: self.axis])

    def gradient(self, g: Backward) -> None:
        require(
            len(self.output_names) == 2, "Its gradient needs the inverse root. Add that output."
        )
        g.emit("RMSNormGradient", "dy x scale inverse_root -> dx dscale dbias")


class RMSNormGradient(_RootMeanSquare):
    outputs = "dx dscale dbias?"

    def infer(self, dy: Spec, x: Spec, scale: Spec, inverse_root: Spec) -> Specs:
        expect_shape("The inverse root", inverse_root, self.check(x, scale).shape)
        expect_shape("dy", dy, x.shape)
        return x, scale, scale

    def run(self, dy: Floats, x: Floats, scale: Floats, inverse_root: Floats) -> Arrays:
        drows, factor = self.rows(dy), inverse_root.reshape(inverse_root.size, 1)
        normal, dnormal = self.rows(x) * factor, drows * scale.ravel()
        dx = (dnormal - normal * row_means(dnormal * normal)) * factor
        sums = (wide_sum(terms, 0).reshape(scale.shape) for terms in (drows * normal, drows))
        return dx.reshape(x.shape), *sums
