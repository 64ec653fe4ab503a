"""TopK for sequences of unequal length, and for rows that each have their own k."""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size
from blobgraph.ops.sparse.lengths import (
    check_lengths,
    checked_total,
    full,
    owners_of,
    positions_within,
    starts_of,
)


def _ranked(x: Array, lengths: Array) -> Result:
    """The order that sorts each sequence downwards. As in TopK, NaNs and earlier ties win."""
    return np.lexsort((-x, ~np.isnan(x), owners_of(lengths)))


class LengthsTopK(Operator):
    """The `k` largest values of each sequence, and where in it they are; then zeros, and -1."""

    outputs = "values indices"
    k: int
    gradient = via("LengthsTopKGradient", "lengths indices dvalues -> dx")

    def infer(self, x: Spec, lengths: Spec) -> Specs:
        expect_rank("x", x, 1, 1)
        expect_rank("The lengths", lengths, 1, 1)
        require(self.k > 0, f"k={self.k} must be positive.")
        return x.with_shape(lengths.size, self.k), Spec((lengths.size, self.k), INT32)

    def run(self, x: Floats, lengths: Indices) -> Arrays:
        check_lengths(lengths, len(x))
        shape, places = (len(lengths), self.k), positions_within(lengths)
        values, indices, is_top = full(shape, x.dtype), full(shape, INT32, -1), places < self.k
        picks, cells = _ranked(x, lengths)[is_top], (owners_of(lengths)[is_top], places[is_top])
        values[cells], indices[cells] = x[picks], places[picks]
        return values, indices


class LengthsTopKGradient(Operator):
    def infer(self, lengths: Spec, indices: Spec, dvalues: Spec) -> None:
        expect_rank("The indices", indices, 2, 2)
        expect_shape("The lengths", lengths, indices.shape[:1])
        expect_shape("dvalues", dvalues, indices.shape)

    def run(self, lengths: Indices, indices: Indices, dvalues: Floats) -> Result:
        dx = full((checked_total(lengths),), dvalues.dtype)
        is_valid = (indices >= -1) & (indices < lengths[:, None])
        require(is_valid.all(), "An index lies outside its sequence.")
        dx[(starts_of(lengths)[:, None] + indices)[indices >= 0]] = dvalues[indices >= 0]
        return dx


class _Flexible(Operator):
    def expect_counts(self, x: Spec, k: Spec) -> None:
        expect_rank("x", x, 1)
        expect_size("k, with one for each row,", k, math.prod(x.shape[:-1]))


class FlexibleTopK(_Flexible):
    """The `k[i]` largest values of row i along the last axis, end to end, and their columns."""

    outputs = "values indices"
    gradient = via("FlexibleTopKGradient", "x.shape k dvalues indices -> dx")

    def infer(self, x: Spec, k: Spec) -> None:
        self.expect_counts(x, k)

    def run(self, x: Floats, k: Indices) -> Arrays:
        width = x.shape[-1]
        check_indices("k", k, width + 1)
        order = _ranked(x.ravel(), np.full(k.size, width)).reshape(k.size, width)
        picks = order[np.arange(width) < k.reshape(-1, 1)]
        return x.ravel()[picks], picks % max(width, 1)


class FlexibleTopKGradient(_Flexible):
    def infer(self, x: Spec, k: Spec, dvalues: Spec, indices: Spec) -> Spec:
        self.expect_counts(x, k)
        expect_rank("The indices", indices, 1, 1)
        expect_shape("dvalues", dvalues, indices.shape)
        return x

    def run(self, x: Floats, k: Indices, dvalues: Floats, indices: Indices) -> Result:
        check_lengths(k.ravel(), len(indices), "indices")
        check_indices("The index", indices, x.shape[-1])
        dx = np.zeros((k.size, x.shape[-1]), x.dtype)
        dx[owners_of(k.ravel()), indices] = dvalues
        return dx.reshape(x.shape)
