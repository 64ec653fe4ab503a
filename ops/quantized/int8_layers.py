"""The Int8 operators that compute: products in integers, and all others in floats."""

import math
from typing import Any, ClassVar

import numpy as np

from blobgraph.compiler.expansion import make
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices, Reals
from blobgraph.graph.spec import FLOAT32, FLOAT64, UINT8, Quantization, Result, Spec
from blobgraph.ops.common import Order, as_matrix, expect_rank, expect_size, with_size
from blobgraph.ops.detection.roi_pooling import RoIAlign
from blobgraph.ops.math.arithmetic import Add, Mul, Sum
from blobgraph.ops.nn.activations import Relu, Sigmoid
from blobgraph.ops.nn.convolution import Conv, ConvTranspose
from blobgraph.ops.nn.dense import FC
from blobgraph.ops.nn.pooling import AveragePool, MaxPool
from blobgraph.ops.nn.rectifiers import LeakyRelu
from blobgraph.ops.nn.resampling import ResizeNearest
from blobgraph.ops.nn.softmax import Softmax
from blobgraph.ops.quantized.int8_base import (
    Int8,
    Int8Bias,
    Int8Expansion,
    Int8Operator,
    Int8Unary,
)
from blobgraph.ops.quantized.products import ConvInteger, ConvTransposeInteger, MatMulInteger


class Requantize(Operator, internal=True):
    """Integer sums, and a bias along `axis`, times `factor` as bytes from `lowest` on.

    Caffe2 rounds after multiplying by the factor's mantissa, and again after shifting by its
    exponent. That is the same as one rounding after a nudge away from zero. Without it, three
    results in a thousand would differ, and most of them after a few dozen layers.
    """

    factor: float
    zero_point: int
    lowest: int
    axis: int

    def infer(self, sums: Spec, bias: Spec | None = None) -> Spec:
        return Spec(sums.shape, UINT8)

    def run(self, sums: Indices, bias: Indices | None = None) -> Result:
        total = sums.astype(FLOAT64)  # in which neither the bias nor the factor loses a bit
        if bias is not None:
            along_axis = with_size((1,) * sums.ndim, self.axis % sums.ndim, bias.size)
            total = total + bias.astype(FLOAT64).reshape(along_axis)
        exponent, middle = math.frexp(self.factor)[1], self.zero_point + 0.5
        nudge = 2.0 ** (exponent - 1) if exponent < 0 else 0.0
        offset: Any = middle + nudge
        if self.lowest < self.zero_point:  # else no negative sum shows
            offset = np.where(total < 0, middle - nudge, offset)
        y = total * self.factor + offset
        y = np.where(y > self.lowest, y, self.lowest)
        return np.where(y < 255, y, 255).astype(UINT8)  # which rounds down


class Int8Product(Int8Operator, abstract=True):
    """Its sums are exact. The bias is added to them, whatever its own scale says."""

    def sums(self, e: Int8Expansion, x: str, w: str, *zero_points: str) -> tuple[str, int]:
        """Add the integer product. Returns its name, and the axis of its channels."""
        raise NotImplementedError

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        x, w, *bias = e.inputs
        zero_points = (e.zero_point(e.quantizations[name].zero_point) for name in (x, w))
        sums, axis = self.sums(e, x, w, *zero_points)
        for name in bias:
            expect_size("The bias", e.specs[name], e.specs[sums].shape[axis])
        factor = self.step(e) / to.scale
        require(0 < factor < np.finfo(FLOAT32).max, "The scales of x, w and y are too far apart.")
        rounding: dict[str, Any] = {"factor": factor, "zero_point": to.zero_point, "axis": axis}
        return [e.add(Requantize, sums, *bias, lowest=to.zero_point * self.rectifies, **rounding)]

    def expand_for_export(self, *inputs: Spec) -> Int8Expansion:
        """The float layer between conversions, which other runtimes give to integer kernels."""
        e = Int8Expansion(self.input_names, inputs)
        factors = [e.dequantize(name) for name in e.inputs[:2]]
        bias = [e.add("DequantizeLinear", name, e.number(self.step(e))) for name in e.inputs[2:]]
        e.outputs = self.in_floats(e, self.quantization(e), *factors, *bias)
        return e

    def step(self, e: Int8Expansion) -> float:
        """What one unit of the sums and of the bias stands for, rounded as in Caffe2."""
        with np.errstate(over="ignore"):
            return float(np.float32(math.prod(e.quantizations[n].scale for n in e.inputs[:2])))


class _Convolving(Int8Product):
    product: ClassVar[type[Operator]]
    order: Order = "NCHW"

    def sums(self, e: Int8Expansion, x: str, w: str, *zero_points: str) -> tuple[str, int]:
        axis = 1 if self.order == "NCHW" else -1
        return e.add(self.product, x, w, *zero_points, widens=True, **self.settings(e)), axis

    def run(self, x: Int8, w: Int8, b: Int8Bias | None = None) -> Any:
        return self.run_expanded(x, w, b)


class Int8Conv(_Convolving):
    """Conv for Int8 tensors."""

    counterpart, product, takes_dnnlowp = Conv, ConvInteger, True


class Int8ConvRelu(Int8Conv):
    """Conv and then Relu, for Int8 tensors."""

    rectifies = True


class Int8ConvTranspose(_Convolving):
    """ConvTranspose for Int8 tensors."""

    counterpart, product = ConvTranspose, ConvTransposeInteger


class Int8FC(Int8Product):
    """FC for Int8 tensors."""

    counterpart, takes_dnnlowp = FC, True
    axis: int = 1
    axis_w: int = 1

    def sums(self, e: Int8Expansion, x: str, w: str, *zero_points: str) -> tuple[str, int]:
        rank, (_, inputs) = e.specs[x].ndim, as_matrix(e.specs[x], self.axis)
        if (axis := self.axis % rank) < rank - 1:
            shape = [0] * axis + [int(inputs)]
            e.extend([make("Reshape", [x], ["<rows>", "<shape>"], shape=shape, allow_zero=False)])
            x = "<rows>"
        if e.specs[w].shape != as_matrix(e.specs[w], self.axis_w, "axis_w"):
            w = e.add("Flatten", w, axis=self.axis_w)
        return e.add(MatMulInteger, x, w, *zero_points, trans_b=True, widens=True), -1

    def run(self, x: Int8, w: Int8, b: Int8Bias) -> Any:
        return self.run_expanded(x, w, b)


class Int8FCRelu(Int8FC):
    """FC and then Relu, for Int8 tensors."""

    rectifies = True


class _Binary(Int8Operator):
    takes_dnnlowp = True

    def run(self, a: Int8, b: Int8) -> Any:
        return self.run_expanded(a, b)


class Int8Add(_Binary):
    """Add for Int8 tensors."""

    counterpart = Add


class Int8AddRelu(Int8Add):
    """Add and then Relu, for Int8 tensors."""

    rectifies, takes_dnnlowp = True, False


class Int8Mul(_Binary):
    """Mul for Int8 tensors."""

    counterpart = Mul


class Int8Sum(Int8Operator):
    """Sum for Int8 tensors."""

    counterpart, takes_dnnlowp = Sum, True

    def run(self, x: Int8, *more: Int8) -> Any:
        return self.run_expanded(x, *more)


class Int8SumRelu(Int8Sum):
    """Sum and then Relu, for Int8 tensors."""

    rectifies = True


class Int8Relu(Int8Unary):
    """Relu for an Int8 tensor, whose scale and zero point the result has by default."""

    counterpart, keeps_scale, takes_dnnlowp = Relu, True, True


class Int8LeakyRelu(Int8Unary):
    """LeakyRelu for an Int8 tensor."""

    counterpart = LeakyRelu


class Int8Sigmoid(Int8Unary):
    """Sigmoid for an Int8 tensor. Caffe2 needs Y_scale=1/256."""

    counterpart = Sigmoid


class Int8Softmax(Int8Unary):
    """Softmax for an Int8 tensor. Caffe2 needs Y_scale=1/256."""

    counterpart = Softmax


class Int8MaxPool(Int8Unary):
    """MaxPool for an Int8 tensor, whose scale and zero point the result has by default."""

    counterpart, keeps_scale, takes_dnnlowp = MaxPool, True, True


class Int8MaxPoolRelu(Int8MaxPool):
    """MaxPool and then Relu, for an Int8 tensor."""

    rectifies, takes_dnnlowp = True, False


class Int8AveragePool(Int8Unary):
    """AveragePool for an Int8 tensor. By default the padding counts, as zeros."""

    counterpart = AveragePool
    count_include_pad: bool = True


class Int8AveragePoolRelu(Int8AveragePool):
    """AveragePool and then Relu, for an Int8 tensor."""

    rectifies = True


class Int8ResizeNearest(Int8Unary):
    """ResizeNearest for an Int8 tensor, whose scale and zero point the result has by default.

    `output_size`, a height and a width that are multiples of x's, overrules the two factors.
    """

    counterpart, keeps_scale = ResizeNearest, True
    order: Order = "NHWC"
    output_size: tuple[int, ...] = ()

    def settings(self, e: Int8Expansion) -> dict[str, Any]:
        if not self.output_size:
            return super().settings(e)
        expect_rank("x", x := e.specs[e.inputs[0]], 4, 4)
        image = [int(x.shape[self.order.index(axis)]) for axis in "HW"]
        pairs = list(zip(self.output_size, image))
        fits = len(self.output_size) == 2 and all(old and not new % old for new, old in pairs)
        require(fits, f"output_size={list(self.output_size)} must be a multiple of {image}.")
        height, width = (new / old for new, old in pairs)
        return {"order": self.order, "height_scale": height, "width_scale": width}

    def expand_for_export(self, *inputs: Spec) -> Int8Expansion:
        require(not self.output_size, "it needs height_scale and width_scale for output_size")
        return super().expand_for_export(*inputs)


class Int8RoIAlign(Int8Operator):
    """RoIAlign for an Int8 map. As in Caffe2, a sample outside the map counts as the byte 0."""

    counterpart = RoIAlign
    order: Order = "NHWC"

    def build(self, e: Int8Expansion, to: Quantization) -> list[str]:
        x, rois = e.inputs
        scale, zero_point = e.quantizations[x]
        (pooled,) = self.apply(e, e.add("DequantizeLinear", x, e.number(scale)), rois)
        return [e.quantize(e.add("Sub", pooled, e.number(zero_point * scale), broadcast=True), to)]

    def run(self, x: Int8, rois: Reals) -> Any:
        return self.run_expanded(x, rois)
