"""Values that stand for categories: encoding them as columns, and finding the distinct ones."""

import math
from typing import Any

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Indices, Numbers
from blobgraph.graph.spec import BOOL, FLOAT32, INT32, INT64, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size
from blobgraph.ops.sparse.lengths import check_lengths, full, owners_of
from blobgraph.proto.dtypes import kind_of


def positions_in(keys: Array, queries: Array) -> Result:
    """Where each query last occurs among the keys, or -1."""
    if not keys.size:
        return np.full(queries.shape, -1)
    order = np.argsort(keys, kind="stable")
    nearest = order[np.searchsorted(keys[order], queries, "right") - 1]
    return np.where(keys[nearest] == queries, nearest, -1)


class OneHot(Operator):
    """A float row of `size` zeros for each index, with a one at that index."""

    gradient = no_gradient

    def infer(self, indices: Spec, size: Spec) -> Spec | None:
        expect_rank("The indices", indices, 1, 1)
        expect_size("The size", size, 1)
        return Spec((indices.size, *size.known)) if size.known else None

    def run(self, indices: Indices, size: Indices) -> Result:
        spec = Spec((len(indices), size.item()))
        spec.check_limits()
        check_indices("The index", indices, size.item())
        encoded = np.zeros(spec.shape, spec.dtype)
        encoded[np.arange(len(indices)), indices] = 1
        return encoded


class BatchOneHot(Operator):
    """Each column of x, as a column for each of its possible values that is 1 where it has it.

    `values` lists the first column's `lengths[0]` values, then the second's, and so on.
    """

    gradient = no_gradient

    def infer(self, x: Spec, lengths: Spec, values: Spec) -> Spec:
        expect_rank("x", x, 2, 2)
        expect_shape("The lengths", lengths, x.shape[1:])
        return x.with_shape(x.shape[0], values.size)

    def run(self, x: Numbers, lengths: Indices, values: Numbers) -> Result:
        check_lengths(lengths, values.size, "values")
        return np.repeat(x, lengths, axis=1) == values.ravel()


class SegmentOneHot(Operator):
    """A float row of `size` zeros for each sequence of indices, with ones at those indices."""

    gradient = no_gradient

    def infer(self, lengths: Spec, indices: Spec, size: Spec) -> Spec | None:
        expect_rank("The lengths", lengths, 1, 1)
        expect_rank("The indices", indices, 1, 1)
        expect_size("The size", size, 1)
        return Spec((lengths.size, *size.known)) if size.known else None

    def run(self, lengths: Indices, indices: Indices, size: Indices) -> Result:
        encoded = full((len(lengths), size.item()), FLOAT32)
        check_lengths(lengths, len(indices), "indices")
        check_indices("The index", indices, size.item())
        encoded[owners_of(lengths), indices] = 1
        return encoded


class NGramFromCategorical(Operator):
    """One int64 for each row of x, which stands for its categories in the columns `col_ids`.

    `vals` lists the `categorical_limits[0]` values of the first of those columns, then those of
    the second, and so on. Their positions are the digits of the result, the lowest first. A value
    that is not listed counts as the first.
    """

    col_ids: tuple[int, ...]
    categorical_limits: tuple[int, ...]
    vals: tuple[int, ...]
    gradient = no_gradient

    def infer(self, x: Spec) -> Spec:
        expect_rank("x", x, 2, 2)
        limits = self.categorical_limits
        require(
            len(limits) == len(self.col_ids) and min(limits, default=0) > 0,
            "There must be a positive entry in categorical_limits for each in col_ids.",
        )
        require(sum(limits) == len(self.vals), f"There must be {sum(limits)} entries in vals.")
        require(math.prod(limits) < 2**63, "There are too many combinations for an int64.")
        require(
            all(0 <= column < x.shape[1] for column in self.col_ids),
            f"col_ids={list(self.col_ids)} must name some of the {x.shape[1]} columns of x.",
        )
        return Spec(x.shape[:1], INT64)

    def run(self, x: Numbers) -> Result:
        total, unit, start = 0, 1, 0
        for column, limit in zip(self.col_ids, self.categorical_limits):
            is_it = x[:, column, None] == np.array(self.vals[start : start + limit]).astype(x.dtype)
            total += np.where(is_it, np.arange(limit) * unit, 0).max(axis=1)
            unit, start = unit * limit, start + limit
        return total


class IsMemberOf(Operator):
    """Whether each element of x is in the list `value`. The list decides `dtype`."""

    value: Any = ()
    dtype: int | None = None
    gradient = no_gradient

    def members(self) -> list[Any]:
        return [self.value] if np.isscalar(self.value) else list(self.value)

    def infer(self, x: Spec) -> Spec:
        kinds = bytes if x.dtype.hasobject else (int, float)
        require(
            all(isinstance(m, kinds) for m in self.members()),
            f"`value` must list what {x} can hold.",
        )
        return Spec(x.shape, BOOL)

    def run(self, x: Array) -> Result:
        members = np.array(self.members(), x.dtype if kind_of(x.dtype) in "fO" else None)
        return (x.reshape(-1, 1) == members).any(axis=1).reshape(x.shape)


class Find(Operator):
    """For each query, the last position in `keys` that holds it, or else `missing_value`."""

    missing_value: int = -1
    gradient = no_gradient

    def infer(self, keys: Spec, queries: Spec) -> Spec:
        require(abs(self.missing_value) < 2**31, "missing_value must fit into int32.")
        return Spec(queries.shape, keys.dtype)

    def run(self, keys: Indices, queries: Indices) -> Result:
        found = positions_in(keys.ravel(), queries)
        return np.where(found < 0, self.missing_value, found)


class Unique(Operator):
    """The distinct values in ascending order, and where among them each element of x is."""

    outputs = "distinct positions?"
    gradient = no_gradient

    def run(self, x: Numbers) -> Arrays:
        distinct, positions = np.unique(x, return_inverse=True)
        return distinct, positions.reshape(x.shape).astype(INT32)
