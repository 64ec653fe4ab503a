"""The steps of stochastic gradient descent, on whole parameters and on some of their rows."""

from collections.abc import Iterator

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_shape, expect_size
from blobgraph.ops.sparse.indexing import expect_slices, rows_at


def distinct_rounds(rows: Array) -> Iterator[Array]:
    """Positions in `rows`, in batches without a repeated row, so that repeats apply in turn."""
    order = np.argsort(rows, kind="stable")
    repeat = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    by_repeat = order[np.argsort(repeat, kind="stable")]
    return iter(np.split(by_repeat, np.cumsum(np.bincount(repeat))[:-1]))


class WithMomentum(Operator, abstract=True):
    momentum: float = 0.0
    nesterov: bool = False

    def step(self, gradient: Array, velocity: Array, lr: Array) -> tuple[Array, Array]:
        """What to subtract from the parameter, and the new velocity."""
        new = self.momentum * velocity + lr.item() * gradient
        return (1 + self.momentum) * new - self.momentum * velocity if self.nesterov else new, new


class MomentumSGD(WithMomentum):
    """The step and the new velocity of MomentumSGDUpdate, without changing a parameter."""

    outputs = "step new_velocity"
    keeps_shape = True

    def infer(self, gradient: Spec, velocity: Spec, lr: Spec) -> Specs:
        expect_size("The learning rate", lr, 1)
        expect_size("The momentum", velocity, gradient.size)
        return gradient, velocity

    def run(self, gradient: Floats, velocity: Floats, lr: Reals) -> Arrays:
        step, velocity = self.step(gradient.reshape(velocity.shape), velocity, lr)
        return step.reshape(gradient.shape), velocity


class MomentumSGDUpdate(WithMomentum):
    """velocity = momentum * velocity + lr * gradient, which is then subtracted from the parameter.

    With `nesterov`, the step looks one velocity ahead. The first output is the step taken.
    """

    outputs = "step new_velocity new_parameter"
    keeps_shape = True

    def infer(self, gradient: Spec, velocity: Spec, lr: Spec, parameter: Spec) -> Specs:
        expect_size("The learning rate", lr, 1)
        expect_size("The gradient", gradient, parameter.size)
        expect_shape("The momentum", velocity, parameter.shape)
        return gradient, velocity, parameter

    def run(self, gradient: Floats, velocity: Floats, lr: Reals, parameter: Floats) -> Arrays:
        step, velocity = self.step(gradient.reshape(parameter.shape), velocity, lr)
        return step.reshape(gradient.shape), velocity, parameter - step


class FP32MomentumSGDUpdate(MomentumSGDUpdate):
    """MomentumSGDUpdate, with `weight_decay` times the parameter added to the gradient."""

    weight_decay: float = 0.0

    def run(self, gradient: Reals, velocity: Floats, lr: Reals, parameter: Floats) -> Arrays:
        precise = np.promote_types(parameter.dtype, np.float32)
        parameter, velocity = parameter.astype(precise), velocity.astype(precise)
        decayed = gradient + self.weight_decay * parameter.reshape(gradient.shape)
        return super().run(decayed, velocity, lr, parameter)


class FP16MomentumSGDUpdate(FP32MomentumSGDUpdate):
    """FP32MomentumSGDUpdate for float16 blobs. The arithmetic is in float32."""


class SparseMomentumSGDUpdate(WithMomentum):
    """MomentumSGDUpdate on the rows at `indices`. A repeated row is updated once for each time."""

    outputs = "step new_velocity new_parameter"
    updates = {1: 1, 2: 3}  # noqa: RUF012

    def infer(self, gradient: Spec, velocity: Spec, lr: Spec, table: Spec, indices: Spec) -> Specs:
        expect_size("The learning rate", lr, 1)
        expect_slices("The gradient", gradient, indices, table)
        expect_shape("The momentum", velocity, table.shape)
        return gradient, velocity, table

    def run(
        self, gradient: Floats, velocity: Floats, lr: Reals, table: Floats, indices: Indices
    ) -> Arrays:
        rows = rows_at(indices, len(table))
        steps = gradient.reshape(len(rows), *table.shape[1:]).copy()
        for at in distinct_rounds(rows):
            steps[at], velocity[rows[at]] = self.step(steps[at], velocity[rows[at]], lr)
            table[rows[at]] -= steps[at]
        return steps.reshape(gradient.shape), velocity, table


class ScatterWeightedSum(Operator):
    """table[indices] = table[indices] * weight + x1 * w1 + ..., where repeated rows add up."""

    updates = {0: 0}  # noqa: RUF012

    def infer(self, table: Spec, weight: Spec, indices: Spec, *terms: Spec) -> Spec:
        require(
            terms and len(terms) % 2 == 0, "Pairs of slices and a weight must follow the indices."
        )
        for slices in terms[::2]:
            expect_slices("The slices", slices, indices, table)
        for factor in (weight, *terms[1::2]):
            expect_size("Every weight", factor, 1)
        return table

    def run(self, table: Floats, weight: Reals, indices: Indices, *terms: Reals) -> Result:
        rows = rows_at(indices, len(table))
        if weight.item() != 1:
            np.multiply.at(table, rows, weight.item())
        for slices, factor in zip(terms[::2], terms[1::2]):
            np.add.at(table, rows, slices.reshape(len(rows), *table.shape[1:]) * factor.item())
        return table
