"""Operators on 8-bit integers, which a GPU computes in float32 with the kernels that it has.

The factors are exact. So are sums up to 2 ** 24 from a direct algorithm; others have float32's
relative error, which is far below the step of any 8-bit result.
"""

from blobgraph.compiler.expansion import Expansion, make
from blobgraph.compiler.lowering import expands
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, INT32, Array, DType, Result, Spec
from blobgraph.ops.nn.pooling import MaxPool
from blobgraph.ops.quantized.long_sums import in_parts
from blobgraph.ops.quantized.products import (
    ConvInteger,
    ConvTransposeInteger,
    IntegerProduct,
    MatMulInteger,
    Spread,
    centred,
)
from blobgraph.proto.dtypes import DATA_TYPES

_LARGEST = 2.0**31 - 128  # the last float32 that an int32 holds


class _Centre(Operator):
    axis: int
    groups: int

    def infer(self, x: Spec, zero: Spec | None = None) -> Spec:
        return Spec(x.shape, FLOAT32)

    def run(self, x: Array, zero: Array | None = None) -> Result:
        return centred(x, zero, Spread(self.axis, self.groups), FLOAT32)


def _ending_as(dtype: DType, result: str, parts: Expansion) -> Expansion:
    parts.outputs = ["y"]
    parts.extend([make("Cast", [result], parts.outputs, to=DATA_TYPES[dtype])])
    return parts


@expands("cuda", ConvInteger, ConvTransposeInteger, MatMulInteger)
def product_in_floats(op: IntegerProduct, *specs: Spec) -> Expansion:
    if shorter := in_parts(op, *specs):
        return shorter
    parts = Expansion(["left", "right", "left_zero", "right_zero"][: len(specs)], specs)
    factors = [
        parts.add(_Centre, *parts.inputs[at::2], **spread._asdict())
        for at, spread in enumerate(op.spreads(specs[1].ndim))
    ]
    if isinstance(op, MatMulInteger):
        sums = parts.add("BatchMatMul", *factors, trans_b=op.trans_b, broadcast=1, scalar_dot=1)
    else:
        kind = "Conv" if isinstance(op, ConvInteger) else "ConvTranspose"
        geometry = {name: value for name, value in op.arguments.items() if name != "widens"}
        sums = parts.add(kind, *factors, **geometry)
    whole = parts.add("Round", parts.add("Clip", sums, min=-_LARGEST, max=_LARGEST))
    return _ending_as(INT32, whole, parts)


@expands("cuda", MaxPool)
def pool_in_floats(op: MaxPool, x: Spec) -> Expansion | None:
    if x.dtype.itemsize > 1:
        return None
    parts = Expansion(["x"], [x])
    floats = parts.add(_Centre, "x", axis=0, groups=1)
    return _ending_as(x.dtype, parts.add(op.definition.type, floats, **op.arguments), parts)
