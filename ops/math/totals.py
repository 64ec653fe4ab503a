"""The sum or the mean of all elements."""

import numpy as np

from blobgraph.autograd import Backward, no_gradient
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import (
    Total,
    expect_size,
)
from blobgraph.ops.math.sums import wide_sum
from blobgraph.proto.dtypes import is_float


class SumElements(Total):
    """The sum of all elements, or with `average` their mean."""

    def infer(self, x: Spec) -> Spec:
        require(is_float(x.dtype) or not self.average, "Only floats can be averaged.")
        return x.with_shape()

    def run(self, x: Numbers) -> Result:
        return wide_sum(x) * self.factor(x)

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "x.shape dy -> dx")


class SumElementsInt(SumElements):
    """SumElements, under the name that Caffe2 has for integers."""

    gradient = no_gradient  # type: ignore[assignment]


class SumElementsGradient(Total):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_size("dy", dy, 1)
        return x

    def run(self, x: Floats, dy: Floats) -> Result:
        return np.broadcast_to(dy.reshape(()) * self.factor(x), x.shape)


class AveragedLoss(SumElements):
    """The mean of all elements."""

    average: bool = True


class AveragedLossGradient(SumElementsGradient):
    average: bool = True
