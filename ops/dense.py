"""The fully connected layer."""

import math
from typing import NamedTuple

from blobgraph.errors import require
from blobgraph.graph.autograd import via
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import as_matrix, expect_size
from blobgraph.ops.sums import wide_sum


class DenseSizes(NamedTuple):
    rows: int
    inputs: int
    outputs: int


class _Dense(Operator):
    axis: int = 1
    axis_w: int = 1

    def weight_sizes(self, w: Shaped) -> tuple[int, int]:
        """The numbers of outputs and of inputs."""
        return as_matrix(w, self.axis_w, "axis_w")

    def sizes(self, x: Shaped, w: Shaped) -> DenseSizes:
        rows, inputs = as_matrix(x, self.axis)
        outputs, expected = self.weight_sizes(w)
        require(
            inputs == expected,
            f"Each row of x has {inputs} values, but the weights are made for {expected}. "
            f"For this input, dim_in must be {inputs}.",
        )
        return DenseSizes(rows, inputs, outputs)

    def output_shape(self, x: Shaped, w: Shaped) -> Shape:
        return (*x.shape[: self.axis], self.sizes(x, w).outputs)


class FC(_Dense):
    """x · wᵀ + b. The dimensions of x from `axis`, and of w from `axis_w`, count as one."""

    def infer(self, x: Spec, w: Spec, b: Spec) -> Spec:
        expect_size("The bias", b, self.sizes(x, w).outputs)
        return x.with_shape(*self.output_shape(x, w))

    def run(self, x: Floats, w: Floats, b: Floats) -> Result:
        rows, inputs, outputs = self.sizes(x, w)
        y: Array = x.reshape(rows, inputs) @ w.reshape(outputs, inputs).T + b.ravel()
        return y.reshape(self.output_shape(x, w))

    def flops(self, x: Spec, w: Spec, b: Spec) -> int:
        return 2 * math.prod(self.sizes(x, w))

    gradient = via("FCGradient", "x w dy -> dw db dx")


class FCGradient(_Dense):
    outputs = "dw db dx?"

    def infer(self, x: Spec, w: Spec, dy: Spec) -> Specs:
        rows, _, outputs = self.sizes(x, w)
        expect_size("dy", dy, rows * outputs)
        return w, w.with_shape(outputs), x

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        return 2 * (len(self.output_names) - 1) * math.prod(self.sizes(x, w))

    def run(self, x: Floats, w: Floats, dy: Floats) -> Arrays:
        rows, inputs, outputs = self.sizes(x, w)
        dy = dy.reshape(rows, outputs)
        dw, dx = dy.T @ x.reshape(rows, inputs), dy @ w.reshape(outputs, inputs)
        return dw.reshape(w.shape), wide_sum(dy, 0), dx.reshape(x.shape)


class _TransposedWeights(_Dense):
    def weight_sizes(self, w: Shaped) -> tuple[int, int]:
        inputs, outputs = super().weight_sizes(w)
        return outputs, inputs


class FCTransposed(_TransposedWeights, FC):
    """x · w + b: FC with the weights stored as [inputs, outputs]."""

    def run(self, x: Floats, w: Floats, b: Floats) -> Result:
        rows, inputs, outputs = self.sizes(x, w)
        y: Array = x.reshape(rows, inputs) @ w.reshape(inputs, outputs) + b.ravel()
        return y.reshape(self.output_shape(x, w))

    gradient = via("FCTransposedGradient", "x w dy -> dw db dx")


class FCTransposedGradient(_TransposedWeights, FCGradient):
    def run(self, x: Floats, w: Floats, dy: Floats) -> Arrays:
        rows, inputs, outputs = self.sizes(x, w)
        dy = dy.reshape(rows, outputs)
        dw, dx = x.reshape(rows, inputs).T @ dy, dy @ w.reshape(inputs, outputs).T
        return dw.reshape(w.shape), wide_sum(dy, 0), dx.reshape(x.shape)
