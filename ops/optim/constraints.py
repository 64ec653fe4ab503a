"""Holding parameters in bounds after a step.

With indices, only those rows change, in place. A gradient may follow the indices, and is not read.
"""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.math.norms import LEAST_NORM
from blobgraph.ops.nn.activations import FLOAT32_MAX
from blobgraph.ops.optim.sgd import distinct_rounds
from blobgraph.ops.sparse.indexing import rows_at


class _Constraining(Operator):
    keeps_shape = True
    updates = {0: 0}  # noqa: RUF012

    def infer(self, table: Spec, *others: Spec) -> Spec:
        expect_rank("The table", table, 1 if others else 0)
        self.check_arguments()
        return table

    def run(self, table: Floats, indices: Indices, gradient: Array | None = None) -> Result:
        rows = rows_at(indices, len(table))
        for at in distinct_rounds(rows):
            table[rows[at]] = self.constrained(table[rows[at]])
        return table

    def check_arguments(self) -> None:
        raise NotImplementedError

    def constrained(self, rows: Array) -> Result:
        raise NotImplementedError


class SparseNormalize(_Constraining):
    """Scales each row to the length `norm`; with `use_max_norm`, only the longer ones."""

    use_max_norm: bool = True
    norm: float = 1.0

    def check_arguments(self) -> None:
        require(self.norm >= 0, f"norm={self.norm} must not be negative.")

    def constrained(self, rows: Array) -> Result:
        squares = np.square(rows, dtype=np.float64).sum(tuple(range(1, rows.ndim)), keepdims=True)
        return self.scaled(rows, squares)

    def scaled(self, rows: Array, squares: Array) -> Result:
        factors = self.norm / (np.sqrt(squares) + LEAST_NORM)
        return rows * (np.minimum(factors, 1) if self.use_max_norm else factors)


class Float16SparseNormalize(SparseNormalize):
    """SparseNormalize, under the name that Caffe2 has for float16."""


class SparseLpRegularizer(_Constraining):
    """Moves each value towards zero: by `reg_lambda` if `p` is 1, and by that share if it is 2."""

    p: float = 2.0
    reg_lambda: float = 1e-5

    def check_arguments(self) -> None:
        require(self.p in (1, 2), f"p={self.p} must be 1 or 2.")
        require(0 <= self.reg_lambda < 1, "reg_lambda must be at least 0 and less than 1.")

    def constrained(self, rows: Array) -> Result:
        if self.p == 2:
            return rows * (1 - self.reg_lambda)
        return np.sign(rows) * np.maximum(np.abs(rows) - self.reg_lambda, 0)


class EnsureClipped(_Constraining):
    """Limits the values to the range from `min` to `max`."""

    min: float = -FLOAT32_MAX
    max: float = FLOAT32_MAX

    def check_arguments(self) -> None:
        require(self.min <= self.max, f"min={self.min} must not exceed max={self.max}.")

    def constrained(self, rows: Array) -> Result:
        return np.minimum(np.maximum(rows, self.min), self.max)

    def run(
        self, table: Floats, indices: Indices | None = None, gradient: Array | None = None
    ) -> Result:
        return self.constrained(table) if indices is None else super().run(table, indices)


class WeightScale(Operator):
    """The weights times `scale` in every `stepsize`-th step before step `upper_bound_iter`.

    This is step number `iteration` + 1.
    """

    keeps_shape = True
    stepsize: int = 2**63 - 1
    upper_bound_iter: int = 2**63 - 1
    scale: float = 1.0

    def infer(self, weights: Spec, iteration: Spec) -> Spec:
        require(self.stepsize > 0, f"stepsize={self.stepsize} must be positive.")
        expect_size("The iteration counter", iteration, 1)
        return weights

    def run(self, weights: Floats, iteration: Indices) -> Result:
        step = iteration.reshape(()).astype(np.int64) + 1
        is_due = (step % self.stepsize == 0) & (step < self.upper_bound_iter)
        return np.where(is_due, weights * self.scale, weights)
