"""Quantized operators. Runtimes give a layer between two conversions to their integer kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import FLOAT32, INT32, UINT8
from blobgraph.io.onnx.expressions import from_expressions
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.rules.layouts import channels_first, image_axes, in_order
from blobgraph.io.onnx.rules.windows import sliding
from blobgraph.io.onnx.terms import Operand, Term, constant


def _scalar_if_single(numbers: Operand) -> Term:
    return numbers.reshaped() if numbers.ndim and numbers.spec.size == 1 else numbers


@converts("QuantizeLinear DequantizeLinear")
def conversion(op: Any, x: Operand, scale: Operand, *zero: Operand) -> Any:
    quantizes, numbers = op.definition.type == "QuantizeLinear", (scale, *zero)
    integers = zero[0].dtype if zero else UINT8 if quantizes else x.dtype
    is_bias = integers == INT32 and not zero
    are_alike = len({each.spec.size for each in numbers}) == 1
    has_axis = are_alike and not op.block_size and all(each.ndim < 2 for each in numbers)
    if not (has_axis and (integers.itemsize == 1 or is_bias)):  # the opset has no such node
        return from_expressions(op, x, *numbers)
    factor, *offset = map(_scalar_if_single, numbers)
    if not zero and not is_bias and factor.array is not None:  # integer kernels ask for one
        offset = [constant(np.zeros(factor.array.shape, integers))]
    axis = {"axis": op.axis % x.ndim} if scale.spec.size > 1 else {}
    source, result = (x.cast(FLOAT32), integers) if quantizes else (x, FLOAT32)
    return source.ops(op.definition.type, [result], factor.cast(FLOAT32), *offset, **axis)


@converts("DynamicQuantizeLinear")
def dynamic_quantization(op: Any, x: Operand) -> list[Term]:
    return x.cast(FLOAT32).ops("DynamicQuantizeLinear", [UINT8, FLOAT32, UINT8])


def _zero_points(op: Any, zeros: Sequence[Operand]) -> list[Term]:
    require(not op.widens, "it widens its sums, and ONNX's are always int32")
    return [*map(_scalar_if_single, zeros)]


@converts("MatMulInteger")
def integer_product(op: Any, a: Operand, b: Operand, *zeros: Operand) -> list[Term]:
    last = b.ndim - 1
    right = b.transposed(*range(last - 1), last, last - 1) if op.trans_b and last else b
    return a.ops("MatMulInteger", [INT32], right, *_zero_points(op, zeros))


@converts("ConvInteger")
def integer_convolution(op: Any, x: Operand, w: Operand, *zeros: Operand) -> Term:
    w.fixed(*image_axes(op, w))
    window, offsets = op.convolution(x.spec, w.spec).window, _zero_points(op, zeros)
    image, geometry = sliding(op, x, window, fill=offsets[0] if zeros else 0)
    geometry |= {"group": op.group, "dilations": window.dilations}
    (y,) = image.ops("ConvInteger", [INT32], channels_first(op, w), *offsets, **geometry)
    return in_order(op, y, x.ndim)
