"""Matrix products and distances."""

from typing import Any

from blobgraph.errors import require
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import Operand, Term, product

_LEAST_SQUARED_LENGTH = _LEAST_NORM = 1e-12


@converts("FC FCTransposed")
def fully_connected(op: Any, x: Operand, w: Operand, b: Operand) -> Term:
    transposes = op.definition.type == "FC"
    y = x.as_matrix(op.axis).op("Gemm", w.as_matrix(op.axis_w), b.as_vector(), transB=transposes)
    outer = x.sizes[: op.axis]
    return y if len(outer) == 1 else y.reshaped(*outer, product(b.sizes))


@converts("MatMul")
def matrix_product(op: Any, a: Operand, b: Operand, like: Operand | None = None) -> Term:
    require(like is None, "only gradients give it a third input")
    left, right = a.as_matrix(op.axis_a), b.as_matrix(op.axis_b)
    return left.op("Gemm", right, transA=op.trans_a, transB=op.trans_b)


@converts("BatchMatMul")
def batch_product(op: Any, a: Operand, b: Operand) -> Term:
    def flipped(x: Operand, flips: bool) -> Term:
        last = x.ndim - 1
        return x.transposed(*range(last - 1), last, last - 1) if flips and last else x

    y = flipped(a, op.trans_a).op("MatMul", flipped(b, op.trans_b))
    return y.reshaped(1) if a.ndim == b.ndim == 1 else y


@converts("ElementwiseLinear")
def elementwise_linear(op: Any, x: Operand, w: Operand, b: Operand) -> Term:
    columns = x.sizes[op.axis :]
    return x * w.reshaped(*columns) + b.reshaped(*columns)


@converts("Normalize")
def normalize(op: Any, x: Operand) -> Term:
    return x / x.reduced("L2", [op.axis], keepdims=True).op("Max", _LEAST_NORM)


def _row_sums(terms: Term, like: Operand) -> Term:
    return terms.reduced("Sum", range(1, like.ndim)) if like.ndim else terms.reshaped(1)


formula("DotProduct", lambda op, a, b: _row_sums(a * b, a))
formula("L1Distance", lambda op, a, b: _row_sums((a - b).op("Abs"), a))
formula("SquaredL2Distance", lambda op, a, b: _row_sums((a - b).op("Pow", 2), a) / 2)


@converts("CosineSimilarity")
def cosine(op: Any, a: Operand, b: Operand) -> Term:
    first, second = (
        _row_sums(x * x, x).op("Max", _LEAST_SQUARED_LENGTH).op("Sqrt") for x in (a, b)
    )
    return _row_sums(a * b, a) / (first * second)
