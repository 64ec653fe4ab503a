"""Optimizers that adapt one rate for a whole parameter, to the norms of its past gradients.

They add `lr` times their step, so the rate is negative for descent.
"""

from functools import partial

import numpy as np

from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_size
from blobgraph.ops.optim.adaptive import check_dense, check_sparse, update_rows


def _squared_norm(gradient: Array) -> Result:
    return np.square(gradient, dtype=np.float64).sum().astype(gradient.dtype)


class _Wngrad(Operator):
    keeps_shape = True
    epsilon: float = 1e-5

    def rate(self, divisor: Array, lr: Array) -> Result:
        return lr.item() / (divisor + self.epsilon)


class Wngrad(_Wngrad):
    """WNGrad (Wu et al., 2018): parameter += lr * g / b, and then b += |g|² / b.

    `epsilon` is added to the b that divides.
    """

    outputs = "new_parameter new_b effective_lr? change?"

    def infer(self, parameter: Spec, b: Spec, gradient: Spec, lr: Spec) -> Specs:
        check_dense(parameter, gradient, lr)
        expect_size("b", b, 1)
        return parameter, b, b, parameter

    def run(self, parameter: Floats, b: Floats, gradient: Floats, lr: Reals) -> Arrays:
        change = self.rate(b, lr).reshape(()) * gradient.reshape(parameter.shape)
        grown = b + _squared_norm(gradient) / (b + self.epsilon)
        return parameter + change, grown, self.rate(b, lr), change


class SparseWngrad(_Wngrad):
    """Wngrad on the rows at `indices`. b grows without `epsilon`."""

    outputs = "new_table new_b"
    updates = {0: 0}  # noqa: RUF012

    def infer(self, table: Spec, b: Spec, indices: Spec, gradient: Spec, lr: Spec) -> Specs:
        check_sparse(table, indices, gradient, lr)
        expect_size("b", b, 1)
        return table, b

    def run(
        self, table: Floats, b: Floats, indices: Indices, gradient: Floats, lr: Reals
    ) -> Arrays:
        rate = self.rate(b, lr).item()
        update_rows(lambda rows, g: [rows + rate * g], [table], indices, gradient)
        return table, b + _squared_norm(gradient) / b if indices.size else b


class _Storm(Operator):
    outputs = "new_parameter new_moment new_total"
    keeps_shape = True
    momentum: float = 10.0
    beta: float = 0.1

    def step(
        self, parameter: Array, moment: Array, gradient: Array, total: Array, lr: Array
    ) -> Arrays:
        rate = lr.item() * (self.beta + total.reshape(())) ** (-1 / 3)
        moment = gradient + (1 - self.momentum * rate * rate) * (moment - gradient)
        return parameter + rate * moment, moment


class Storm(_Storm):
    """STORM (Cutkosky and Orabona, 2019), where total += |g|² and r = lr / cbrt(`beta` + total).

    The moment moves towards g by the share `momentum` * r², and parameter += r * moment.
    """

    def infer(self, parameter: Spec, moment: Spec, total: Spec, gradient: Spec, lr: Spec) -> Specs:
        check_dense(parameter, gradient, lr, moment)
        expect_size("The total", total, 1)
        return parameter, moment, total

    def run(
        self, parameter: Floats, moment: Floats, total: Floats, gradient: Floats, lr: Reals
    ) -> Arrays:
        total = total + _squared_norm(gradient)
        return *self.step(parameter, moment, gradient.reshape(parameter.shape), total, lr), total


class SparseStorm(_Storm):
    """Storm on the rows at `indices`."""

    updates = {0: 0, 1: 1}  # noqa: RUF012

    def infer(
        self, table: Spec, moment: Spec, total: Spec, gradient: Spec, indices: Spec, lr: Spec
    ) -> Specs:
        check_sparse(table, indices, gradient, lr, moment)
        expect_size("The total", total, 1)
        return table, moment, total

    def run(
        self,
        table: Floats,
        moment: Floats,
        total: Floats,
        gradient: Floats,
        indices: Indices,
        lr: Reals,
    ) -> Arrays:
        total = total + _squared_norm(gradient)
        update_rows(partial(self.step, total=total, lr=lr), (table, moment), indices, gradient)
        return table, moment, total
