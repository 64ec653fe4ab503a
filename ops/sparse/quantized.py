"""Embedding tables with a byte for each value, and a scale and a bias for each row.

A byte stands for byte * scale + bias. The scales and biases are a float matrix [rows, 2]; or in a
*fused* table, they are two float32 in the last eight bytes of each row.
"""

from typing import Annotated

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Elements, Floats, Indices, Reals
from blobgraph.graph.spec import FLOAT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.bags import bags_spec
from blobgraph.ops.sparse.lengths import check_lengths
from blobgraph.ops.sparse.segments import Totalling, per_row, reduce_runs

Bytes = Annotated[Array, Elements("u", "bytes", "uint8")]
UINT8 = np.dtype(np.uint8)
TRAILER = 8
LEAST_SPAN = 1e-8  # keeps the quotient by a row's range finite


def _quantized(x: Array, flat_scale: float) -> tuple[Array, Array]:
    """Along the last axis. A row whose values are all equal gets `flat_scale`."""
    x = x.astype(FLOAT32)
    least = x.min(axis=-1, keepdims=True)
    span = x.max(axis=-1, keepdims=True) - least
    require(np.isfinite(span).all(), "Only finite values can be quantized.")
    codes = np.rint((x - least) * (255 / (span + LEAST_SPAN)))
    scaling = np.concatenate([np.where(span > 0, span / 255, flat_scale), least], axis=-1)
    return codes.astype(UINT8), scaling


def _restored(codes: Array, scaling: Array) -> Result:
    return codes.astype(FLOAT32) * scaling[..., :1] + scaling[..., 1:]


def _unfused(table: Array) -> tuple[Array, Array]:
    return table[..., :-TRAILER], np.ascontiguousarray(table[..., -TRAILER:]).view("<f4")


def _expect_values(x: Spec, most: int | None = None) -> None:
    expect_rank("x", x, most or 1, most)
    require(x.shape[-1] > 0, "The rows must not be empty.")


def _table_spec(table: Spec, scaling: Spec | None = None) -> Spec:
    """That of the floats that it stands for. Without scales and biases, the table is fused."""
    require(table.dtype == UINT8, f"The table must be uint8, but is {table}.")
    if scaling is not None:
        expect_rank("The table", table, 2, 2)
        expect_shape("The scales and biases", scaling, (table.shape[0], 2))
        return Spec(table.shape)
    expect_rank("The table", table, 1)
    require(table.shape[-1] >= TRAILER, f"The rows of {table} lack their scale and bias.")
    return Spec((*table.shape[:-1], table.shape[-1] - TRAILER))


class _Converting(Operator):
    gradient = no_gradient


class FloatToRowwiseQuantized8Bits(_Converting):
    """A matrix as bytes that span each row's range, and the rows' scales and biases."""

    outputs = "table scaling"

    def infer(self, x: Spec) -> Specs:
        _expect_values(x, 2)
        return Spec(x.shape, UINT8), Spec((x.shape[0], 2))

    def run(self, x: Floats) -> Arrays:
        return _quantized(x, flat_scale=1)


class Rowwise8BitQuantizedToFloat(_Converting):
    """The floats that a table stands for."""

    def infer(self, table: Spec, scaling: Spec) -> Spec:
        return _table_spec(table, scaling)

    def run(self, table: Bytes, scaling: Reals) -> Result:
        return _restored(table, scaling)


class FloatToFused8BitRowwiseQuantized(_Converting):
    """x as a fused table, with rows along the last axis."""

    def infer(self, x: Spec) -> Spec:
        _expect_values(x)
        return Spec((*x.shape[:-1], x.shape[-1] + TRAILER), UINT8)

    def run(self, x: Floats) -> Result:
        codes, scaling = _quantized(x, flat_scale=0)
        return np.concatenate([codes, scaling.astype("<f4", order="C").view(UINT8)], axis=-1)


class Fused8BitRowwiseQuantizedToFloat(_Converting):
    """The floats that a fused table stands for."""

    def infer(self, table: Spec) -> Spec:
        return _table_spec(table)

    def run(self, table: Bytes) -> Result:
        return _restored(*_unfused(table))


class HalfFloatToFused8BitRowwiseQuantized(FloatToFused8BitRowwiseQuantized):
    """FloatToFused8BitRowwiseQuantized, under the name that Caffe2 has for float16."""


class Fused8BitRowwiseQuantizedToHalfFloat(Fused8BitRowwiseQuantizedToFloat):
    """The float16 that a fused table stands for."""

    def infer(self, table: Spec) -> Spec:
        return Spec(_table_spec(table).shape, np.dtype(np.float16))


class _Bagging(Totalling):
    gradient = no_gradient

    def result(self, table: Spec, lists: tuple[Spec, ...], scaling: Spec | None = None) -> Spec:
        *weights, indices, lengths = lists
        expect_rank("The table", table, 2, 2)
        for given in weights:
            expect_shape("The weights", given, indices.shape)
        return bags_spec(_table_spec(table, scaling), indices, lengths)

    def bags(
        self,
        table: Array,
        indices: Array,
        lengths: Array,
        scaling: Array | None = None,
        weights: Array | None = None,
    ) -> Result:
        check_indices("The index", indices, len(table))
        check_lengths(lengths, len(indices), "indices")
        picked = table[indices]
        rows = _restored(*(_unfused(picked) if scaling is None else (picked, scaling[indices])))
        rows = rows if weights is None else rows * per_row(weights, rows)
        return self.averaged(reduce_runs(np.add, rows, lengths), lengths)


class _Separate(_Bagging):
    def infer(self, table: Spec, *others: Spec) -> Spec:
        return self.result(table, others[:-1], others[-1])


class SparseLengthsSum8BitsRowwise(_Separate):
    """SparseLengthsSum on a table of bytes."""

    def run(self, table: Bytes, indices: Indices, lengths: Indices, scaling: Reals) -> Result:
        return self.bags(table, indices, lengths, scaling)


class SparseLengthsMean8BitsRowwise(SparseLengthsSum8BitsRowwise):
    """SparseLengthsMean on a table of bytes."""

    averages = True


class SparseLengthsWeightedSum8BitsRowwise(_Separate):
    """SparseLengthsWeightedSum on a table of bytes."""

    def run(
        self, table: Bytes, weights: Reals, indices: Indices, lengths: Indices, scaling: Reals
    ) -> Result:
        return self.bags(table, indices, lengths, scaling, weights)


class SparseLengthsWeightedMean8BitsRowwise(SparseLengthsWeightedSum8BitsRowwise):
    """SparseLengthsWeightedSum on a table of bytes, divided by the bags' lengths."""

    averages = True


class _Fused(_Bagging):
    def infer(self, table: Spec, *lists: Spec) -> Spec:
        return self.result(table, lists)


class SparseLengthsSumFused8BitRowwise(_Fused):
    """SparseLengthsSum on a fused table."""

    def run(self, table: Bytes, indices: Indices, lengths: Indices) -> Result:
        return self.bags(table, indices, lengths)


class SparseLengthsMeanFused8BitRowwise(SparseLengthsSumFused8BitRowwise):
    """SparseLengthsMean on a fused table."""

    averages = True


class SparseLengthsWeightedSumFused8BitRowwise(_Fused):
    """SparseLengthsWeightedSum on a fused table."""

    def run(self, table: Bytes, weights: Reals, indices: Indices, lengths: Indices) -> Result:
        return self.bags(table, indices, lengths, weights=weights)
