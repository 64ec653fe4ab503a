"""Summed-area tables."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape


def _table_spec(x: Spec) -> Spec:
    expect_rank("x", x, 4, 4)
    return x.with_shape(*x.shape[:2], x.shape[2] + 1, x.shape[3] + 1)


def _running_sums(x: Array) -> Result:
    return x.cumsum(axis=2, dtype=np.float64).cumsum(axis=3)


class IntegralImage(Operator):
    """y[n, c, i, j] is the sum of x[n, c, :i, :j], so y has one row and one column more than x."""

    gradient = via("IntegralImageGradient", "x.shape dy -> dx")

    def infer(self, x: Spec) -> Spec:
        return _table_spec(x)

    def run(self, x: Floats) -> Result:
        return np.pad(_running_sums(x), [(0, 0), (0, 0), (1, 0), (1, 0)])


class IntegralImageGradient(Operator):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, _table_spec(x).shape)
        return x

    def run(self, x: Floats, dy: Floats) -> Result:
        return _running_sums(dy[..., :0:-1, :0:-1])[..., ::-1, ::-1]
