"""Adam (Kingma and Ba, 2015), on whole parameters and on some of their rows."""

from functools import partial

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, Spec
from blobgraph.ops.common import check_indices, expect_shape, expect_size
from blobgraph.ops.optim.adaptive import (
    Adaptive,
    RowWise,
    as_column,
    check_dense,
    check_sparse,
    update_rows,
)
from blobgraph.ops.sparse.indexing import rows_at


class _Averaging(Adaptive):
    beta1: float = 0.9
    beta2: float = 0.999

    def check(self, iteration: Spec) -> None:
        expect_size("The iteration counter", iteration, 1)
        for name, beta in (("beta1", self.beta1), ("beta2", self.beta2)):
            require(0 <= beta < 1, f"{name}={beta} must be at least 0 and less than 1.")


class _Adam(_Averaging):
    outputs = "new_parameter new_first new_second step?"
    enableRAdam: bool = False

    def step(
        self, parameter: Array, first: Array, second: Array, gradient: Array, lr: float, done: int
    ) -> Arrays:
        require(done >= 0, f"The iteration {done} is negative.")
        first = self.beta1 * first + (1 - self.beta1) * gradient
        second = self.beta2 * second + (1 - self.beta2) * self.square(gradient)
        step = first * (1 / (1 - self.beta1 ** (done + 1)))
        trust = self.rectification(done + 1) if self.enableRAdam else 1
        correction = trust * (1 - self.beta2 ** (done + 1)) ** 0.5
        adapted = step * correction / (np.sqrt(second) + self.epsilon)
        step = np.where(trust > 0, adapted, step) if self.enableRAdam else adapted
        return parameter + lr * step, first, second, step

    def rectification(self, count: int) -> float:
        """RAdam's factor (Liu et al., 2020); 0 while the second moment is too uncertain to use."""
        limit, faded = 2 / (1 - self.beta2) - 1, self.beta2**count
        span = limit - 2 * count * faded / (1 - faded)
        ratio = np.divide((span - 4) * (span - 2) * limit, (limit - 4) * (limit - 2) * span)
        trust: float = np.where(span < 5, 0, np.sqrt(ratio)).item()
        return trust


class Adam(_Adam):
    """parameter += lr * first / (sqrt(second) + epsilon), corrected for the moments' start at 0.

    The moments are running means of the gradient and of its square, and this is step number
    `iteration` + 1. `enableRAdam` makes it rectified Adam.
    """

    def infer(
        self, parameter: Spec, first: Spec, second: Spec, gradient: Spec, lr: Spec, iteration: Spec
    ) -> Specs:
        self.check(iteration)
        check_dense(parameter, gradient, lr, first, second)
        return parameter, first, second, parameter

    def run(
        self,
        parameter: Floats,
        first: Floats,
        second: Floats,
        gradient: Floats,
        lr: Reals,
        iteration: Indices,
    ) -> Arrays:
        gradient = gradient.reshape(parameter.shape)
        return self.step(parameter, first, second, gradient, lr.item(), iteration.item())


class SparseAdam(_Adam):
    """Adam on the rows at `indices`."""

    updates = {0: 0, 1: 1, 2: 2}  # noqa: RUF012

    def infer(
        self,
        table: Spec,
        first: Spec,
        second: Spec,
        indices: Spec,
        gradient: Spec,
        lr: Spec,
        iteration: Spec,
    ) -> Specs:
        self.check(iteration)
        check_sparse(table, indices, gradient, lr, first)
        shape = table.shape[:1] if isinstance(self, RowWise) else table.shape
        expect_shape("The second moment", second, shape)
        return table, first, second, gradient

    def run(
        self,
        table: Floats,
        first: Floats,
        second: Floats,
        indices: Indices,
        gradient: Floats,
        lr: Reals,
        iteration: Indices,
    ) -> Arrays:
        step = partial(self.step, lr=lr.item(), done=iteration.item())
        tables = table, first, as_column(second, table) if isinstance(self, RowWise) else second
        return table, first, second, update_rows(step, tables, indices, gradient)


class RowWiseSparseAdam(RowWise, SparseAdam):
    """SparseAdam with one second moment for each row, from the mean of its squared gradient."""


class SmartDecaySparseAdam(_Averaging):
    """SparseAdam that makes up for the steps in which a row had no gradient.

    `last_seen` has the number of each row's latest step. The moments are not corrected for their
    start at 0.
    """

    outputs = "new_table new_first new_second new_last_seen"
    updates = {0: 0, 1: 1, 2: 2, 3: 3}  # noqa: RUF012

    def infer(self, *inputs: Spec) -> Specs:
        table, first, second, last_seen, indices, gradient, lr, iteration = inputs
        self.check(iteration)
        check_sparse(table, indices, gradient, lr, first, second)
        expect_size("last_seen, with one for each row,", last_seen, table.shape[0])
        return table, first, second, last_seen

    def run(
        self,
        table: Floats,
        first: Floats,
        second: Floats,
        last_seen: Indices,
        indices: Indices,
        gradient: Floats,
        lr: Reals,
        iteration: Indices,
    ) -> Arrays:
        now, seen = iteration.item() + 1, last_seen.ravel()[rows_at(indices, len(table))]
        require(
            0 < now <= np.iinfo(last_seen.dtype).max, f"The iteration {now - 1} is out of range."
        )
        check_indices("The last step", seen, now + 1)

        def step(rows: Array, first: Array, second: Array, seen: Array, gradient: Array) -> Arrays:
            steps = now - seen
            missed = first * (self.beta1 - self.beta1 ** np.maximum(steps, 1)) / (1 - self.beta1)
            first = self.beta1**steps * first + (1 - self.beta1) * gradient
            second = self.beta2**steps * second + (1 - self.beta2) * self.square(gradient)
            change = lr.item() * (missed + first) / (np.sqrt(second) + self.epsilon)
            return rows + change, first, second, np.full_like(seen, now)

        update_rows(step, (table, first, second, as_column(last_seen, table)), indices, gradient)
        return table, first, second, last_seen


class DecayAdagrad(_Averaging):
    """Adam whose second moment is a plain sum, as in Adagrad, so that `beta2` changes nothing.

    `weight_decay` times the parameter is added to the step. The first moment is corrected for its
    start at 0, unless bias_correction_first=False.
    """

    outputs = "new_parameter new_first new_second"
    weight_decay: float = 0.0
    bias_correction_first: bool = True

    def infer(
        self, parameter: Spec, first: Spec, second: Spec, gradient: Spec, lr: Spec, iteration: Spec
    ) -> Specs:
        self.check(iteration)
        check_dense(parameter, gradient, lr, first, second)
        return parameter, first, second

    def run(
        self,
        parameter: Floats,
        first: Floats,
        second: Floats,
        gradient: Floats,
        lr: Reals,
        iteration: Indices,
    ) -> Arrays:
        gradient, done = gradient.reshape(parameter.shape), iteration.item()
        require(done >= 0, f"The iteration {done} is negative.")
        first = self.beta1 * first + (1 - self.beta1) * gradient
        second = second + self.square(gradient)
        correction = 1 / (1 - self.beta1 ** (done + 1)) if self.bias_correction_first else 1
        step = first * correction / (np.sqrt(second) + self.epsilon) + self.weight_decay * parameter
        return parameter + lr.item() * step, first, second
