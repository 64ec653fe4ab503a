"""A row of columns for each example, from its list of indices and values, and back."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Alike, Floats, Indices
from blobgraph.graph.spec import BOOL, Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.math.sums import scattered_sum
from blobgraph.ops.sparse.categories import positions_in
from blobgraph.ops.sparse.lengths import check_lengths, full, owners_of


def _cells(lengths: Array, columns: Array, width: int) -> Result:
    """Where each entry lies in the flattened rows."""
    check_lengths(lengths, len(columns), "indices")
    return owners_of(lengths) * width + columns


def _is_last(cells: Array) -> Result:
    """Whether no later entry overwrites it."""
    return positions_in(cells, cells) == np.arange(len(cells))


class _Batched(Operator):
    """Each of the two is the other's gradient, and as such takes care of repeated indices."""

    def expect_lists(self, lengths: Spec, indices: Spec) -> None:
        expect_rank("The lengths", lengths, 1, 1)
        expect_rank("The indices", indices, 1, 1)

    def cells(self, lengths: Array, indices: Array, width: int) -> Result:
        check_indices("The index", indices, width)
        return _cells(lengths, indices, width)


class BatchSparseToDense(_Batched):
    """A row of `default_value` for each sequence, with its values at its indices.

    The rows are `dense_last_dim` wide, or as wide as those of `like`. Of repeated indices, the
    last one counts.
    """

    dense_last_dim: int = -1
    default_value: float = 0.0
    gradient = via("BatchDenseToSparse", "lengths indices dy -> dvalues")

    def shape(self, lengths: Shaped, like: Shaped | None) -> Shape:
        if like is None:
            require(self.dense_last_dim > 0, "It needs dense_last_dim, or a fourth input.")
            return lengths.size, self.dense_last_dim
        expect_rank("`like`", like, 2, 2)
        require(
            self.dense_last_dim in (-1, like.shape[1]), "dense_last_dim must agree with `like`."
        )
        return lengths.size, like.shape[1]

    def infer(self, lengths: Spec, indices: Spec, values: Spec, like: Spec | None = None) -> Spec:
        self.expect_lists(lengths, indices)
        expect_shape("The values", values, indices.shape)
        return values.with_shape(*self.shape(lengths, like))

    def run(
        self, lengths: Indices, indices: Indices, values: Floats, like: Array | None = None
    ) -> Result:
        y = full(self.shape(lengths, like), values.dtype, self.default_value)
        cells = self.cells(lengths, indices, y.shape[1])
        if self.definition.is_gradient_op:
            return scattered_sum((y.size,), cells, values).reshape(y.shape)
        is_last = _is_last(cells)
        y.flat[cells[is_last]] = values[is_last]
        return y


class BatchDenseToSparse(_Batched):
    """The values of each row at the indices of its sequence, end to end."""

    gradient = via("BatchSparseToDense", "lengths indices dy dense.shape -> ddense")

    def infer(self, lengths: Spec, indices: Spec, dense: Spec) -> Spec:
        self.expect_lists(lengths, indices)
        expect_rank("The dense rows", dense, 2, 2)
        expect_shape("The lengths", lengths, dense.shape[:1])
        return dense.with_shape(indices.size)

    def run(self, lengths: Indices, indices: Indices, dense: Floats) -> Result:
        cells = self.cells(lengths, indices, dense.shape[1])
        values = dense.ravel()[cells]
        return np.where(_is_last(cells), values, 0) if self.definition.is_gradient_op else values


class _Masking(Operator):
    mask: tuple[int, ...] = ()
    max_skipped_indices: int = 50

    def grid(self, ids: Shaped, lengths: Shaped | None) -> Shape:
        expect_rank("The ids", ids, 1, 1)
        require(
            len(set(self.mask)) == len(self.mask) and min(self.mask, default=0) >= 0,
            "The ids in `mask` must be distinct, and not negative.",
        )
        if lengths is None:
            return (len(self.mask),)
        expect_rank("The lengths", lengths, 1, 1)
        return lengths.size, len(self.mask)

    def entries(self, ids: Array, lengths: Array | None) -> tuple[Array, Array]:
        """The entries that count, and where they lie in the flattened grid."""
        require(
            (skipped := (ids < 0).sum()) <= self.max_skipped_indices,
            f"{skipped} ids are negative, but max_skipped_indices={self.max_skipped_indices}.",
        )
        columns = positions_in(np.array(self.mask, np.int64), ids)
        cells = columns if lengths is None else _cells(lengths, columns, len(self.mask))
        counting = np.flatnonzero(columns >= 0)
        counting = counting[_is_last(cells[counting])]
        return counting, cells[counting]


class SparseToDenseMask(_Masking):
    """For each id in `mask`, the value that the ids list it with, or else the default.

    With lengths, it does so for each sequence. Of repeated ids, the last one counts. `presence` is
    False at the defaults. Up to `max_skipped_indices` ids may be negative.
    """

    outputs = "y presence?"
    return_presence_mask: bool = False
    gradient = via("SparseToDenseMaskGradient", "ids dy lengths -> dvalues")

    def infer(self, ids: Spec, values: Spec, default: Spec, lengths: Spec | None = None) -> Specs:
        grid = self.grid(ids, lengths)
        expect_shape("The values, each like the default,", values, ids.shape + default.shape)
        return values.with_shape(*grid, *default.shape), Spec(grid, BOOL)

    def run(
        self, ids: Indices, values: Alike, default: Alike, lengths: Indices | None = None
    ) -> Arrays:
        entries, cells = self.entries(ids, lengths)
        presence = np.zeros(self.grid(ids, lengths), bool)
        y = np.repeat(default[None], presence.size, axis=0)
        y[cells], presence.flat[cells] = values[entries], True
        return y.reshape(presence.shape + default.shape), presence


class SparseToDenseMaskGradient(_Masking):
    def infer(self, ids: Spec, dy: Spec, lengths: Spec | None = None) -> Spec:
        grid = self.grid(ids, lengths)
        expect_shape("dy", dy, grid + dy.shape[len(grid) :])
        return dy.with_shape(ids.size, *dy.shape[len(grid) :])

    def run(self, ids: Indices, dy: Floats, lengths: Indices | None = None) -> Result:
        (entries, cells), grid = self.entries(ids, lengths), self.grid(ids, lengths)
        dvalues = np.zeros((len(ids), *dy.shape[len(grid) :]), dy.dtype)
        dvalues[entries] = dy[np.unravel_index(cells, grid)] if len(cells) else 0
        return dvalues
