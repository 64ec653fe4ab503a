"""Picking slices by index, and putting them back. Negative indices count from the end."""

import math

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.autograd import Backward
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import check_indices, checked_axis, expect_rank, expect_shape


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
    """

    def infer(self, data: Spec, indices: Spec) -> Spec:
        return data.with_shape(*self.picked_shape(data, indices))

    def run(self, data: Array, indices: Indices) -> Result:
        shape, index = self.selection(data, indices)
        return data.reshape(shape)[index].reshape(self.picked_shape(data, indices))

    def gradient(self, g: Backward) -> None:
        if self.axis != 0:
            g.emit("BatchGatherGradient", "data.shape indices dy -> ddata", axis=self.axis)
        elif self.arguments.get("dense_gradient"):
            g.emit("SparseToDense", "indices dy data.shape -> ddata")
        else:
            g.pass_on_sparse(0, g.input(1), g.output_gradient())


class BatchGatherGradient(_Gathering):
    axis: int = 1

    def infer(self, data: Spec, indices: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.picked_shape(data, indices))
        return data

    def run(self, data: Floats, indices: Indices, dy: Floats) -> Result:
        shape, index = self.selection(data, indices)
        gradient = np.zeros(shape, dy.dtype)
        np.add.at(gradient, index, dy.reshape(shape[0], index[1].shape[1], shape[2]))
        return gradient.reshape(data.shape)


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
        spec = Spec((int(indices.max(initial=-1)) + 1 if count is None else count, *row))
        spec.check_limits()
        dense = np.zeros(spec.shape, values.dtype)
        np.add.at(dense, rows_at(indices, len(dense)), values.reshape(indices.size, *row))
        return dense

    def gradient(self, g: Backward) -> None:
        g.emit("Gather", "dy indices -> dvalues")
