"""Products of matrices and of vectors."""

from typing import Any

from blobgraph.errors import require
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.terms import Operand, Term, product

_LEAST_NORM = 1e-12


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
    return y.reshaped(1) if a.ndim == b.ndim == 1 and not op.scalar_dot else y


@converts("Normalize")
def normalize(op: Any, x: Operand) -> Term:
    return x / x.reduced("L2", [op.axis], keepdims=True).op("Max", _LEAST_NORM)


@converts("DotProduct")
def dot_product(op: Any, a: Operand, b: Operand) -> Term:
    return (a * b).reduced("Sum", range(1, a.ndim)) if a.ndim else (a * b).reshaped(1)
