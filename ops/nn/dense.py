"""The fully connected layer, and the one that scales and shifts each column."""

import math
from typing import NamedTuple

from blobgraph.autograd import via
from blobgraph.compiler.expansion import make
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs, SumsOfProducts
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import as_matrix, expect_shape, expect_size
from blobgraph.ops.math.sums import wide_sum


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

    def products(self) -> SumsOfProducts:
        flags = {"axis_a": self.axis, "axis_b": self.axis_w, "trans_b": type(self) is FC}
        bare = make("MatMul", ["x", "w"], ["y"], **flags)
        return SumsOfProducts(bare, {0: (0, 1)}, sample_axes=(self.axis,))

    gradient = via("FCGradient", "x w dy -> dw db dx")


class FCGradient(_Dense):
    outputs = "dw db dx?"

    def infer(self, x: Spec, w: Spec, dy: Spec) -> Specs:
        rows, _, outputs = self.sizes(x, w)
        expect_size("dy", dy, rows * outputs)
        return w, w.with_shape(outputs), x

    def flops(self, x: Spec, w: Spec, dy: Spec) -> int:
        return 2 * (len(self.output_names) - 1) * math.prod(self.sizes(x, w))

    def products(self) -> SumsOfProducts:
        return SumsOfProducts(self, {0: (0, 2), 2: (1, 2)})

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


class _PerColumn(Operator):
    axis: int = 1

    def check(self, x: Spec, *vectors: Spec) -> None:
        columns = as_matrix(x, self.axis)[1]
        for vector in vectors:
            expect_shape(f"For rows of {columns} values, each parameter", vector, (columns,))


class ElementwiseLinear(_PerColumn):
    """x * w + b, with a pair for each column. The dimensions of x from `axis` count as one."""

    keeps_shape = True

    def infer(self, x: Spec, w: Spec, b: Spec) -> Spec:
        self.check(x, w, b)
        return x

    def run(self, x: Floats, w: Floats, b: Floats) -> Result:
        return (x.reshape(as_matrix(x, self.axis)) * w + b).reshape(x.shape)

    gradient = via("ElementwiseLinearGradient", "dy x w -> dx dw db")


class ElementwiseLinearGradient(_PerColumn):
    outputs = "dx dw db"

    def infer(self, dy: Spec, x: Spec, w: Spec) -> Specs:
        self.check(x, w)
        expect_shape("dy", dy, x.shape)
        return x, w, w

    def run(self, dy: Floats, x: Floats, w: Floats) -> Arrays:
        rows, drows = (array.reshape(as_matrix(x, self.axis)) for array in (x, dy))
        return (drows * w).reshape(x.shape), wide_sum(drows * rows, 0), wide_sum(drows, 0)
