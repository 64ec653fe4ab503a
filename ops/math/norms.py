"""The size of a whole tensor, and scaling vectors to the size one."""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, Total, checked_axis, expect_size
from blobgraph.ops.math.sums import narrowed, wide_sum
from blobgraph.proto.dtypes import widened

LEAST_NORM = 1e-12  # keeps quotients by norms finite


class SumSqrElements(Total):
    """The sum of the squares of all elements, or with `average` their mean."""

    def infer(self, x: Spec) -> Spec:
        return Spec((), widened(x.dtype))

    def run(self, x: Floats) -> Result:
        return np.square(x, dtype=np.float64).sum() * self.factor(x)

    def gradient(self, g: Backward) -> None:
        g.emit("LpNormGradient", "x dy -> dx", inherit=False, p=2, average=self.average)


class _Lp(Total):
    p: int = 2

    def check_power(self) -> None:
        require(self.p in (1, 2), f"p={self.p} must be 1 or 2.")


class LpNorm(_Lp):
    """The sum of |x| ^ `p` over all elements, or with `average` the mean. No root is taken."""

    def infer(self, x: Spec) -> Spec:
        self.check_power()
        return Spec((1,), widened(x.dtype))

    def run(self, x: Floats) -> Result:
        return np.reshape((np.abs(x, dtype=np.float64) ** self.p).sum() * self.factor(x), 1)

    gradient = via("LpNormGradient", "x dy -> dx")


class LpNormGradient(_Lp):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        self.check_power()
        expect_size("dy", dy, 1)
        return x

    def run(self, x: Floats, dy: Floats) -> Result:
        return (np.sign(x) if self.p == 1 else 2 * x) * (dy.item() * self.factor(x))


class _Normalizing(Elementwise):
    axis: int = -1

    def infer(self, x: Spec, *dy: Spec) -> Spec:
        checked_axis(self.axis, x.ndim)
        return super().infer(x, *dy)

    def factors(self, x: Array) -> Result:
        norms = np.sqrt(np.square(x, dtype=np.float64).sum(axis=self.axis, keepdims=True))
        return narrowed(1 / np.maximum(norms, LEAST_NORM), x)


class Normalize(_Normalizing):
    """x with each vector along `axis` scaled to the Euclidean length one. Zeros stay zeros."""

    def run(self, x: Floats) -> Result:
        return x * self.factors(x)

    gradient = via("NormalizeGradient", "x dy -> dx")


class NormalizeGradient(_Normalizing):
    def run(self, x: Floats, dy: Floats) -> Result:
        factors = self.factors(x)
        y = x * factors
        return (dy - y * narrowed(wide_sum(y * dy, self.axis, keepdims=True), x)) * factors


class NormalizeL1(_Normalizing):
    """x with each vector along `axis` scaled so that its magnitudes sum to one, unless all zero."""

    def run(self, x: Floats) -> Result:
        norms = wide_sum(np.abs(x), self.axis, keepdims=True)
        return x / narrowed(np.where(norms == 0, 1, norms), x)
