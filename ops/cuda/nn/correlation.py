"""Correlations: plane by plane in registers or in shared memory, or as grouped convolutions."""

import math

from blobgraph.backends.cuda.source import WARP, Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.math.contraction import MOST_PART_DEPTH
from blobgraph.ops.cuda.nn.convolution import Products
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.correlation import (
    XCorr,
    XCorrDepthwise,
    XCorrDepthwiseGradient,
    XCorrGradient,
)

PLANE_CAPACITY = 3072

_SOURCE = Source(__file__, "correlation.cu", CAPACITY=PLANE_CAPACITY)
_NARROW = {(n, n): Source(__file__, "narrow_correlation.cu", SIDE=n) for n in (3, 4, 5)}
_PLANES_PER_BLOCK = 2  # few, so that a single sample's planes spread over the whole GPU


class _PlaneProducts:
    """`Products`, for groups of one channel."""

    def __init__(self, b: Builder, conv: Convolution) -> None:
        self._b, self._grid = b, Grid(conv.groups)
        window = conv.window
        self._image, self._kernel, self._result = window.image, window.kernel, window.positions

    def forward(self, x: Buffer, k: Buffer, y: Buffer) -> None:
        self._b.launch(_SOURCE["depthwise"], self._grid, x, self._image, k, self._kernel, y)

    def input_gradient(self, k: Buffer, dy: Buffer, dx: Buffer) -> None:
        kernel = _SOURCE["depthwise_input_gradient"]
        self._b.launch(kernel, self._grid, dy, self._result, k, self._kernel, dx)

    def weight_gradient(self, x: Buffer, dy: Buffer, dk: Buffer) -> None:
        kernel = _SOURCE["depthwise_kernel_gradient"]
        self._b.launch(kernel, self._grid, x, self._image, dy, self._result, dk)


def _products(b: Builder, conv: Convolution) -> Products | _PlaneProducts:
    padded = math.prod(size + span - 1 for size, span in zip(conv.window.image, conv.window.kernel))
    if conv.inputs == conv.outputs == 1 and padded <= PLANE_CAPACITY:
        return _PlaneProducts(b, conv)
    return Products(b, conv, "NCHW")


@on_gpu(XCorr, XCorrDepthwise)
def correlation(b: Builder, node: Node[XCorr | XCorrDepthwise]) -> None:
    (x, k), (y,) = node.inputs, node.outputs
    _products(b, node.op.convolution(x.spec, k.spec)).forward(b.read(x), b.read(k), b.write(y))


@on_gpu(XCorrGradient, XCorrDepthwiseGradient)
def correlation_gradient(b: Builder, node: Node[XCorrGradient | XCorrDepthwiseGradient]) -> None:
    (x, k, dy), (dx, dk) = node.inputs, node.outputs
    products = _products(b, node.op.convolution(x.spec, k.spec))
    if dx.is_needed:
        products.input_gradient(b.read(k), b.read(dy), b.write(dx))
    if dk.is_needed:
        products.weight_gradient(b.read(x), b.read(dy), b.write(dk))


def _is_narrow(node: Node[XCorrDepthwise | XCorrDepthwiseGradient]) -> bool:
    x, k = node.inputs[:2]
    fits = x.shape[2] <= MOST_PART_DEPTH and x.shape[3] <= WARP
    return all_float32(node) and fits and k.shape[2:] in _NARROW


@on_gpu(XCorrDepthwise, XCorrDepthwiseGradient, when=_is_narrow)
def narrow_correlation(b: Builder, node: Node[XCorrDepthwise | XCorrDepthwiseGradient]) -> None:
    x, k = node.inputs[:2]
    name = "narrow_depthwise" if len(node.inputs) == 2 else "narrow_depthwise_gradients"
    inputs, planes = tuple(map(b.read, node.inputs)), x.shape[0] * x.shape[1]
    outputs = tuple(b.write(value) if value.is_needed else None for value in node.outputs)
    grid = Grid(ceil_div(planes, _PLANES_PER_BLOCK), _PLANES_PER_BLOCK * WARP)
    b.launch(_NARROW[k.shape[2], k.shape[3]][name], grid, inputs, outputs, x.shape[2:], planes)
