"""Reducing groups of rows to one row each. A group without rows gives zeros."""

from typing import ClassVar

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.math.sums import widest
from blobgraph.ops.sparse.lengths import check_lengths, starts_of


def per_row(values: Array, rows: Array) -> Array:
    """A value for each row, shaped so that it broadcasts over the rows."""
    return values.astype(rows.dtype).reshape(len(values), *[1] * (rows.ndim - 1))


def reduce_runs(
    combine: np.ufunc, table: Array, lengths: Array, picks: Array | None = None
) -> Result:
    """Combine each run of consecutive rows of `table[picks]`."""
    picks = np.arange(len(table)) if picks is None else picks
    if not len(picks):
        return np.zeros((len(lengths), *table.shape[1:]), table.dtype)
    # `reduceat` is slow for each run, and most are often a single row, which needs only a copy.
    reduced = table.take(picks.take(starts_of(lengths), mode="clip"), axis=0)
    reduced[lengths == 0] = 0
    if (is_long := lengths > 1).any():
        rows = table.take(picks[np.repeat(is_long, lengths)], axis=0)
        starts = starts_of(lengths[is_long])
        reduced[is_long] = combine.reduceat(rows, starts, axis=0, dtype=widest(rows.dtype))
    return reduced


def check_ascending(ids: Array, fix: str = "") -> None:
    require((ids[:-1] <= ids[1:]).all(), f"The segment ids are not in ascending order.{fix}")


class Totalling(Operator, abstract=True):
    """A sum over groups, or a mean, or the gradient of either."""

    averages: ClassVar[bool] = False

    def averaged(self, rows: Array, counts: Array) -> Result:
        return rows / per_row(np.maximum(counts, 1), rows) if self.averages else rows


def reduced_spec(data: Spec, lengths: Spec) -> Spec:
    expect_rank("The data", data, 1)
    expect_rank("The lengths", lengths, 1, 1)
    return data.with_shape(lengths.size, *data.shape[1:])


class LengthsSum(Totalling):
    """The sum of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on."""

    gradient = via("LengthsIndicesInGradientSumGradient", "dy lengths data.shape -> ddata")

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        return reduced_spec(data, lengths)

    def run(self, data: Floats, lengths: Indices) -> Result:
        check_lengths(lengths, len(data))
        return self.averaged(reduce_runs(np.add, data, lengths), lengths)


class LengthsMean(LengthsSum):
    """The mean of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on."""

    averages = True
    gradient = via("LengthsIndicesInGradientMeanGradient", "dy lengths data.shape -> ddata")


def spread_spec(dy: Spec, lengths: Spec, members: Spec) -> Spec:
    """A row of `dy` for each member of a group."""
    expect_rank("The groups' members", members, 1)
    expect_shape("dy", dy, reduced_spec(dy, lengths).shape)
    return dy.with_shape(members.shape[0], *dy.shape[1:])


class LengthsIndicesInGradientSumGradient(Totalling):
    """The gradient of LengthsSum."""

    def infer(self, dy: Spec, lengths: Spec, members: Spec) -> Spec:
        return spread_spec(dy, lengths, members)

    def run(self, dy: Floats, lengths: Indices, members: Array) -> Result:
        check_lengths(lengths, len(members))
        return np.repeat(self.averaged(dy, lengths), lengths, axis=0)


class LengthsIndicesInGradientMeanGradient(LengthsIndicesInGradientSumGradient):
    """The gradient of LengthsMean."""

    averages = True


class LengthsMax(Operator):
    """The maximum of the first `lengths[0]` rows, that of the next `lengths[1]`, and so on.

    Elements that tie for a maximum all get its gradient.
    """

    gradient = via("LengthsMaxWithMainInputAndForwardOutputGradient", "y dy lengths data -> ddata")

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        return reduced_spec(data, lengths)

    def run(self, data: Numbers, lengths: Indices) -> Result:
        check_lengths(lengths, len(data))
        return reduce_runs(np.maximum, data, lengths)


class LengthsMaxWithMainInputAndForwardOutputGradient(Operator):
    """The gradient of LengthsMax."""

    def infer(self, y: Spec, dy: Spec, lengths: Spec, data: Spec) -> Spec:
        for role, spec in (("y", y), ("dy", dy)):
            expect_shape(role, spec, reduced_spec(data, lengths).shape)
        return data

    def run(self, y: Floats, dy: Floats, lengths: Indices, data: Floats) -> Result:
        check_lengths(lengths, len(data))
        is_largest = data == np.repeat(y, lengths, axis=0)
        return np.where(is_largest, np.repeat(dy, lengths, axis=0), 0)


class Segmenting(Totalling, abstract=True):
    """Reduces the rows that have the same id."""

    num_segments: int = -1
    is_sorted: ClassVar[bool] = False

    def segments_spec(self, data: Spec, ids: Spec) -> Spec | None:
        expect_shape("The segment ids", ids, data.shape[: ids.ndim])
        is_fixed = self.num_segments >= 0
        return data.with_shape(self.num_segments, *data.shape[ids.ndim :]) if is_fixed else None

    def reduced(self, data: Array, ids: Array) -> Result:
        data, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
        count = self.num_segments if self.num_segments >= 0 else int(ids.max(initial=-1)) + 1
        check_indices("The segment id", ids, count)
        Spec((count, *data.shape[1:]), data.dtype).check_limits()
        if self.is_sorted:
            unsorted = self.definition.type.replace("Sorted", "Unsorted")
            check_ascending(ids, f" Use {unsorted}.")
        lengths = np.bincount(ids, minlength=count)
        grouping = None if self.is_sorted else np.argsort(ids, kind="stable")
        return self.averaged(reduce_runs(np.add, data, lengths, grouping), lengths)


class UnsortedSegmentSum(Segmenting):
    """Row i is the sum of the rows whose id is i.

    There are `num_segments` rows, or else as many as the ids need.
    """

    gradient = via("UnsortedSegmentSumGradient", "dy ids -> ddata")

    def infer(self, data: Spec, ids: Spec) -> Spec | None:
        return self.segments_spec(data, ids)

    def run(self, data: Floats, ids: Indices) -> Result:
        return self.reduced(data, ids)


class UnsortedSegmentMean(UnsortedSegmentSum):
    """UnsortedSegmentSum, with means in place of sums."""

    averages = True
    gradient = via("UnsortedSegmentMeanGradient", "dy ids -> ddata")


class SortedSegmentSum(UnsortedSegmentSum):
    """Row i is the sum of the rows whose id is i. The ids must be in ascending order."""

    is_sorted = True
    gradient = via("SortedSegmentSumGradient", "dy ids -> ddata")


class SortedSegmentMean(SortedSegmentSum):
    """SortedSegmentSum, with means in place of sums."""

    averages = True
    gradient = via("SortedSegmentMeanGradient", "dy ids -> ddata")


class UnsortedSegmentSumGradient(Totalling):
    def infer(self, dy: Spec, ids: Spec) -> Spec:
        expect_rank("dy", dy, 1)
        return dy.with_shape(*ids.shape, *dy.shape[1:])

    def run(self, dy: Floats, ids: Indices) -> Result:
        check_indices("The segment id", ids, len(dy))
        return self.averaged(dy, np.bincount(ids.ravel(), minlength=len(dy)))[ids]


class UnsortedSegmentMeanGradient(UnsortedSegmentSumGradient):
    averages = True


class SortedSegmentSumGradient(UnsortedSegmentSumGradient):
    pass


class SortedSegmentMeanGradient(UnsortedSegmentMeanGradient):
    pass
