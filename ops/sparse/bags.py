"""Embedding bags: looking rows up in a table, and reducing each bag of them to one row.

The first `lengths[0]` indices make up the first bag, and so on. The table's gradient is sparse.
"""

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.autograd.tape import Symbol
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import FLOAT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import check_lengths, positions_within
from blobgraph.ops.sparse.segments import (
    LengthsIndicesInGradientSumGradient,
    Totalling,
    per_row,
    reduce_runs,
    reduced_spec,
    spread_spec,
)


def bags_spec(table: Spec, indices: Spec, lengths: Spec) -> Spec:
    expect_rank("The indices", indices, 1, 1)
    return Spec(reduced_spec(table, lengths).shape, np.promote_types(table.dtype, FLOAT32))


def _look_up(table: Array, indices: Array, lengths: Array) -> Array:
    """The rows, in float32 or better. A negative index is refused, as it often means padding."""
    check_indices("The index", indices, len(table))
    check_lengths(lengths, len(indices), "indices")
    return table[indices].astype(np.promote_types(table.dtype, FLOAT32), copy=False)


def table_gradient(op: Operator, g: Backward) -> Symbol:
    """A new blob for the rows of the table's sparse gradient, which the rule must then write."""
    values = g.temporary(f"{op.input_names[0]}_grad_values")
    g.pass_on_sparse(0, g.look_up("indices")[0], values)
    return values


class SparseLengthsSum(Totalling):
    """The sum of each bag of `table[indices]`. An empty bag gives zeros."""

    tables = (0,)

    def infer(self, table: Spec, indices: Spec, lengths: Spec) -> Spec:
        return bags_spec(table, indices, lengths)

    def run(self, table: Floats, indices: Indices, lengths: Indices) -> Result:
        rows = _look_up(table, indices, lengths)
        return self.averaged(reduce_runs(np.add, rows, lengths), lengths)

    def gradient(self, g: Backward) -> None:
        op_type = f"SparseLengthsIndicesInGradient{'Mean' if self.averages else 'Sum'}Gradient"
        g.add(op_type, g.look_up("dy lengths indices"), [table_gradient(self, g)])


class SparseLengthsMean(SparseLengthsSum):
    """The mean of each bag of `table[indices]`. An empty bag gives zeros."""

    averages = True


class SparseLengthsIndicesInGradientSumGradient(LengthsIndicesInGradientSumGradient):
    """The gradient of SparseLengthsSum."""


class SparseLengthsIndicesInGradientMeanGradient(LengthsIndicesInGradientSumGradient):
    """The gradient of SparseLengthsMean."""

    averages = True


class SparseLengthsWeightedSum(Operator):
    """SparseLengthsSum, with a weight for each index.

    The weights count as constants, unless `grad_on_weights` asks for their gradient.
    """

    tables = (0,)
    grad_on_weights: bool = False

    def infer(self, table: Spec, weights: Spec, indices: Spec, lengths: Spec) -> Spec:
        expect_shape("The weights", weights, indices.shape)
        return bags_spec(table, indices, lengths)

    def run(self, table: Floats, weights: Reals, indices: Indices, lengths: Indices) -> Result:
        rows = _look_up(table, indices, lengths)
        return reduce_runs(np.add, rows * per_row(weights, rows), lengths)

    def gradient(self, g: Backward) -> None:
        stem, values = "SparseLengthsIndicesInGradientWeightedSum", table_gradient(self, g)
        if self.grad_on_weights:
            inputs = g.look_up("weights dy lengths table indices")
            g.add(f"{stem}WithMainInputGradient", inputs, [values, g.input_gradient(1)])
        else:
            g.add(f"{stem}Gradient", g.look_up("weights dy lengths indices"), [values])


class SparseLengthsIndicesInGradientWeightedSumGradient(Operator):
    """The gradient of SparseLengthsWeightedSum, for the table."""

    def infer(self, weights: Spec, dy: Spec, lengths: Spec, indices: Spec) -> Spec:
        expect_shape("The weights", weights, indices.shape[:1])
        return spread_spec(dy, lengths, indices)

    def run(self, weights: Reals, dy: Floats, lengths: Indices, indices: Indices) -> Result:
        check_lengths(lengths, len(indices), "indices")
        return np.repeat(dy, lengths, axis=0) * per_row(weights, dy)


class SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient(Operator):
    """The gradient of SparseLengthsWeightedSum, for the table and the weights."""

    outputs = "drows dweights"
    tables = (3,)

    def infer(self, weights: Spec, dy: Spec, lengths: Spec, table: Spec, indices: Spec) -> Specs:
        expect_shape("The weights", weights, indices.shape)
        expect_shape("dy", dy, bags_spec(table, indices, lengths).shape)
        return spread_spec(dy, lengths, indices), weights

    def run(
        self, weights: Reals, dy: Floats, lengths: Indices, table: Reals, indices: Indices
    ) -> Arrays:
        rows, spread = _look_up(table, indices, lengths), np.repeat(dy, lengths, axis=0)
        return spread * per_row(weights, dy), (spread * rows).sum(tuple(range(1, dy.ndim)))


class SparseLengthsPositionalWeightedSum(Operator):
    """SparseLengthsSum, in which the i-th row of every bag is multiplied by `weights[i]`."""

    tables = (0,)

    def infer(self, table: Spec, weights: Spec, indices: Spec, lengths: Spec) -> Spec:
        expect_rank("The weights", weights, 1, 1)
        return bags_spec(table, indices, lengths)

    def run(self, table: Floats, weights: Reals, indices: Indices, lengths: Indices) -> Result:
        rows = _look_up(table, indices, lengths)
        check_indices("For these weights, the length", lengths, len(weights) + 1)
        factors = per_row(weights[positions_within(lengths)], rows)
        return reduce_runs(np.add, rows * factors, lengths)

    def gradient(self, g: Backward) -> None:
        places, factors, dfactors = (
            g.temporary(f"_{self.output_names[0]}_{name}")
            for name in ("places", "factors", "factors_grad")
        )
        g.add("LengthsRangeFill", g.look_up("lengths"), [places])
        g.add("Gather", [g.input(1), places], [factors])
        g.add(
            "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient",
            [factors, *g.look_up("dy lengths table indices")],
            [table_gradient(self, g), dfactors],
        )
        g.add("SparseToDense", [places, dfactors, g.input(1, True)], [g.input_gradient(1)])
