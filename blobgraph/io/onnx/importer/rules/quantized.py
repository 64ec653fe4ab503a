"""Quantized operators. The compiler takes a layer between the two conversions to the integers."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import FLOAT32, INT32
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.rules.layers import convolution, geometry
from blobgraph.io.onnx.importer.values import Value
from blobgraph.proto.dtypes import DATA_TYPES, is_half


def _unless_zero(zero_point: Value | None) -> Value | None:
    """Kernels have less to do for weights without a zero point."""
    if zero_point and zero_point.source and not zero_point.may_be_fed:
        return zero_point if zero_point.read().any() else None
    return zero_point


def _dequantized(n: Node, x: Value, scale: Value, zero: Value | None, **where: int | None) -> str:
    return n("DequantizeLinear", x, n.setting(scale), _unless_zero(zero), **where)


@imports("QuantizeLinear")
def quantize(n: Node, x: Value, scale: Value, zero: Value | None = None) -> Operand:
    n.ignore("output_dtype", "saturate")
    require(not n["precision"], "it states a precision")
    require(scale.is_float, "its scale is an integer")
    floats, divisor, where = n.cast(x, FLOAT32), n.setting(scale), n.pick("axis block_size")
    if is_half(scale.declared):  # the quotient is rounded to that type first
        ones = n("ConstantFill", x, value=1, dtype=DATA_TYPES[INT32])
        quotient = n("Div", floats, n("DequantizeLinear", ones, divisor, **where))
        floats, divisor = n.cast(n.cast(quotient, scale.declared), FLOAT32), np.float32(1)
    return n("QuantizeLinear", floats, divisor, zero or np.zeros((), n.dtype), **where)


@imports("DequantizeLinear")
def dequantize(n: Node, x: Value, scale: Value, zero: Value | None = None) -> Operand:
    n.ignore("output_dtype")
    y = _dequantized(n, x, scale, zero, **n.pick("axis block_size"))
    return n.cast(Value(y, FLOAT32), n.dtype)


@imports("DynamicQuantizeLinear")
def quantize_dynamically(n: Node, x: Value) -> list[str]:
    return n.several(3, n.type, x)


@imports("ConvInteger MatMulInteger")
def integer_product(
    n: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Operand:
    options = geometry(n) | n.pick("group") if n.type == "ConvInteger" else {}
    return n(n.type, a, b, a_zero or np.zeros((), a.dtype), _unless_zero(b_zero), **options)


@imports("QLinearMatMul")
def quantized_product(n: Node, *inputs: Value) -> Operand:
    a, b = _dequantized(n, *inputs[:3], axis=-2), _dequantized(n, *inputs[3:6], axis=-1)
    y = n("BatchMatMul", a, b, broadcast=1, scalar_dot=1)
    return n("QuantizeLinear", y, n.setting(inputs[6]), inputs[7], axis=-2)


@imports("QLinearConv")
def quantized_convolution(n: Node, *inputs: Value) -> Operand:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *biases = inputs
    factors = _dequantized(n, x, x_scale, x_zero), _dequantized(n, w, w_scale, w_zero, axis=0)
    bias = [
        n("DequantizeLinear", each, n("Mul", n.setting(x_scale), n.setting(w_scale)), axis=0)
        for each in filter(None, biases)
    ]
    return n("QuantizeLinear", convolution(n, *factors, *bias), n.setting(scale), zero)
