"""Picking slices by index, and putting them back. Negative indices count from the end."""

import math

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Alike, Flags, Floats, Indices, Numbers
from blobgraph.graph.spec import INT64, Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import check_indices, checked_axis, expect_rank, expect_shape, expect_size
from blobgraph.ops.math.sums import scattered_sum
from blobgraph.ops.shape.copies import Identity


def rows_at(indices: Array, count: int) -> Array:
    """The indices as a flat list of non-negative rows, once all are seen to be in range."""
    check_indices("The index", indices, count, -count)
    return indices.ravel().astype(np.intp) % max(count, 1)


def expect_slices(role: str, slices: Shaped, indices: Shaped, table: Shaped) -> None:
    """Refuse anything but one row of the table for each index."""
    expect_rank("The table", table, 1)
    expect_shape(role, slices, indices.shape + table.shape[1:])


class _Gathering(Operator):
    axis: int = 0
    match_outer: bool = False

    def picked_shape(self, data: Shaped, indices: Shaped) -> Shape:
        axis = checked_axis(self.axis, data.ndim)
        outer, inner = data.shape[:axis], data.shape[axis + 1 :]
        if not self.match_outer:
            return outer + indices.shape + inner
        require(indices.shape[:axis] == outer, f"The indices' shape must start with {list(outer)}.")
        return indices.shape + inner

    def selection(self, data: Array, indices: Array) -> tuple[Shape, tuple[Array, Array]]:
        """The data's shape as [outer, axis, inner], and the index into its first two axes."""
        axis = self.axis % data.ndim
        outer, length = math.prod(data.shape[:axis]), data.shape[axis]
        count = math.prod(indices.shape[axis * self.match_outer :])
        picks = rows_at(indices, length).reshape(outer if self.match_outer else 1, count)
        return (outer, length, math.prod(data.shape[axis + 1 :])), (
            np.arange(outer)[:, None],
            picks,
        )


class Gather(_Gathering):
    """The slices of `data` at `indices` along `axis`. Along axis 0, the gradient is sparse.

    With `match_outer`, the indices begin with the data's dimensions before the axis.
    `dense_gradient` makes the gradient dense along axis 0 too.
    """

    dense_gradient: bool = False

    def infer(self, data: Spec, indices: Spec) -> Spec:
        return data.with_shape(*self.picked_shape(data, indices))

    def run(self, data: Array, indices: Indices) -> Result:
        shape, index = self.selection(data, indices)
        return data.reshape(shape)[index].reshape(self.picked_shape(data, indices))

    def gradient(self, g: Backward) -> None:
        if self.axis != 0:
            g.emit("BatchGatherGradient", "data.shape indices dy -> ddata", axis=self.axis)
        elif self.dense_gradient:
            g.emit("SparseToDense", "indices dy data.shape -> ddata")
        else:
            g.pass_on_sparse(0, g.input(1), g.output_gradient())


class BatchGather(Gather):
    """Gather along axis 1, so from each example of a batch. The gradient is dense."""

    axis: int = 1

    def gradient(self, g: Backward) -> None:
        g.emit("BatchGatherGradient", "data.shape indices dy -> ddata")


class BatchGatherGradient(_Gathering):
    axis: int = 1

    def infer(self, data: Spec, indices: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.picked_shape(data, indices))
        return data

    def run(self, data: Floats, indices: Indices, dy: Floats) -> Result:
        shape, index = self.selection(data, indices)
        rows = dy.reshape(shape[0], index[1].shape[1], shape[2])
        return scattered_sum(shape, index, rows).reshape(data.shape)


class SparseToDense(Operator):
    """Zeros, with `values[i]` added to row `indices[i]`.

    There are as many rows as `like` has, or `output_first_dim`, or else as the indices need.
    """

    output_first_dim: int = 0

    def row_count(self, like: Shaped | None) -> int | None:
        return like.shape[0] if like is not None else self.output_first_dim or None

    def infer(self, indices: Spec, values: Spec, like: Spec | None = None) -> Spec | None:
        expect_shape("The values", values, indices.shape + values.shape[indices.ndim :])
        expect_rank("`like`", like or Spec((1,)), 1)
        rows = self.row_count(like)
        return None if rows is None else values.with_shape(rows, *values.shape[indices.ndim :])

    def run(self, indices: Indices, values: Numbers, like: Array | None = None) -> Result:
        count, row = self.row_count(like), values.shape[indices.ndim :]
        if count is None:  # then there is no end from which a negative index could count
            count = int(indices.max(initial=-1)) + 1
            require(indices.min(initial=0) >= 0, f"The index {indices.min(initial=0)} is negative.")
        spec = Spec((count, *row))
        spec.check_limits()
        return scattered_sum(
            spec.shape, rows_at(indices, count), values.reshape(indices.size, *row)
        )

    def gradient(self, g: Backward) -> None:
        g.emit("Gather", "dy indices -> dvalues")


class EnsureDense(Identity):
    """A copy of x whose gradient is dense, even if it is only ever gathered from."""

    def gradient(self, g: Backward) -> None:
        g.pass_on(0, g.output_gradient())


class ScatterAssign(Operator):
    """table[indices] = slices, in place. Of repeated indices, the last one counts."""

    updates = {0: 0}  # noqa: RUF012

    def infer(self, table: Spec, indices: Spec, slices: Spec) -> Spec:
        expect_rank("The table", table, 1)
        expect_size("The slices", slices, indices.size * math.prod(table.shape[1:]))
        return table

    def run(self, table: Alike, indices: Indices, slices: Alike) -> Result:
        rows, last = np.unique(rows_at(indices, len(table))[::-1], return_index=True)
        table[rows] = slices.reshape(indices.size, *table.shape[1:])[::-1][last]
        return table


class CopyRowsToTensor(Operator):
    """table[indices] = row, in place."""

    updates = {0: 0}  # noqa: RUF012

    def infer(self, table: Spec, indices: Spec, row: Spec) -> Spec:
        expect_rank("The table", table, 1)
        expect_shape("The row", row, table.shape[1:])
        return table

    def run(self, table: Alike, indices: Indices, row: Alike) -> Result:
        table[rows_at(indices, len(table))] = row
        return table


class RemoveDataBlocks(Operator):
    """The data without the rows at `indices`."""

    def infer(self, data: Spec, indices: Spec) -> None:
        expect_rank("The data", data, 1)
        require(indices.dtype.kind == "i" or not indices.size, "The indices must be integers.")

    def run(self, data: Array, indices: Numbers) -> Result:
        return np.delete(data, rows_at(indices, len(data)), axis=0)


class BatchPermutation(Operator):
    """The batch in another order: y[i] = x[order[i]]."""

    gradient = via("BatchPermutationGradient", "order dy -> dx")

    def infer(self, x: Spec, order: Spec) -> Spec:
        expect_rank("x", x, 1)
        expect_shape("The order", order, x.shape[:1])
        return x

    def run(self, x: Array, order: Indices) -> Result:
        check_indices("The index", order, len(x))
        return x[order]


class BatchPermutationGradient(Operator):
    def infer(self, order: Spec, dy: Spec) -> Spec:
        expect_rank("dy", dy, 1)
        expect_shape("The order", order, dy.shape[:1])
        return dy

    def run(self, order: Indices, dy: Floats) -> Result:
        check_indices("The index", order, len(dy))
        if not np.bincount(order, minlength=len(dy)).all():
            return scattered_sum(dy.shape, order, dy)
        gradient = np.empty_like(dy)
        gradient[order] = dy  # much faster, but only right if no index repeats
        return gradient


class BooleanMask(Operator):
    """The rows of `data` where `mask` is True, and their positions."""

    outputs = "y positions?"
    gradient = via("BooleanMaskGradient", "mask dy -> ddata")

    def infer(self, data: Spec, mask: Spec) -> None:
        expect_rank("The data", data, 1)
        expect_shape("The mask", mask, data.shape[:1])

    def run(self, data: Array, mask: Flags) -> Arrays:
        return data[mask], np.flatnonzero(mask).astype(INT64)


class BooleanMaskGradient(Operator):
    def infer(self, mask: Spec, dy: Spec) -> Spec:
        expect_rank("The mask", mask, 1, 1)
        expect_rank("dy", dy, 1)
        return dy.with_shape(mask.size, *dy.shape[1:])

    def run(self, mask: Flags, dy: Floats) -> Result:
        expect_shape("dy", dy, (int(mask.sum()), *dy.shape[1:]))
        gradient = np.zeros((len(mask), *dy.shape[1:]), dy.dtype)
        gradient[mask] = dy
        return gradient


class BooleanUnmask(Operator):
    """The reverse of several BooleanMasks. The inputs are pairs of a mask and its values.

    Each position takes the next value of the first mask that is True there.
    """

    def infer(self, *pairs: Spec) -> Spec:
        require(len(pairs) % 2 == 0, "It takes pairs of a mask and its values.")
        first, kind = pairs[:2]
        expect_rank("A mask", first, 1, 1)
        for mask, values in zip(pairs[::2], pairs[1::2]):
            require(mask.dtype == bool, f"A mask must hold booleans, but is {mask}.")
            require(values.dtype == kind.dtype, f"{values} and {kind} must have one dtype.")
            expect_shape("Each mask, like the first,", mask, first.shape)
            expect_rank("The values", values, 1, 1)
        return kind.with_shape(first.size)

    def run(self, mask: Flags, values: Array, *more: Array) -> Result:
        y, is_free = np.empty(len(mask), values.dtype), np.ones(len(mask), bool)
        for own_mask, own_values in zip((mask, *more[::2]), (values, *more[1::2])):
            places = own_mask & is_free
            expect_size("For its mask, a list of values", own_values, int(places.sum()))
            y[places], is_free = own_values, is_free & ~places
        require(not is_free.any(), f"No mask is True at {np.flatnonzero(is_free)[:1].tolist()}.")
        return y
