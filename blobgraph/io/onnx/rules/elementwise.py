"""Activations, arithmetic and logic."""

import math
from functools import reduce
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.rules.layouts import per_channel
from blobgraph.io.onnx.terms import Operand, Term

_BINARY = {
    "LT": "Less",
    "LE": "LessOrEqual",
    "GT": "Greater",
    "GE": "GreaterOrEqual",
    "EQ": "Equal",
}

formula(
    "Abs Acos Asin Atan Ceil Cos Cosh Erf Exp Floor IsNaN Log Mish Not Reciprocal Relu Sigmoid "
    "Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
    lambda op, x: x.op(op.definition.type),
)
formula(
    "Alias Copy CopyCPUToGPU CopyFromCPUInput CopyGPUToCPU CopyOnDeviceLike EnsureCPUOutput "
    "EnsureDense HalfToFloat NanCheck StopGradient",
    lambda op, x, *_: x,
)
formula("Negative", lambda op, x: -x)
formula("Scale", lambda op, x: x * op.scale)
formula("Sqr", lambda op, x: x * x)
formula("Clip", lambda op, x: x.op("Clip", op.min, op.max))
formula("ReluN", lambda op, x: x.op("Clip", 0, op.n))
formula("LeakyRelu Elu", lambda op, x: x.op(op.definition.type, alpha=op.alpha))
formula("Selu", lambda op, x: x.op("Selu", alpha=op.alpha, gamma=op.scale))
formula("HardSigmoid", lambda op, x: x.op("HardSigmoid", alpha=op.alpha, beta=op.beta))
formula("Swish", lambda op, x: x * x.op("Sigmoid"))
formula("PRelu", lambda op, x, slope: x.op("PRelu", _slopes(op, x, slope)))
formula("Sum", lambda op, *terms: reduce(Term.__add__, terms))
formula("Max Min", lambda op, x, *more: x.op(op.definition.type, *more))
formula("Add Sub Mul Div And Or Xor", lambda op, a, b: a.op(op.definition.type, aligned(op, a, b)))
formula("NE", lambda op, a, b: _compare("Equal", op, a, b).op("Not"))
formula("LT LE GT GE EQ", lambda op, a, b: _compare(_BINARY[op.definition.type], op, a, b))


def _slopes(op: Any, x: Operand, slope: Operand) -> Term:
    return slope.reshaped() if math.prod(slope.fixed()) == 1 else per_channel(op, slope, x)


def aligned(op: Any, a: Operand, b: Operand) -> Term:
    """b in the shape that makes ONNX broadcast it as the operator does."""
    if not op.broadcast:
        return b
    shapes = [op.lined_up(*pair) for pair in zip(a.trials, b.trials)]
    sizes = list(zip(*(shape for shape in shapes if shape)))
    varying = [size for axis, size in enumerate(b.sizes) if not b.is_fixed(axis)]
    if not varying:
        return b.reshaped(*shapes[0])
    return b.reshaped(*(each[0] if len(set(each)) == 1 else varying.pop(0) for each in sizes))


def _compare(kind: str, op: Any, a: Operand, b: Operand) -> Term:
    dtype = INT64 if a.dtype.kind == "b" else a.dtype
    return a.cast(dtype).op(kind, aligned(op, a, b).cast(dtype))


@converts("Cast")
def cast(op: Any, x: Operand) -> Term:
    """Needs no node of its own, since the converter casts every result to its blob's dtype."""
    require(not op.infer(x.spec).dtype.hasobject, "ONNX writes numbers as other strings")
    return x


@converts("FloatToHalf")
def to_half(op: Any, x: Operand) -> Term:
    largest = float(np.finfo(np.float16).max)
    return x.op("Clip", -largest, largest) if op.clip else x


@converts("Dropout")
def dropout(op: Any, x: Operand) -> list[Term]:
    require(op.is_test, "it is random without is_test=1")
    return [x, x.beside(np.array(True)).op("Expand", x.op("Shape"))]


@converts("Pow")
def power(op: Any, x: Operand, exponent: Operand | None = None) -> Term:
    return x.op("Pow", op.exponent if exponent is None else aligned(op, x, exponent))


@converts("Gelu")
def gelu(op: Any, x: Operand) -> Term:
    if op.fast_gelu:
        return x * ((math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).op("Tanh") + 1) * 0.5
    return x * ((x / math.sqrt(2)).op("Erf") + 1) * 0.5


@converts("Glu")
def glu(op: Any, x: Operand) -> Term:
    values, gates = x.ops("Split", [x.dtype] * 2, axis=op.dim, num_outputs=2)
    return values * gates.op("Sigmoid")


@converts("Mod")
def remainder(op: Any, x: Operand) -> Term:
    """In whole numbers throughout, since runtimes take `fmod` through floats."""
    wide = x.cast(INT64)
    if op.sign_follow_divisor:
        return wide.op("Mod", op.divisor)
    return wide - wide.op("Div", op.divisor).op("Mul", op.divisor)


@converts("Where Conditional")
def where(op: Any, condition: Operand, a: Operand, b: Operand) -> Term:
    spread = condition.reshaped(*condition.sizes, *[1] * (a.ndim - condition.ndim))
    dtype = INT64 if a.dtype.kind == "b" else a.dtype
    return a.cast(dtype).where(spread, b.cast(dtype))


@converts("Softmax")
def softmax(op: Any, x: Operand) -> Term:
    axis = op.axis % x.ndim
    if all(size == 1 for size in x.sizes[axis + 1 :]):
        return x.op("Softmax", axis=axis)
    return x.as_matrix(axis).op("Softmax", axis=1).reshaped(*x.sizes)
