"""Sums, means and maxima over a tensor's first or last dimensions."""

import math

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.compiler.expressions.functions import arange
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_shape, expect_size
from blobgraph.ops.math.reductions import ReduceMax, extreme_gradient, greatest, number_range
from blobgraph.ops.math.sums import wide_sum
from blobgraph.sizes import largest


class _AtEnd(Operator):
    """It sees x as a matrix with one row for each result."""

    num_reduce_dim: int = 1
    _is_front = False

    def split(self, x: Shaped) -> tuple[Shape, int]:
        """The result's shape, and how many elements go into each of its values."""
        count = self.num_reduce_dim
        require(0 <= count <= x.ndim, f"num_reduce_dim={count} must lie from 0 to {x.ndim}.")
        if self._is_front:
            return x.shape[count:], math.prod(x.shape[:count])
        return x.shape[: x.ndim - count], math.prod(x.shape[x.ndim - count :])

    def result(self, x: Spec, lengths: Spec | None) -> Spec:
        y = x.with_shape(*self.split(x)[0])
        expect_size("With one for each result, the lengths", lengths, y.size)
        return y

    def rows(self, x: Array) -> Array:
        shape, width = self.split(x)
        count = math.prod(shape)
        return x.reshape(width, count).T if self._is_front else x.reshape(count, width)

    def from_rows(self, rows: Array, x: Array) -> Array:
        rows = np.broadcast_to(rows, self.rows(x).shape)
        return (rows.T if self._is_front else rows).reshape(x.shape)

    def within(self, rows: Array, x: Array, lengths: Array | None, fill: float = 0) -> Array:
        """The rows, with `fill` past their lengths."""
        if lengths is None:
            return rows
        width = self.split(x)[1]
        check_indices("The length", lengths, width + 1)
        return np.where(arange(width) < lengths.reshape(-1, 1), rows, rows.dtype.type(fill))

    def divisors(self, x: Array, lengths: Array | None) -> Result:
        return largest(self.split(x)[1], 1) if lengths is None else np.maximum(lengths.ravel(), 1)


class _Forward(_AtEnd):
    def infer(self, x: Spec, lengths: Spec | None = None) -> Spec:
        return self.result(x, lengths)

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "dy x.shape lengths -> dx")


class _Backward(_AtEnd):
    def infer(self, dy: Spec, x: Spec, lengths: Spec | None = None) -> Spec:
        expect_shape("dy", dy, self.result(x, lengths).shape)
        return x


class ReduceBackSum(_Forward):
    """The sum over the last `num_reduce_dim` dimensions.

    Optional lengths, one for each result, say how many of its elements count.
    """

    def run(self, x: Numbers, lengths: Indices | None = None) -> Result:
        return wide_sum(self.within(self.rows(x), x, lengths), 1).reshape(self.split(x)[0])


class ReduceBackSumGradient(_Backward):
    def run(self, dy: Numbers, x: Numbers, lengths: Indices | None = None) -> Result:
        return self.from_rows(self.within(dy.reshape(-1, 1), x, lengths), x)


class ReduceBackMean(_Forward):
    """The mean over the last dimensions, as in ReduceBackSum. That of nothing is zero."""

    def run(self, x: Numbers, lengths: Indices | None = None) -> Result:
        sums = wide_sum(self.within(self.rows(x), x, lengths), 1)
        return (sums / self.divisors(x, lengths)).reshape(self.split(x)[0])


class ReduceBackMeanGradient(_Backward):
    def run(self, dy: Numbers, x: Numbers, lengths: Indices | None = None) -> Result:
        shares = (dy.ravel() / self.divisors(x, lengths)).astype(dy.dtype)
        return self.from_rows(self.within(shares.reshape(-1, 1), x, lengths), x)


class ReduceBackMax(_Forward):
    """The maximum over the last dimensions, as in ReduceBackSum.

    That of nothing is the least finite number. Of those that tie, the first gets the gradient.
    """

    tables = ReduceMax.tables

    def run(self, x: Numbers, lengths: Indices | None = None) -> Result:
        rows = self.within(self.rows(x), x, lengths, fill=number_range(x.dtype)[0])
        return greatest(rows, 1).reshape(self.split(x)[0])

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "dy x y lengths -> dx")


class ReduceBackMaxGradient(_AtEnd):
    def infer(self, dy: Spec, x: Spec, y: Spec, lengths: Spec | None = None) -> Spec:
        for result in (dy, y):
            expect_shape("The result and its gradient", result, self.result(x, lengths).shape)
        return x

    def run(self, dy: Numbers, x: Numbers, y: Numbers, lengths: Indices | None = None) -> Result:
        rows = extreme_gradient(dy.reshape(-1, 1), self.rows(x), y.reshape(-1, 1), (1,))
        return self.from_rows(self.within(rows, x, lengths), x)


class ReduceFrontSum(ReduceBackSum):
    """ReduceBackSum over the first `num_reduce_dim` dimensions."""

    _is_front = True


class ReduceFrontSumGradient(ReduceBackSumGradient):
    _is_front = True


class ReduceFrontMean(ReduceBackMean):
    """ReduceBackMean over the first `num_reduce_dim` dimensions."""

    _is_front = True


class ReduceFrontMeanGradient(ReduceBackMeanGradient):
    _is_front = True


class ReduceFrontMax(ReduceBackMax):
    """ReduceBackMax over the first `num_reduce_dim` dimensions."""

    _is_front = True


class ReduceFrontMaxGradient(ReduceBackMaxGradient):
    _is_front = True
