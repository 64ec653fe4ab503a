"""Quantized operators. They give the same numbers, but are computed in floats."""

from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import FLOAT32, INT32
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.rules.layers import convolution
from blobgraph.io.onnx.importer.values import HALF, Value
from blobgraph.proto.dtypes import DATA_TYPES

_DOUBLE = np.dtype(np.float64)


def _along(n: Node, x: Value, numbers: Value, dtype: Any, axis: int, block: int = 0) -> Operand:
    """A scale or a zero point, for all of x, an axis or its blocks, ready to broadcast with x."""
    y = n.cast(numbers, dtype)
    if block:
        return n("Gather", y, n("Div", n("Range", n.size(x, axis)), block), axis=axis)
    if numbers.shape in ((), (1,)):
        return n("Reshape", y, ())
    if axis >= 0 and None in (x.ndim, numbers.ndim):  # Caffe2's broadcasting needs no ranks
        ones = n("ConstantFill", x, value=1, dtype=DATA_TYPES[np.dtype(dtype)])
        return n("Mul", ones, y, broadcast=1, axis=axis)
    if axis == -1 or numbers.rank > 1:
        return y
    return n("Reshape", y, [-1] + [1] * (-axis - 1 if axis < 0 else x.rank - axis - 1))


def _centred(n: Node, x: Value, zero: Value | None, dtype: Any, *where: int) -> Operand:
    y = n.cast(x, dtype)
    return n("Sub", y, _along(n, x, zero, dtype, *where)) if zero else y


def _rounded(n: Node, x: Operand, zero: Operand | None) -> Operand:
    y, limits = n("Round", x), np.iinfo(n.dtype)
    y = y if zero is None else n("Add", y, zero)
    return n.cast(n("Clip", y, min=limits.min, max=limits.max), n.dtype)


@imports("QuantizeLinear")
def quantize(n: Node, x: Value, scale: Value, zero: Value | None = None) -> Operand:
    n.ignore("output_dtype", "saturate")
    require(not n["precision"], "it states a precision")
    where, kind = (n.get("axis", 1), n.get("block_size", 0)), scale.dtype
    require(scale.is_float, "its scale is an integer")
    y = Value(n("Div", n.cast(x, kind), _along(n, x, scale, kind, *where)), kind)
    y = y._replace(name=n("HalfToFloat", n.cast(y, HALF))) if scale.declared == HALF else y
    return _rounded(n, n.cast(y, FLOAT32), zero and _along(n, x, zero, FLOAT32, *where))


@imports("DequantizeLinear")
def dequantize(n: Node, x: Value, scale: Value, zero: Value | None = None) -> Operand:
    n.ignore("output_dtype")
    where = n.get("axis", 1), n.get("block_size", 0)
    y = n("Mul", _centred(n, x, zero, FLOAT32, *where), _along(n, x, scale, FLOAT32, *where))
    return n.cast(Value(y, FLOAT32), n.dtype)


def _sums(n: Node, a: Value, b: Value, a_zero: Value | None, b_zero: Value | None) -> Operand:
    """Of the products of integers, in doubles, which hold them exactly."""
    if "Conv" in n.type:
        return convolution(
            n, _centred(n, a, a_zero, _DOUBLE, 1), _centred(n, b, b_zero, _DOUBLE, 0)
        )
    factors = _centred(n, a, a_zero, _DOUBLE, -2), _centred(n, b, b_zero, _DOUBLE, -1)
    return n("BatchMatMul", *factors, broadcast=1, scalar_dot=1)


@imports("ConvInteger MatMulInteger")
def integer_product(
    n: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Operand:
    return n.cast(_sums(n, a, b, a_zero, b_zero), INT32)


@imports("QLinearConv QLinearMatMul")
def quantized_product(n: Node, *inputs: Value) -> Operand:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero, *bias = inputs
    a = a._replace(shape=a.shape or b.shape) if "Conv" in n.type else a  # for its rank
    y, (rows, columns) = _sums(n, a, b, a_zero, b_zero), (1, 1) if "Conv" in n.type else (-2, -1)
    for term in filter(None, bias):
        y = n("Add", y, _along(n, a, term, _DOUBLE, 1))
    factors = _along(n, a, a_scale, FLOAT32, rows), _along(n, a, b_scale, FLOAT32, columns)
    factor = n("Div", n("Mul", *factors), _along(n, a, scale, FLOAT32, rows))
    return _rounded(n, n("Mul", y, n.cast(factor, _DOUBLE)), _along(n, a, zero, _DOUBLE, rows))
