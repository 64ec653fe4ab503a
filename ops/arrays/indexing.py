"""Indexing by element or by several axes, which comes down to gathering and scattering rows."""

import math
from typing import Literal

import numpy as np

from blobgraph.autograd import Backward, no_gradient, via
from blobgraph.compiler.expressions.functions import arange, ready_for
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Alike, Floats, Indices, Numbers
from blobgraph.graph.spec import INT64, Array, Result, Shape, Shaped, Spec, dense_strides
from blobgraph.ops.arrays.settings import Configured, contents
from blobgraph.ops.common import check_indices, checked_axis, expect_rank, expect_shape, with_size
from blobgraph.ops.sparse.indexing import expect_slices, rows_at
from blobgraph.proto.dtypes import is_float


def _from_the_front(indices: Array, size: int) -> Result:
    if not indices.size:
        return indices
    indices = ready_for(size, indices)
    check_indices("The index", indices, size, -size)
    return np.where(indices < 0, indices + size, indices).astype(INT64)


def _counter(shape: Shape, axis: int) -> Result:
    """The position along this axis, ready to broadcast to the shape."""
    return arange(shape[axis]).reshape(shape[axis], *[1] * (len(shape) - axis - 1))


def _offsets(places: list[Result], shape: Shape) -> Result:
    pairs = zip(places, dense_strides(shape))
    return sum(ready_for(shape, at) * stride if at.size else at for at, stride in pairs)


class ElementOffsets(Operator):
    """For each of the indices along `axis`, the place in the flattened x that it stands for.

    Along the other axes, the index's own position counts.
    """

    axis: int = 0

    def infer(self, x: Spec, indices: Spec) -> Spec:
        axis = checked_axis(self.axis, x.ndim)
        expect_rank("The indices, like x,", indices, x.ndim, x.ndim)
        fits = all(indices.shape[at] <= x.shape[at] for at in range(x.ndim) if at != axis)
        require(fits, f"The indices may be larger than x only along axis {axis}.")
        return Spec(indices.shape, INT64)

    def run(self, x: Array, indices: Indices) -> Result:
        axis = self.axis % x.ndim
        places = [_counter(indices.shape, at) for at in range(x.ndim)]
        places[axis] = _from_the_front(indices, x.shape[axis])
        return _offsets(places, x.shape)

    gradient = no_gradient


class RowOffsets(Operator):
    """x with the axes that `indices` address joined into one, and the row that each index names.

    An index lies along the last axis of `indices`. Their first `batch_dims` axes are those of x.
    """

    outputs = "table rows"
    batch_dims: int = 0

    def table_shape(self, x: Shaped, indices: Shaped) -> Shape:
        batch = self.batch_dims
        require(0 <= batch < indices.ndim, f"batch_dims={batch} is past the indices' dimensions.")
        depth = batch + indices.shape[-1]
        require(batch < depth <= x.ndim, f"An index of {indices.shape[-1]} numbers does not fit x.")
        require(x.shape[:batch] == indices.shape[:batch], "The batch dimensions must be equal.")
        return math.prod(x.shape[:depth]), *x.shape[depth:]

    def infer(self, x: Spec, indices: Spec) -> Specs:
        return x.with_shape(*self.table_shape(x, indices)), Spec(indices.shape[:-1], INT64)

    def run(self, x: Array, indices: Indices) -> Arrays:
        batch, places = self.batch_dims, list(np.moveaxis(indices, -1, 0))
        counters = [_counter(indices.shape[:-1], at) for at in range(batch)]
        counters += map(_from_the_front, places, x.shape[batch:])
        return x.reshape(self.table_shape(x, indices)), _offsets(counters, x.shape[: len(counters)])

    def gradient(self, g: Backward) -> None:
        g.ignore(1)
        g.emit("ResizeLike", "dtable x.shape -> dx", inherit=False)


_COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class _Scattering(Operator):
    reduction: Literal["none", "add", "mul", "max", "min"] = "none"


class ScatterRows(_Scattering):
    """A copy of the table, with the `updates` written to its `rows`, or combined with those."""

    def infer(self, table: Spec, rows: Spec, updates: Spec) -> Spec:
        expect_slices("The updates", updates, rows, table)
        return table

    def run(self, table: Alike, rows: Indices, updates: Alike) -> Result:
        y, places = table.copy(), rows_at(rows, len(table))
        updates = updates.reshape(len(places), *table.shape[1:])
        if self.reduction == "none":
            y[places] = updates
        else:
            _COMBINE[self.reduction].at(y, places, updates)
        return y

    gradient = via("ScatterRowsGradient", "dy y table rows updates -> dtable dupdates")


class ScatterRowsGradient(_Scattering):
    outputs = "dtable dupdates"

    def infer(self, dy: Spec, y: Spec, table: Spec, rows: Spec, updates: Spec) -> Specs:
        expect_slices("The updates", updates, rows, table)
        for result in (dy, y):
            expect_shape("The result and its gradient", result, table.shape)
        return table, updates

    def run(self, dy: Floats, y: Floats, table: Floats, rows: Indices, updates: Floats) -> Arrays:
        # The table's own rows count as the first updates.
        places = np.concatenate([np.arange(len(table)), rows_at(rows, len(table))])
        terms = np.concatenate([table, updates.reshape(rows.size, *table.shape[1:])])
        gradients = dy[places] * self._slopes(y, places, terms)
        return gradients[: len(table)], gradients[len(table) :].reshape(updates.shape)

    def _slopes(self, y: Array, places: Array, terms: Array) -> Result:
        def totals(function: np.ufunc, values: Array) -> Result:
            results = np.full(y.shape, function.identity or 0, np.float64)
            function.at(results, places, values)
            return results[places]

        if self.reduction == "add":
            return 1
        if self.reduction == "none":
            order = np.broadcast_to(_counter(terms.shape, 0), terms.shape)
            return order == totals(np.maximum, order)
        if self.reduction == "mul":
            factors = np.where(is_zero := terms == 0, 1, terms)
            return (totals(np.add, is_zero) == is_zero) * totals(np.multiply, factors) / factors
        return (wins := terms == y[places]) / totals(np.add, wins)


class SortedPositions(Configured):
    """The positions of the `k` greatest values along `axis`, or without `largest` of the least.

    They are in order, and of equal values the earlier comes first.
    """

    axis: int = -1
    largest: bool = True

    def shape_for(self, x: Shaped, *settings: Shape, **_: object) -> Shape:
        axis, (k,) = checked_axis(self.axis, x.ndim), settings
        require(len(k) == 1 and 0 <= k[0] <= x.shape[axis], f"k must be 0 to {x.shape[axis]}.")
        return with_size(x.shape, axis, *k)

    def infer(self, x: Spec, *settings: Spec) -> Spec | None:
        spec = super().infer(x, *settings)
        return spec and Spec(spec.shape, INT64)

    def run(self, x: Numbers, k: Indices) -> Result:
        self.checked_shape(x, k)
        falling = -x if is_float(x.dtype) else ~x  # negating would wrap some integers round
        order = np.argsort(falling if self.largest else x, self.axis, kind="stable")
        return order.take(np.arange(*contents(k)[0]), self.axis)

    gradient = no_gradient


class NonZero(Operator):
    """The positions of the elements that are not zero, with a row for each axis of x."""

    def run(self, x: Array) -> Result:
        return np.argwhere(x).T.astype(INT64)

    gradient = no_gradient


class UniqueSlices(Operator):
    """Where each distinct slice along `axis` first occurs; which of them each slice is; and how
    often each occurs. They are `sorted` by value, or else by their first occurrence.
    """

    outputs = "firsts inverse counts"
    axis: int = 0
    sorted: bool = True

    def run(self, x: Numbers) -> Arrays:
        _, firsts, inverse, counts = np.unique(x, True, True, True, checked_axis(self.axis, x.ndim))
        order = np.arange(len(firsts)) if self.sorted else np.argsort(firsts)
        return firsts[order], np.argsort(order)[inverse.ravel()], counts[order]

    gradient = no_gradient
