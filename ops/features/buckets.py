"""Which of the intervals between some boundaries a value lies in."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices, Numbers
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import check_lengths, starts_of


def check_sorted(role: str, values: Array) -> None:
    is_sorted = (values[..., :-1] <= values[..., 1:]).all()
    require(is_sorted, f"{role} must be in ascending order, and not NaN.")


def sorted_runs(role: str, values: Array, lengths: Array) -> list[slice]:
    """Where each of the sequences lies, once all are seen to ascend."""
    check_lengths(lengths, len(values), "values")
    runs = [slice(start, start + length) for start, length in zip(starts_of(lengths), lengths)]
    for run in runs:
        check_sorted(role, values[run])
    return runs


def count_below(x: Array, boundaries: Array) -> Result:
    return (boundaries < x[..., None]).sum(axis=-1)


class Bucketize(Operator):
    """For each element, how many of the ascending `boundaries` lie below it."""

    boundaries: tuple[float, ...]
    gradient = no_gradient

    def infer(self, x: Spec) -> Spec:
        check_sorted("The boundaries", np.array(self.boundaries))
        return Spec(x.shape, INT32)

    def run(self, x: Numbers) -> Result:
        boundaries = np.array(self.boundaries, np.result_type(x.dtype, np.float32))
        return count_below(x.ravel(), boundaries).reshape(x.shape)


class BatchBucketize(Operator):
    """Bucketize for some columns of x. Column `columns[i]` has the next `lengths[i]` boundaries."""

    gradient = no_gradient

    def infer(self, x: Spec, columns: Spec, boundaries: Spec, lengths: Spec) -> Spec:
        expect_rank("x", x, 2, 2)
        expect_rank("The columns", columns, 1, 1)
        expect_rank("The boundaries", boundaries, 1, 1)
        expect_shape("The lengths", lengths, columns.shape)
        return Spec((x.shape[0], columns.size), INT32)

    def run(self, x: Floats, columns: Indices, boundaries: Floats, lengths: Indices) -> Result:
        check_indices("The column", columns, x.shape[1])
        y = np.empty((len(x), len(columns)), INT32)
        for at, run in enumerate(sorted_runs("A column's boundaries", boundaries, lengths)):
            y[:, at] = count_below(x[:, columns[at]], boundaries[run])
        return y


class BatchBucketOneHot(Operator):
    """Each column of x, as a column for each of its buckets that is 1 where it lies in that.

    Column i has the next `lengths[i]` boundaries, and one bucket more. A value that equals a
    boundary lies below it; and one that equals two, between them.
    """

    gradient = no_gradient

    def infer(self, x: Spec, lengths: Spec, boundaries: Spec) -> Spec:
        expect_rank("x", x, 2, 2)
        expect_shape("The lengths", lengths, x.shape[1:])
        expect_rank("The boundaries", boundaries, 1, 1)
        return x.with_shape(x.shape[0], boundaries.size + lengths.size)

    def run(self, x: Floats, lengths: Indices, boundaries: Floats) -> Result:
        y = np.zeros((len(x), boundaries.size + lengths.size), x.dtype)
        for at, run in enumerate(sorted_runs("A column's boundaries", boundaries, lengths)):
            low, high = (boundaries[run].searchsorted(x[:, at], side) for side in ("left", "right"))
            y[np.arange(len(x)), run.start + at + (low + high) // 2] = 1
        return y
