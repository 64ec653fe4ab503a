"""Sums, means, norms and extremes over any choice of axes."""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.compiler.expressions.functions import arange
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Array, DType, Result, Shape, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_rank, expect_shape
from blobgraph.ops.math.sums import wide_sum
from blobgraph.proto.dtypes import limits_of, widened


def number_range(dtype: DType) -> tuple[float, float]:
    """The least and the greatest finite value."""
    limits = limits_of(dtype)
    return limits.min, limits.max


def first_of(flags: Array, axes: Shape) -> Result:
    """The flags, with only the first true one left of each set that these axes span."""
    spanned = tuple(size if at in axes else 1 for at, size in enumerate(flags.shape))
    places = arange(count := math.prod(spanned)).reshape(spanned)
    return places == np.where(flags, places, count).min(axes, keepdims=True, initial=count)


class _OverAxes(Operator):
    axes: tuple[int, ...] = ()
    keepdims: bool = True

    def reduced(self, x: Shaped) -> Shape:
        """The axes that are reduced, in rising order."""
        named = {checked_axis(axis, x.ndim, "axes") for axis in self.axes}
        return tuple(sorted(named) or range(x.ndim))

    def shape_of(self, x: Shaped, keepdims: bool) -> Shape:
        gone = self.reduced(x)
        sizes = enumerate(x.shape)
        return tuple(1 if at in gone else size for at, size in sizes if keepdims or at not in gone)

    def result(self, x: Spec) -> Spec:
        return x.with_shape(*self.shape_of(x, self.keepdims))

    def divisor(self, x: Array) -> int:
        return max(math.prod(x.shape[axis] for axis in self.reduced(x)), 1)

    def spread(self, y: Array, x: Array) -> Array:
        """A result, repeated along the axes that it was reduced over."""
        return np.broadcast_to(y.reshape(self.shape_of(x, keepdims=True)), x.shape)

    def mean(self, x: Array) -> Result:
        return wide_sum(x, self.reduced(x)) / self.divisor(x)

    def shaped(self, y: Array, x: Array) -> Result:
        return np.reshape(y, self.result(Spec.of(x)).shape)


class _Reduction(_OverAxes):
    def infer(self, x: Spec) -> Spec:
        return self.result(x)


class _ReductionGradient(_OverAxes):
    def infer(self, dy: Spec, x: Spec, y: Spec) -> Spec:
        for result in (dy, y):
            expect_shape("The result and its gradient", result, self.result(x).shape)
        return x


class ReduceSum(_Reduction):
    """The sum over `axes`, by default all. They stay as sizes of one with `keepdims`."""

    def run(self, x: Numbers) -> Result:
        return self.shaped(wide_sum(x, self.reduced(x)), x)

    gradient = via("ReduceSumGradient", "dy x.shape y.shape -> dx")


class ReduceSumGradient(_ReductionGradient):
    def run(self, dy: Numbers, x: Numbers, y: Numbers) -> Result:
        return self.spread(dy, x)


class ReduceMean(_Reduction):
    """The mean over `axes`, as in ReduceSum. That of nothing is zero."""

    def run(self, x: Floats) -> Result:
        return self.shaped(self.mean(x), x)

    gradient = via("ReduceMeanGradient", "dy x.shape y.shape -> dx")


class ReduceMeanGradient(_ReductionGradient):
    def run(self, dy: Floats, x: Floats, y: Floats) -> Result:
        return self.spread(dy / self.divisor(x), x)


class ReduceL1(_Reduction):
    """The sum of |x| over `axes`, as in ReduceSum."""

    def run(self, x: Floats) -> Result:
        return self.shaped(wide_sum(np.abs(x), self.reduced(x)), x)

    gradient = via("ReduceL1Gradient", "dy x y -> dx")


class ReduceL1Gradient(_ReductionGradient):
    def run(self, dy: Floats, x: Floats, y: Floats) -> Result:
        return self.spread(dy, x) * np.sign(x)


class ReduceL2(_Reduction):
    """The Euclidean length over `axes`, as in ReduceSum."""

    def run(self, x: Floats) -> Result:
        return self.shaped(np.sqrt(np.square(x, dtype=np.float64).sum(self.reduced(x))), x)

    gradient = via("ReduceL2Gradient", "dy x y -> dx")


class ReduceL2Gradient(_ReductionGradient):
    def run(self, dy: Floats, x: Floats, y: Floats) -> Result:
        return self.spread(dy, x) * np.where(x == 0, 0, x / self.spread(y, x))


def greatest(x: Array, axes: Shape | int) -> Result:
    """The maximum. That of nothing is the least finite number."""
    wide = x.astype(widened(x.dtype), copy=False)
    return wide.max(axes) if x.size else wide.max(axes, initial=number_range(x.dtype)[0])


class ReduceMax(_Reduction):
    """The maximum over `axes`, as in ReduceSum. Of those that tie, the first gets the gradient."""

    tables = (0,)  # so that the maximum of nothing is finite in a half type

    def run(self, x: Numbers) -> Result:
        return self.shaped(greatest(x, self.reduced(x)), x)

    gradient = via("ReduceMaxGradient", "dy x y -> dx")


class ReduceMin(_Reduction):
    """The minimum over `axes`, as in ReduceSum. Of those that tie, the first gets the gradient."""

    tables = ReduceMax.tables

    def run(self, x: Numbers) -> Result:
        axes, wide = self.reduced(x), x.astype(widened(x.dtype), copy=False)
        least = wide.min(axes) if x.size else wide.min(axes, initial=number_range(x.dtype)[1])
        return self.shaped(least, x)

    gradient = via("ReduceMinGradient", "dy x y -> dx")


def extreme_gradient(dy: Array, x: Array, y: Array, axes: Shape) -> Array:
    """dy where x first reaches the extreme y along the axes. Both must broadcast to x."""
    return np.where(first_of((x == y) | (x != x), axes), dy, 0)


class ReduceMaxGradient(_ReductionGradient):
    def run(self, dy: Numbers, x: Numbers, y: Numbers) -> Result:
        return extreme_gradient(self.spread(dy, x), x, self.spread(y, x), self.reduced(x))


class ReduceMinGradient(ReduceMaxGradient):
    pass


class Moments(_OverAxes):
    """The mean and the variance over `axes`, as in ReduceSum. Both divide by the count."""

    outputs = "mean variance"

    def infer(self, x: Spec) -> Specs:
        return self.result(x), self.result(x)

    def run(self, x: Floats) -> Arrays:
        mean = self.shaped(self.mean(x), x)
        return mean, self.shaped(self.mean((x - self.spread(mean, x)) ** 2), x)

    gradient = via("MomentsGradient", "dmean dvariance x mean -> dx")


class MomentsGradient(_OverAxes):
    def infer(self, dmean: Spec, dvariance: Spec, x: Spec, mean: Spec) -> Spec:
        for result in (dmean, dvariance, mean):
            expect_shape("The moments and their gradients", result, self.result(x).shape)
        return x

    def run(self, dmean: Floats, dvariance: Floats, x: Floats, mean: Floats) -> Result:
        dmean, dvariance, mean = (self.spread(array, x) for array in (dmean, dvariance, mean))
        return (dmean + 2 * dvariance * (x - mean)) / self.divisor(x)


class _MatrixMax(Operator):
    _axis: int

    def infer(self, x: Spec, *results: Spec) -> Spec:
        expect_rank("x", x, 3, 3)
        y = x.with_shape(*x.shape[: self._axis], *x.shape[self._axis + 1 :])
        for result in results:  # a gradient operator's y and dy
            expect_shape("The result and its gradient", result, y.shape)
        return x if results else y


class RowwiseMax(_MatrixMax):
    """The maximum of each row, in a batch of matrices."""

    _axis = 2

    def run(self, x: Numbers) -> Result:
        return greatest(x, self._axis)

    gradient = via("RowwiseMaxGradient", "x y dy -> dx")


class RowwiseMaxGradient(_MatrixMax):
    _axis = 2

    def run(self, x: Floats, y: Floats, dy: Floats) -> Result:
        y, dy = (np.expand_dims(result, self._axis) for result in (y, dy))
        return extreme_gradient(dy, x, y, (self._axis,))


class ColwiseMax(RowwiseMax):
    """The maximum of each column, in a batch of matrices."""

    _axis = 1

    gradient = via("ColwiseMaxGradient", "x y dy -> dx")


class ColwiseMaxGradient(RowwiseMaxGradient):
    _axis = 1
