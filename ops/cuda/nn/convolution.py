"""Lowering Conv, ConvTranspose and FC, each of which is one of a convolution's products."""

import math
from typing import Any, NamedTuple

from blobgraph import settings
from blobgraph.backends.cuda.cudnn import BACKWARD_DATA, BACKWARD_FILTER, FORWARD, Direction
from blobgraph.backends.cuda.device import Gpu
from blobgraph.backends.cuda.source import MAX_ELEMENTS
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.common import Order
from blobgraph.ops.cuda.common import in_dimensions, on_gpu
from blobgraph.ops.cuda.math.contraction import NO_EPILOGUE, Epilogue
from blobgraph.ops.cuda.math.sums import sum_channels
from blobgraph.ops.cuda.nn import routes
from blobgraph.ops.cuda.nn.directions import Product
from blobgraph.ops.cuda.nn.epilogue import compose, write_with_epilogue
from blobgraph.ops.cuda.nn.routes import launch_product
from blobgraph.ops.cuda.nn.volumes import Unfolding, of_images
from blobgraph.ops.epilogue import Affine, fuse_affines
from blobgraph.ops.nn.convolution import (
    Conv,
    ConvGradient,
    Convolution,
    ConvTranspose,
    ConvTransposeGradient,
)
from blobgraph.ops.nn.dense import FC, FCGradient, FCTransposed, FCTransposedGradient
from blobgraph.ops.nn.windows import along_a_line
from blobgraph.proto.dtypes import is_bfloat16, is_half

_DENSE = FC, FCGradient
_TRANSPOSED = ConvTranspose, ConvTransposeGradient, FCTransposed, FCTransposedGradient


def takes_product(node: Node[Any]) -> bool:
    """Whether it is in float32, or is bare sums of half floats that a library should take.

    Other half floats are widened by the neighbouring kernels, which costs no launch.
    """
    if all_float32(node):
        return True
    dtype, *others = {value.spec.dtype for value in node.inputs}
    bare, factors, *_ = node.op.products()
    needed = {at for at, value in enumerate(node.outputs) if value.is_needed}
    has_bias = len(node.inputs) > len(bare.input_names) or not needed <= factors.keys()
    if others or has_bias or not (is_half(dtype) and isinstance(node.device, Gpu)):
        return False
    if is_bfloat16(dtype) and not node.device.multiplies_bfloat16:
        return False
    flops: int = node.op.flops(*(value.spec for value in node.inputs))
    return not settings.uses("tuning") or flops >= routes.LEAST_TUNED_FLOPS


def _has_rounded_factors(b: Builder) -> bool:
    assert b.node
    return b.node.precision != "float32" or not all_float32(b.node)


class Products:
    """Launches the three products of a convolution. Each returns the name of its route."""

    def __init__(self, b: Builder, conv: Convolution, order: Order, is_dense: bool = False) -> None:
        self._b, self._order, self._is_dense = b, order, is_dense
        self._conv = conv._replace(window=in_dimensions(2, conv.window))

    def _launch(self, direction: Direction, epilogue: Epilogue, *operands: Buffer) -> str:
        manner = operands[0].dtype, _has_rounded_factors(self._b)
        product = Product(self._conv, self._order, direction, *manner)
        return launch_product(self._b, product, operands, epilogue, self._is_dense)

    def forward(self, x: Buffer, w: Buffer, y: Buffer, epilogue: Epilogue = NO_EPILOGUE) -> str:
        return self._launch(FORWARD, epilogue, x, w, y)

    def input_gradient(
        self, w: Buffer, dy: Buffer, dx: Buffer, epilogue: Epilogue = NO_EPILOGUE
    ) -> str:
        return self._launch(BACKWARD_DATA, epilogue, w, dy, dx)

    def weight_gradient(self, x: Buffer, dy: Buffer, dw: Buffer) -> str:
        return self._launch(BACKWARD_FILTER, NO_EPILOGUE, x, dy, dw)


class _VolumeProducts(Products):
    """`Products` for channels-last volumes."""

    def __init__(self, b: Builder, conv: Convolution) -> None:
        super().__init__(b, of_images(conv), "NHWC")
        self._x, self._w = Unfolding.of_volumes(conv), Unfolding.of_filters(conv)

    def forward(self, x: Buffer, w: Buffer, y: Buffer, epilogue: Epilogue = NO_EPILOGUE) -> str:
        return super().forward(self._x.unfold(self._b, x), self._w.unfold(self._b, w), y, epilogue)

    def input_gradient(
        self, w: Buffer, dy: Buffer, dx: Buffer, epilogue: Epilogue = NO_EPILOGUE
    ) -> str:
        unfolded = self._b.scratch(self._x.size)
        route = super().input_gradient(self._w.unfold(self._b, w), dy, unfolded)
        self._x.fold(self._b, unfolded, dx, epilogue)
        return route

    def weight_gradient(self, x: Buffer, dy: Buffer, dw: Buffer) -> str:
        unfolded = self._b.scratch(self._w.size)
        route = super().weight_gradient(self._x.unfold(self._b, x), dy, unfolded)
        self._w.fold(self._b, unfolded, dw)
        return route


def _has_volumes(conv: Convolution) -> bool:
    return len(conv.window.image) == 3


def _fits(node: Node[Any]) -> bool:
    """Whether it has at most three dimensions, and any unfolded volume suits 32-bit indices."""
    if not (takes_product(node) and node.inputs[0].spec.ndim <= 5):
        return False
    conv = node.op.convolution(node.inputs[0].spec, node.inputs[1].spec)
    if not all_float32(node):  # volumes and depthwise layers are for our own kernels
        return not _has_volumes(conv) and conv.inputs * conv.outputs > 1
    return not _has_volumes(conv) or Unfolding.of_volumes(conv).size <= MAX_ELEMENTS


class _Layer(NamedTuple):
    products: Products
    is_transposed: bool
    order: Order
    """The operator's `order` argument."""
    layout: Layout
    channels: int
    """The number of channels in the layer's output."""
    inner: int
    """The stride between the output's channels."""

    @classmethod
    def of(cls, b: Builder, node: Node[Any]) -> "_Layer":
        op, (x, w, *_) = node.op, node.inputs
        is_dense, is_transposed = isinstance(op, _DENSE), isinstance(op, _TRANSPOSED)
        order: Order = "NHWC" if is_dense else op.order
        if is_dense:  # with a pixel for each row
            rows, inputs, outputs = op.sizes(x.spec, w.spec)
            inputs, outputs = (outputs, inputs) if is_transposed else (inputs, outputs)
            conv = Convolution(1, 1, inputs, outputs, along_a_line(rows))
        else:
            conv = op.convolution(x.spec, w.spec)
        # Tensor cores want the channels last, and cuDNN's float32 kernels want them first.
        is_turned = order == "NCHW" and (_has_rounded_factors(b) or _has_volumes(conv))
        layout = Layout.CHANNELS_LAST if is_turned else Layout.PLAIN
        lying: Order = "NHWC" if is_turned else order
        channels = conv.groups * (conv.inputs if is_transposed else conv.outputs)
        image = conv.window.image if is_transposed else conv.window.positions
        inner = math.prod(image) if lying == "NCHW" else 1
        products = (
            _VolumeProducts(b, conv) if _has_volumes(conv) else Products(b, conv, lying, is_dense)
        )
        return cls(products, is_transposed, order, layout, channels, inner)


def _lower_forward(b: Builder, node: Node[Any]) -> str:
    """Lower a layer, and fuse the BatchNorm, residual sum and Relu or Clip that follow."""
    layer, (x, _, *bias), y = _Layer.of(b, node), node.inputs, node.outputs[0]
    y, later = fuse_affines(b, y, layer.order)
    affines = [*(Affine(bias=value) for value in bias), *later]
    with b.prepacking(*(value for affine in affines for value in affine.values() if later)):
        scale, shift = compose(b, affines, layer.channels)
    source, filters = b.read(x, layer.layout), _filters(b, node, layer)
    if y.spec.dtype == FLOAT32:
        target, addend, bounds = write_with_epilogue(b, y, layer.layout)
        epilogue = Epilogue(scale, shift, addend, *bounds)
    else:
        target, epilogue = b.write(y, layer.layout), NO_EPILOGUE
    if layer.is_transposed:
        return layer.products.input_gradient(filters, source, target, epilogue)
    return layer.products.forward(source, filters, target, epilogue)


def _filters(b: Builder, node: Node[Any], layer: _Layer) -> Buffer:
    w = node.inputs[1]
    with b.prepacking(w):
        return b.read(w, layer.layout)


def _lower_gradients(b: Builder, node: Node[Any], has_bias: bool = True) -> str:
    layer, (x, _, dy) = _Layer.of(b, node), node.inputs
    products, layout, taken = layer.products, layer.layout, []
    roles = ("dw", "db", "dx") if has_bias else ("dw", "dx")
    wanted = {role: value for role, value in zip(roles, node.outputs) if value.is_needed}
    errors = b.read(dy, layout)
    if "dw" in wanted:
        source, dw = b.read(x, layout), b.write(wanted["dw"], layout)
        image, result = (errors, source) if layer.is_transposed else (source, errors)
        taken.append(products.weight_gradient(image, result, dw))
    if "db" in wanted:
        outer = dy.size // layer.channels // layer.inner
        sum_channels(b, errors, b.write(wanted["db"]), outer, layer.channels, layer.inner)
    if "dx" in wanted:
        filters, dx = _filters(b, node, layer), b.write(wanted["dx"], layout)
        if layer.is_transposed:
            taken.append(products.forward(errors, filters, dx))
        else:
            taken.append(products.input_gradient(filters, errors, dx))
    return " and ".join(dict.fromkeys(taken))


@on_gpu(Conv, ConvTranspose, when=_fits, has_library=True)
def convolution(b: Builder, node: Node[Conv | ConvTranspose]) -> str:
    return _lower_forward(b, node)


@on_gpu(ConvGradient, ConvTransposeGradient, when=_fits, has_library=True)
def convolution_gradient(b: Builder, node: Node[ConvGradient | ConvTransposeGradient]) -> str:
    return _lower_gradients(b, node, not node.op.no_bias)


@on_gpu(FC, FCTransposed, when=takes_product, has_library=True)
def dense(b: Builder, node: Node[FC]) -> str:
    return _lower_forward(b, node)


@on_gpu(FCGradient, FCTransposedGradient, when=takes_product, has_library=True)
def dense_gradient(b: Builder, node: Node[FCGradient]) -> str:
    return _lower_gradients(b, node)
