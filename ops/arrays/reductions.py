"""Reductions and running totals along axes."""

import math
from typing import Any, Literal

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.arrays.settings import Configured, contents
from blobgraph.ops.common import checked_axis, expect_shape, expect_size
from blobgraph.ops.math.reductions import first_of, number_range
from blobgraph.ops.math.sums import wide_sum
from blobgraph.proto.dtypes import kind_of


class _Reducing(Operator):
    function: Literal["sum", "mean", "max", "min", "prod"] = "sum"
    keepdims: bool = True
    noop_with_empty_axes: bool = False

    def reduced(self, x: Shaped, axes: Shape) -> Shape:
        named = sorted({checked_axis(axis, x.ndim, "axes") for axis in axes})
        return tuple(named if named or self.noop_with_empty_axes else range(x.ndim))

    def shape_of(self, x: Shaped, axes: Shape, keepdims: bool) -> Shape:
        gone, sizes = self.reduced(x, axes), enumerate(x.shape)
        return tuple(1 if at in gone else size for at, size in sizes if keepdims or at not in gone)


class ReduceAxes(_Reducing, Configured):
    """A `function` of x over the `axes`, which stay as sizes of one with `keepdims`.

    No axes stand for all, unless `noop_with_empty_axes`. The maximum of no floats is -infinity.
    """

    def shape_for(self, x: Shaped, axes: Shape = (), *_: Any, **__: Any) -> Shape:
        require(not x.dtype.hasobject, "Strings cannot be reduced.")
        return self.shape_of(x, axes, self.keepdims)

    def sliced_with_result(self, axis: int, x: Spec, axes: Spec | None = None) -> list[int]:
        is_kept = self.keepdims and axis + x.ndim not in self.reduced(x, *contents(axes))
        return [0] if is_kept else []

    def run(self, x: Array, axes: Indices | None = None) -> Result:
        shape, gone = self.checked_shape(x, axes), self.reduced(x, *contents(axes))
        return np.reshape(self._over(x, gone), shape).astype(x.dtype)

    def _over(self, x: Array, axes: Shape) -> Result:
        if self.function == "prod":
            return np.prod(x, axes)
        if self.function == "sum":
            return wide_sum(x, axes)
        if self.function == "mean":
            return _mean(x, axes)
        limits = {"f": (-np.inf, np.inf), "b": (False, True)}.get(kind_of(x.dtype))
        least, most = limits or number_range(x.dtype)
        return x.max(axes, initial=least) if self.function == "max" else x.min(axes, initial=most)

    gradient = via("ReduceAxesGradient", "dy x y axes -> dx")


def _mean(x: Array, axes: Shape) -> Result:
    """That of integers is rounded towards zero. It is exact even if their sum would overflow."""
    count = math.prod(x.shape[axis] for axis in axes)
    if kind_of(x.dtype) == "f":
        return wide_sum(x, axes) / count
    terms, count = x.astype(np.int64), max(count, 1)
    rests = wide_sum(terms % count, axes)
    floor = wide_sum(terms // count, axes) + rests // count
    return np.where((floor < 0) & (rests % count != 0), floor + 1, floor)


class ReduceAxesGradient(_Reducing):
    def infer(self, dy: Spec, x: Spec, y: Spec, axes: Spec | None = None) -> Spec:
        expect_shape("dy", dy, y.shape)
        return x

    def run(self, dy: Floats, x: Floats, y: Floats, axes: Indices | None = None) -> Result:
        (named,) = contents(axes)
        expect_shape("y", y, self.shape_of(x, named, self.keepdims))
        gone, kept = self.reduced(x, named), self.shape_of(x, named, keepdims=True)
        dy, y = np.broadcast_to(dy.reshape(kept), x.shape), y.reshape(kept)
        if self.function in ("sum", "mean"):
            return dy if self.function == "sum" else dy / math.prod(x.shape[a] for a in gone)
        if self.function != "prod":
            return np.where(first_of(x == y, gone), dy, 0)
        is_zero = x == 0
        factors = np.where(is_zero, 1, x)
        has_other_zeros = is_zero.sum(gone, keepdims=True) > is_zero
        return np.where(has_other_zeros, 0, dy * factors.prod(gone, keepdims=True) / factors)


class _Accumulating(Operator):
    function: Literal["sum", "prod"] = "sum"
    exclusive: bool = False
    reverse: bool = False

    def in_order(self, x: Array, axis: Array) -> Array:
        """A view whose first axis is the one to go along."""
        moved = np.moveaxis(x, checked_axis(axis.item(), x.ndim), 0)
        return moved[::-1] if self.reverse else moved

    def accumulated(self, x: Array) -> Array:
        """Along the first axis. It starts with the result for no terms, and so is one longer."""
        start = np.full((1, *x.shape[1:]), self.function == "prod", x.dtype)
        return (np.cumsum if self.function == "sum" else np.cumprod)(np.concatenate([start, x]), 0)


class Cumulate(_Accumulating):
    """The running sums or products of x along `axis`.

    With `exclusive`, each leaves out its own term. With `reverse`, they start at the end.
    """

    def infer(self, x: Spec, axis: Spec) -> Spec:
        expect_size("The axis", axis, 1)
        return x

    def run(self, x: Numbers, axis: Indices) -> Result:
        y, totals = np.empty_like(x), self.accumulated(self.in_order(x, axis))
        self.in_order(y, axis)[...] = totals[:-1] if self.exclusive else totals[1:]
        return y

    gradient = via("CumulateGradient", "dy x axis -> dx")


class CumulateGradient(_Accumulating):
    def infer(self, dy: Spec, x: Spec, axis: Spec) -> Spec:
        expect_shape("dy", dy, x.shape)
        expect_size("The axis", axis, 1)
        return x

    def run(self, dy: Floats, x: Floats, axis: Indices) -> Result:
        dx = np.empty_like(x)
        terms, arriving, results = (self.in_order(each, axis) for each in (x, dy, dx))
        before, is_sum = self.accumulated(terms), self.function == "sum"
        carried = np.zeros(terms.shape[1:], x.dtype)
        for at in reversed(range(len(terms))):
            carried = carried if self.exclusive else carried + arriving[at]
            results[at] = carried if is_sum else carried * before[at]
            carried = carried if is_sum else carried * terms[at]
            carried = carried + arriving[at] if self.exclusive else carried
        return dx
