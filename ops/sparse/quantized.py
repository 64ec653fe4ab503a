"""Embedding tables with a byte for each value, and a scale and a bias for each row.

A byte stands for byte * scale + bias. The scales and biases are a float matrix [rows, 2]; or in a
*fused* table, they are two float32 in the last eight bytes of each row, or two float16 in the last
four.
"""

from typing import Annotated, ClassVar

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.compiler.expansion import Composite, Expansion, make
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Elements, Floats, Indices, Reals
from blobgraph.graph.spec import FLOAT16, FLOAT32, UINT8, Array, DType, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.bags import bags_spec
from blobgraph.ops.sparse.lengths import check_lengths
from blobgraph.ops.sparse.segments import Totalling, per_row, reduce_runs

Bytes = Annotated[Array, Elements("u", "bytes", "uint8")]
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


def _fused(codes: Array, scaling: Array) -> Array:
    return np.concatenate([codes, np.ascontiguousarray(scaling).view(UINT8)], axis=-1)


def _unfused(table: Array, scaling_type: DType = FLOAT32) -> tuple[Array, Array]:
    trailer = 2 * scaling_type.itemsize
    return table[..., :-trailer], np.ascontiguousarray(table[..., -trailer:]).view(scaling_type)


def _expect_values(x: Spec, most: int | None = None) -> None:
    expect_rank("x", x, most or 1, most)
    require(x.shape[-1] > 0, "The rows must not be empty.")


def _table_spec(table: Spec, scaling: Spec | None = None, trailer: int = TRAILER) -> Spec:
    """That of the floats that it stands for. Without scales and biases, the table is fused."""
    require(table.dtype == UINT8, f"The table must be uint8, but is {table}.")
    if scaling is not None:
        expect_rank("The table", table, 2, 2)
        expect_shape("The scales and biases", scaling, (table.shape[0], 2))
        return Spec(table.shape)
    expect_rank("The table", table, 1)
    require(table.shape[-1] >= trailer, f"The rows of {table} lack their scale and bias.")
    return Spec((*table.shape[:-1], table.shape[-1] - trailer))


class _Converting(Operator):
    scaling_type: ClassVar[DType] = FLOAT32
    """That of a fused table's scales and biases."""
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
        return Spec((*x.shape[:-1], x.shape[-1] + 2 * self.scaling_type.itemsize), UINT8)

    def run(self, x: Floats) -> Result:
        codes, scaling = _quantized(x, flat_scale=0)
        return _fused(codes, scaling)


class Fused8BitRowwiseQuantizedToFloat(_Converting):
    """The floats that a fused table stands for."""

    result_type: ClassVar[DType] = FLOAT32

    def infer(self, table: Spec) -> Spec:
        floats = _table_spec(table, trailer=2 * self.scaling_type.itemsize)
        return Spec(floats.shape, self.result_type)

    def run(self, table: Bytes) -> Result:
        return _restored(*_unfused(table, self.scaling_type))


class HalfFloatToFused8BitRowwiseQuantized(FloatToFused8BitRowwiseQuantized):
    """FloatToFused8BitRowwiseQuantized, under the name that Caffe2 has for float16."""


class Fused8BitRowwiseQuantizedToHalfFloat(Fused8BitRowwiseQuantizedToFloat):
    """The float16 that a fused table stands for."""

    result_type = FLOAT16


class FloatToFused8BitRowwiseQuantizedHalfScaleBias(FloatToFused8BitRowwiseQuantized):
    """x as a fused table whose scales and biases are float16."""

    scaling_type = FLOAT16

    def run(self, x: Floats) -> Result:
        """The bytes are chosen for the rounded scale and bias."""
        x = x.astype(FLOAT32)
        bias = x.min(axis=-1, keepdims=True).astype(FLOAT16)
        scale = ((x.max(axis=-1, keepdims=True) - bias) / 255).astype(FLOAT16)
        scaling = np.concatenate([np.where(scale == 0, 1, scale), bias], axis=-1)
        require(np.isfinite(scaling).all(), "A row's bias and scale must be finite in float16.")
        codes = np.rint((x - bias) * (1 / scaling[..., :1].astype(FLOAT32)))
        return _fused(codes.clip(0, 255).astype(UINT8), scaling)


class HalfFloatToFused8BitRowwiseQuantizedHalfScaleBias(
    FloatToFused8BitRowwiseQuantizedHalfScaleBias
):
    """FloatToFused8BitRowwiseQuantizedHalfScaleBias, under the name that Caffe2 has for float16."""


class Fused8BitRowwiseQuantizedHalfScaleBiasToFloat(Fused8BitRowwiseQuantizedToFloat):
    """The floats that a fused table with float16 scales and biases stands for."""

    scaling_type = FLOAT16


class Fused8BitRowwiseQuantizedHalfScaleBiasToHalfFloat(
    Fused8BitRowwiseQuantizedHalfScaleBiasToFloat
):
    """Fused8BitRowwiseQuantizedHalfScaleBiasToFloat. As in Caffe2, this too gives float32."""


class GatherFused8BitRowwise(Composite):
    """The floats that these rows of a fused table stand for."""

    gradient = no_gradient

    def expand(self, *inputs: Spec) -> Expansion:
        e = Expansion(self.input_names, inputs)
        expect_rank("The table", inputs[0], 2, 2)
        e.outputs = [e.add(Fused8BitRowwiseQuantizedToFloat, e.add("Gather", *e.inputs))]
        return e

    def run(self, table: Bytes, indices: Indices) -> Arrays:
        return self.run_expanded(table, indices)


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


class _WeightedMean(SparseLengthsWeightedSumFused8BitRowwise):
    averages = True


class SkipPruned(Operator, internal=True):
    """The weights and the rows of bags, with no weight and the first row in place of each -1."""

    outputs = "weights rows"

    def infer(self, rows: Spec, weights: Spec | None = None) -> Specs:
        expect_shape("The weights", weights, rows.shape)
        return Spec(rows.shape), rows

    def run(self, rows: Indices, weights: Reals | None = None) -> Arrays:
        shares = np.where(rows == -1, np.float32(0), 1 if weights is None else weights)
        return shares, np.where(rows == -1, 0, rows)


class _Pruned(Composite):
    gradient = no_gradient
    averages: ClassVar[bool] = False

    def expand(self, *inputs: Spec) -> Expansion:
        e = Expansion(self.input_names, inputs)
        table, *weights, indices, lengths, mapping = e.inputs
        expect_rank("The mapping", inputs[-1], 1, 1)
        rows = e.add("Gather", mapping, indices)
        e.extend([make(SkipPruned, [rows, *weights], ["<weights>", "<rows>"])])
        kind = _WeightedMean if self.averages else SparseLengthsWeightedSumFused8BitRowwise
        e.outputs = [e.add(kind, table, "<weights>", "<rows>", lengths)]
        return e


class SparseLengthsSum8BitRowwiseSparse(_Pruned):
    """SparseLengthsSum on a pruned fused table. `mapping` gives each index's row, or else -1."""

    def run(self, table: Bytes, indices: Indices, lengths: Indices, mapping: Indices) -> Arrays:
        return self.run_expanded(table, indices, lengths, mapping)


class SparseLengthsMean8BitRowwiseSparse(SparseLengthsSum8BitRowwiseSparse):
    """SparseLengthsMean on a pruned fused table, in which a missing row counts as zeros."""

    averages = True


class SparseLengthsWeightedSum8BitRowwiseSparse(_Pruned):
    """SparseLengthsWeightedSum on a pruned fused table."""

    def run(
        self, table: Bytes, weights: Reals, indices: Indices, lengths: Indices, mapping: Indices
    ) -> Arrays:
        return self.run_expanded(table, weights, indices, lengths, mapping)
