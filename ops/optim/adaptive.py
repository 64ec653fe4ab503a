"""What Adagrad, Adadelta and Adam share: they adapt each step to its element's past gradients.

They add `lr` times their step, so the rate is negative for descent. Their sparse forms change
the rows at `indices` in place, and update a repeated row once for each time.
"""

import math
from collections.abc import Callable, Sequence

from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape, expect_size
from blobgraph.ops.optim.sgd import distinct_rounds
from blobgraph.ops.sparse.indexing import expect_slices, rows_at


def check_dense(parameter: Spec, gradient: Spec, lr: Spec, *moments: Spec) -> None:
    expect_size("The learning rate", lr, 1)
    expect_size("The gradient", gradient, parameter.size)
    for moment in moments:
        expect_shape("Every moment", moment, parameter.shape)


def check_sparse(table: Spec, indices: Spec, gradient: Spec, lr: Spec, *moments: Spec) -> None:
    expect_size("The learning rate", lr, 1)
    expect_slices("The gradient", gradient, indices, table)
    for moment in moments:
        expect_shape("Every moment", moment, table.shape)


def update_rows(
    step: Callable[..., Arrays], tables: Sequence[Array], indices: Array, gradient: Array
) -> Array:
    """Replace rows of the tables by `step(*rows, gradient)`.

    Returns the gradient, or in its place whatever `step` gives beyond the new rows.
    """
    rows = rows_at(indices, len(tables[0]))
    slices = gradient.reshape(len(rows), *tables[0].shape[1:]).copy()
    for at in distinct_rounds(rows):
        results = step(*(table[rows[at]] for table in tables), slices[at])
        for table, result in zip(tables, results):
            table[rows[at]] = result
        if len(results) > len(tables):
            slices[at] = results[-1]
    return slices.reshape(gradient.shape)


def as_column(moment: Array, table: Array) -> Array:
    """A view of one value for each row, which broadcasts over the table."""
    return moment.reshape(len(table), *[1] * (table.ndim - 1))


class Adaptive(Operator, abstract=True):
    epsilon: float = 1e-5
    keeps_shape = True

    def square(self, gradient: Array) -> Result:
        """What a gradient adds to the second moment."""
        return gradient * gradient


class RowWise(Adaptive, abstract=True):
    def square(self, gradient: Array) -> Result:
        total = (gradient * gradient).sum(tuple(range(1, gradient.ndim)), keepdims=True)
        return total / max(math.prod(gradient.shape[1:]), 1)
