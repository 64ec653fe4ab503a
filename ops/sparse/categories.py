"""Values that stand for categories: encoding them as columns, and finding the distinct ones."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Indices, Numbers
from blobgraph.graph.spec import INT32, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size
from blobgraph.ops.sparse.lengths import check_lengths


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


class Unique(Operator):
    """The distinct values in ascending order, and where among them each element of x is."""

    outputs = "distinct positions?"
    gradient = no_gradient

    def run(self, x: Numbers) -> Arrays:
        distinct, positions = np.unique(x, return_inverse=True)
        return distinct, positions.reshape(x.shape).astype(INT32)
