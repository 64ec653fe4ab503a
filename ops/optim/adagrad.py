"""Adagrad (Duchi et al., 2011), on whole parameters and on some of their rows."""

from functools import partial
from typing import Annotated

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Elements, Floats, Indices, Reals
from blobgraph.graph.spec import Array, DType, Shaped, Spec
from blobgraph.ops.common import expect_size
from blobgraph.ops.optim.adaptive import (
    Adaptive,
    RowWise,
    as_column,
    check_dense,
    check_sparse,
    update_rows,
)
from blobgraph.ops.optim.sgd import distinct_rounds
from blobgraph.ops.sparse.indexing import rows_at
from blobgraph.proto.dtypes import widened

Moment = Annotated[Array, Elements("fi", "floats", "float32")]
"""Programs start one as np.full(shape, 0), so integers pass, and become floats."""


def _moment_dtype(moment: Shaped, parameter: Shaped) -> DType:
    """A half type and float32 may be mixed. Any other moment takes on the parameter's dtype."""
    return moment.dtype if widened(moment.dtype) == widened(parameter.dtype) else parameter.dtype


def _updated(table: Spec, moment: Spec) -> Specs:
    """A segment cannot update a blob that changes its dtype."""
    return (table, moment) if moment.dtype == _moment_dtype(moment, table) else None


class _Adagrad(Adaptive):
    decay: float = 1.0
    weight_decay: float = 0.0

    def step(self, parameter: Array, moment: Array, gradient: Array, lr: float) -> Arrays:
        return self.advance(parameter, moment, gradient + self.weight_decay * parameter, lr)

    def advance(self, parameter: Array, moment: Array, gradient: Array, lr: float) -> Arrays:
        moment = self.decay * moment + self.square(gradient)
        rate = lr / (np.sqrt(moment) + self.epsilon)
        change = rate * gradient
        return parameter + change, moment, rate, change

    def refuse_decay(self) -> None:
        require(self.decay == 1, "decay must be 1, since it would miss the rows that are left out.")


class Adagrad(_Adagrad):
    """moment = decay * moment + g², and parameter += lr * g / (sqrt(moment) + epsilon).

    g is the gradient plus `weight_decay` times the parameter.
    """

    outputs = "new_parameter new_moment effective_lr? change?"

    def infer(self, parameter: Spec, moment: Spec, gradient: Spec, lr: Spec) -> Specs:
        check_dense(parameter, gradient, lr, moment)
        return parameter, Spec(moment.shape, _moment_dtype(moment, parameter)), parameter, parameter

    def run(self, parameter: Floats, moment: Moment, gradient: Floats, lr: Reals) -> Arrays:
        return self.step(parameter, moment, gradient.reshape(parameter.shape), lr.item())


class SparseAdagrad(_Adagrad):
    """Adagrad on the rows at `indices`."""

    outputs = "new_table new_moment"
    updates = {0: 0, 1: 1}  # noqa: RUF012

    def infer(self, table: Spec, moment: Spec, indices: Spec, gradient: Spec, lr: Spec) -> Specs:
        self.refuse_decay()
        check_sparse(table, indices, gradient, lr, moment)
        return _updated(table, moment)

    def run(
        self, table: Floats, moment: Moment, indices: Indices, gradient: Floats, lr: Reals
    ) -> Arrays:
        moment = moment.astype(_moment_dtype(moment, table), copy=False)
        update_rows(partial(self.step, lr=lr.item()), (table, moment), indices, gradient)
        return table, moment


class RowWiseSparseAdagrad(RowWise, _Adagrad):
    """SparseAdagrad with one moment for each row, which sums the mean of its squared gradient.

    Where `counts` has a positive count for a row, its weight decay is multiplied by
    `counter_halflife` / count.
    """

    outputs = "new_table new_moment"
    updates = {0: 0, 1: 1}  # noqa: RUF012
    counter_halflife: int = -1

    def infer(
        self,
        table: Spec,
        moment: Spec,
        indices: Spec,
        gradient: Spec,
        lr: Spec,
        counts: Spec | None = None,
    ) -> Specs:
        self.refuse_decay()
        check_sparse(table, indices, gradient, lr)
        expect_size("The moment, with one for each row,", moment, table.shape[0])
        if self.counter_halflife > 0:
            require(counts is not None, "With counter_halflife, the counts must be a sixth input.")
            expect_size("The counts", counts, table.shape[0])
        return _updated(table, moment)

    def run(
        self,
        table: Floats,
        moment: Moment,
        indices: Indices,
        gradient: Floats,
        lr: Reals,
        counts: Reals | None = None,
    ) -> Arrays:
        moment = moment.astype(_moment_dtype(moment, table), copy=False)
        rows, moments = rows_at(indices, len(table)), as_column(moment, table)
        slices = gradient.reshape(len(rows), *table.shape[1:])
        decays = np.full(len(rows), self.weight_decay, table.dtype)
        if counts is not None and self.counter_halflife > 0:
            seen = counts.ravel()[rows]
            decays *= np.where(seen > 0, self.counter_halflife / seen, 1)
        for at in distinct_rounds(rows):
            picks = rows[at]
            decayed = slices[at] + as_column(decays, slices)[at] * table[picks]
            results = self.advance(table[picks], moments[picks], decayed, lr.item())
            table[picks], moments[picks] = results[:2]
        return table, moment


class RowWiseCounter(Operator):
    """The `counts` for RowWiseSparseAdagrad: how often each row was among the indices.

    A count halves in `counter_halflife` iterations, and without that nothing is counted.
    `last_seen` has the iteration of each row's latest update.
    """

    outputs = "new_last_seen new_counts"
    updates = {0: 0, 1: 1}  # noqa: RUF012
    counter_halflife: int = -1

    def infer(self, last_seen: Spec, counts: Spec, indices: Spec, iteration: Spec) -> Specs:
        expect_size("last_seen, like the counts,", last_seen, counts.size)
        expect_size("The iteration counter", iteration, 1)
        return last_seen, counts

    def run(
        self, last_seen: Indices, counts: Reals, indices: Indices, iteration: Indices
    ) -> Arrays:
        rows, repeats = np.unique(rows_at(indices, counts.size), return_counts=True)
        if self.counter_halflife > 0:
            ages = (iteration.ravel() - last_seen.flat[rows]) / self.counter_halflife
            counts.flat[rows] = repeats + counts.flat[rows] * 0.5**ages
            last_seen.flat[rows] = iteration
        return last_seen, counts
