"""Reducing the rows of each segment, where the ids ascend from zero and leave no gap."""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.segments import Totalling, reduce_runs


def _expect_ids(data: Spec, ids: Spec) -> None:
    expect_rank("The data", data, 1)
    expect_shape("The segment ids", ids, data.shape[:1])


class SortedSegmentRangeSum(Totalling):
    """Row i is the sum of the rows whose id is i."""

    def infer(self, data: Spec, ids: Spec) -> None:
        _expect_ids(data, ids)

    def run(self, data: Floats, ids: Indices) -> Result:
        steps = np.diff(ids.astype(np.int64))
        require(
            not ids[:1].any() and ((steps == 0) | (steps == 1)).all(),
            "The segment ids must ascend from zero, and leave no gap.",
        )
        return self.reduced(data, np.bincount(ids))

    def reduced(self, data: Array, lengths: Array) -> Result:
        return self.averaged(reduce_runs(np.add, data, lengths), lengths)

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "data y dy ids -> ddata")


class SortedSegmentRangeMean(SortedSegmentRangeSum):
    """Row i is the mean of the rows whose id is i."""

    averages = True


class SortedSegmentRangeMax(SortedSegmentRangeSum):
    """Row i is the maximum of the rows whose id is i. Elements that tie all get its gradient."""

    def reduced(self, data: Array, lengths: Array) -> Result:
        return reduce_runs(np.maximum, data, lengths)


class SortedSegmentRangeLogSumExp(SortedSegmentRangeSum):
    """Row i is the logarithm of the sum of the exponentials of the rows whose id is i."""

    def reduced(self, data: Array, lengths: Array) -> Result:
        peaks = np.nan_to_num(reduce_runs(np.maximum, data, lengths), posinf=0, neginf=0)
        powers = np.exp(data - np.repeat(peaks, lengths, axis=0))
        return peaks + np.log(super().reduced(powers, lengths))


class SortedSegmentRangeLogMeanExp(SortedSegmentRangeLogSumExp):
    """SortedSegmentRangeLogSumExp, with a mean in place of the sum."""

    averages = True


class SortedSegmentRangeSumGradient(Totalling):
    def infer(self, data: Spec, y: Spec, dy: Spec, ids: Spec) -> Spec:
        _expect_ids(data, ids)
        expect_rank("y", y, 1)
        for role, spec in (("y", y), ("dy", dy)):
            expect_shape(role, spec, y.shape[:1] + data.shape[1:])
        return data

    def run(self, data: Floats, y: Floats, dy: Floats, ids: Indices) -> Result:
        check_indices("The segment id", ids, len(dy))
        return self.share(data, y[ids], self.averaged(dy, np.bincount(ids, minlength=len(dy)))[ids])

    def share(self, x: Array, y: Array, dy: Array) -> Result:
        """An element's gradient, from its segment's result and gradient."""
        return dy


class SortedSegmentRangeMeanGradient(SortedSegmentRangeSumGradient):
    averages = True


class SortedSegmentRangeMaxGradient(SortedSegmentRangeSumGradient):
    def share(self, x: Array, y: Array, dy: Array) -> Result:
        return np.where(x == y, dy, 0)


class SortedSegmentRangeLogSumExpGradient(SortedSegmentRangeSumGradient):
    def share(self, x: Array, y: Array, dy: Array) -> Result:
        return dy * np.exp(x - y)


class SortedSegmentRangeLogMeanExpGradient(SortedSegmentRangeLogSumExpGradient):
    averages = True
