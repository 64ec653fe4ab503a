"""Reading tables that have a byte for each value."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.sparse import quantized
from blobgraph.ops.sparse.quantized import TRAILER
from blobgraph.ops.templates.interface import Axis, Bounds, Templates
from blobgraph.ops.templates.registry import templated
from blobgraph.ops.templates.segments import gathered, reduction_of

_SEPARATE = quantized.SparseLengthsSum8BitsRowwise, quantized.SparseLengthsWeightedSum8BitsRowwise
_FUSED = (
    quantized.SparseLengthsSumFused8BitRowwise,
    quantized.SparseLengthsWeightedSumFused8BitRowwise,
)


def _gives_floats(node: Node[Any]) -> bool:
    dtypes = {value.spec.dtype for value in (*node.inputs[1:], *node.outputs)}
    return dtypes <= {FLOAT32, INT32, INT64}


def _restored(code: Any, scale: Any, bias: Any, weight: Any = 1) -> Any:
    return (code.astype(FLOAT32) * scale + bias) * weight


def _operands(
    t: Templates, rows: Buffer, count: int, width: int, pairs: Buffer | None
) -> list[View]:
    """Those of `_restored`. Without pairs of a scale and a bias, the rows are fused."""
    codes = View(rows, (width if pairs else width + TRAILER, 1))
    if pairs is None:  # a copy, since the floats within the rows are not aligned
        trailers = t.compute(np.positive, (count, TRAILER), codes._replace(buffer=rows + width))
        pairs = Buffer(trailers.storage, FLOAT32)
    return [codes, View(pairs, (2, 0)), View(pairs + 1, (2, 0))]


def _is_all_float32(node: Node[Any]) -> bool:
    return _gives_floats(node) and node.op.scaling_type == FLOAT32


@templated(quantized.Fused8BitRowwiseQuantizedToFloat, when=_is_all_float32)
def restore_table(t: Templates, b: Builder, node: Node[Any]) -> None:
    (table,), (y,) = node.inputs, node.outputs
    count, width, _ = Axis.of(y, -1)
    operands = _operands(t, b.read(table), count, width, None)
    t.compute(_restored, (count, width), *operands, y=b.write(y))


@templated(*_SEPARATE, *_FUSED, when=_gives_floats)
def quantized_bags(t: Templates, b: Builder, node: Node[Any]) -> None:
    inputs, (y,) = list(node.inputs), node.outputs
    scaling = inputs.pop() if isinstance(node.op, _SEPARATE) else None
    table, *given, indices, lengths = inputs
    rows, shape = t.rows(indices, Bounds(0, table.shape[0])), (indices.size, y.shape[1])
    groups = t.runs(lengths, indices.size)
    pairs = None if scaling is None else gathered(t, scaling, rows)
    operands = _operands(t, gathered(t, table, rows), *shape, pairs)
    values = t.compute(_restored, shape, *operands, *(View(b.read(w), (1, 0)) for w in given))
    t.reduce(values, Axis(1, *shape), groups, b.write(y), reduction_of(node.op))
