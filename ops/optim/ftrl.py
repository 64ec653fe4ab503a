"""Follow the regularized leader (McMahan et al., 2013), which makes weights exactly zero.

The state has a last axis of two: the sum of the squared gradients, and that of the adjusted ones.
`alpha` is the rate, which is positive and may be a last input instead. `lambda1` and `lambda2` are
the strengths of the L1 and L2 penalties.
"""

import math

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.optim.adaptive import update_rows
from blobgraph.ops.sparse.indexing import expect_slices


class _Ftrl(Operator):
    outputs = "new_parameter new_state"
    keeps_shape = True
    alpha: float = 0.005
    beta: float = 1.0
    lambda1: float = 0.001
    lambda2: float = 0.001

    def results(self, parameter: Spec, state: Spec, alpha: Spec | None) -> Specs:
        expect_size("The state, with two values for each weight,", state, 2 * parameter.size)
        expect_size("alpha", alpha, 1)
        return parameter, state

    def step(self, parameter: Array, state: Array, gradient: Array, alpha: Array | None) -> Arrays:
        rate = self.alpha if alpha is None else alpha.item()
        require(rate > 0, "alpha must be positive.")
        pairs, gradient = state.reshape(*parameter.shape, 2), gradient.reshape(parameter.shape)
        squares = pairs[..., 0] + gradient * gradient
        root = np.sqrt(squares)
        sums = pairs[..., 1] + gradient - (root - np.sqrt(pairs[..., 0])) / rate * parameter
        shrunk = self.shrunk(sums)
        new = np.where(shrunk == 0, 0, -shrunk / ((self.beta + root) / rate + self.lambda2))
        return new, np.stack([squares, sums], axis=-1).reshape(state.shape)

    def shrunk(self, sums: Array) -> Result:
        return np.sign(sums) * np.maximum(np.abs(sums) - self.lambda1, 0)


class Ftrl(_Ftrl):
    """A step for a whole parameter."""

    given_by_inputs = {"alpha": 3}  # noqa: RUF012

    def infer(
        self, parameter: Spec, state: Spec, gradient: Spec, alpha: Spec | None = None
    ) -> Specs:
        expect_size("The gradient", gradient, parameter.size)
        return self.results(parameter, state, alpha)

    def run(
        self, parameter: Floats, state: Floats, gradient: Floats, alpha: Reals | None = None
    ) -> Arrays:
        return self.step(parameter, state, gradient, alpha)


class GFtrl(Ftrl):
    """Ftrl with a group lasso, which zeroes the weights of an input for all outputs together."""

    def shrunk(self, sums: Array) -> Result:
        expect_rank("The parameter", sums, 1)
        norms = np.sqrt((sums * sums).sum(axis=0, keepdims=True))
        limit = self.lambda1 * math.sqrt(len(sums))
        return np.where(norms <= limit, 0, sums * (1 - limit / norms))


class SparseFtrl(_Ftrl):
    """Ftrl on the rows at `indices`."""

    given_by_inputs = {"alpha": 4}  # noqa: RUF012
    updates = {0: 0, 1: 1}  # noqa: RUF012

    def infer(
        self, table: Spec, state: Spec, indices: Spec, gradient: Spec, alpha: Spec | None = None
    ) -> Specs:
        expect_slices("The gradient", gradient, indices, table)
        return self.results(table, state, alpha)

    def run(
        self,
        table: Floats,
        state: Floats,
        indices: Indices,
        gradient: Floats,
        alpha: Reals | None = None,
    ) -> Arrays:
        tables = table, state.reshape(*table.shape, 2)
        update_rows(lambda w, pairs, g: self.step(w, pairs, g, alpha), tables, indices, gradient)
        return table, state
