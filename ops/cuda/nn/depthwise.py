"""Depthwise convolutions, with a thread for each result."""

import math
from collections.abc import Sequence

from blobgraph.backends.cuda.cudnn import BACKWARD_FILTER, FORWARD
from blobgraph.backends.cuda.source import Grid, Source, divisor
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cuda.math.contraction import MOST_PART_DEPTH, Epilogue
from blobgraph.ops.cuda.nn.directions import Product

_SOURCE = Source(__file__, "divisor.cuh", "epilogue.cuh", "depthwise.cu")


def suits(product: Product) -> bool:
    conv = product.conv
    is_short = conv.window.cells <= MOST_PART_DEPTH and product.direction is not BACKWARD_FILTER
    return conv.inputs == conv.outputs == 1 and is_short


def launch(b: Builder, product: Product, operands: Sequence[Buffer], epilogue: Epilogue) -> None:
    window, (_, channels, height, width) = product.conv.window, product.result_shape
    depth, count = channels if product.order == "NHWC" else 1, math.prod(product.result_shape)
    is_forward = product.direction is FORWARD
    divisors = map(
        divisor, (*(() if is_forward else window.strides), height, width, depth, channels)
    )
    kernel = _SOURCE["channelwise" if is_forward else "channelwise_transposed"]
    b.launch(kernel, Grid.over(count), *zip(*window), *divisors, *operands, epilogue, count)
