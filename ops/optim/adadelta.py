"""Adadelta (Zeiler, 2012), on whole parameters and on some of their rows."""

from functools import partial

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.optim.adaptive import (
    Adaptive,
    check_dense,
    check_sparse,
    update_rows,
)


class _Adadelta(Adaptive):
    decay: float = 0.95

    def step(
        self, parameter: Array, moment: Array, step_moment: Array, gradient: Array, lr: float
    ) -> Arrays:
        require(0 <= self.decay <= 1, f"decay={self.decay} must lie from 0 to 1.")
        moment = self.decay * moment + (1 - self.decay) * self.square(gradient)
        step = np.sqrt(step_moment + self.epsilon) / np.sqrt(moment + self.epsilon) * gradient
        step_moment = self.decay * step_moment + (1 - self.decay) * self.square(step)
        return parameter + lr * step, moment, step_moment


class Adadelta(_Adadelta):
    """parameter += lr * gradient * sqrt((step_moment + epsilon) / (moment + epsilon)).

    The moments are running means, of the squared gradient and of the squared step before `lr`.
    """

    outputs = "new_parameter new_moment new_step_moment"

    def infer(
        self, parameter: Spec, moment: Spec, step_moment: Spec, gradient: Spec, lr: Spec
    ) -> Specs:
        check_dense(parameter, gradient, lr, moment, step_moment)
        return parameter, moment, step_moment

    def run(
        self, parameter: Floats, moment: Floats, step_moment: Floats, gradient: Floats, lr: Reals
    ) -> Arrays:
        gradient = gradient.reshape(parameter.shape)
        return self.step(parameter, moment, step_moment, gradient, lr.item())


class SparseAdadelta(_Adadelta):
    """Adadelta on the rows at `indices`."""

    outputs = "new_table new_moment new_step_moment"
    updates = {0: 0, 1: 1, 2: 2}  # noqa: RUF012

    def infer(
        self, table: Spec, moment: Spec, step_moment: Spec, indices: Spec, gradient: Spec, lr: Spec
    ) -> Specs:
        check_sparse(table, indices, gradient, lr, moment, step_moment)
        return table, moment, step_moment

    def run(
        self,
        table: Floats,
        moment: Floats,
        step_moment: Floats,
        indices: Indices,
        gradient: Floats,
        lr: Reals,
    ) -> Arrays:
        tables = table, moment, step_moment
        update_rows(partial(self.step, lr=lr.item()), tables, indices, gradient)
        return tables
