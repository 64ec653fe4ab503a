"""Sums over all elements, or over all of each channel."""

from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.losses import SumElements, SumElementsGradient
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.runtime.steps import Buffer
from blobgraph.runtime.trace import Node

_SOURCE = Source(__file__, "sums.cu")
_MAX_BLOCKS = 512
_TERMS_PER_THREAD = 32


def sum_channels(
    b: Builder, x: Buffer, y: Buffer, outer: int, channels: int, inner: int, factor: float = 1.0
) -> None:
    """y[c] = factor · the sum of x[:, c, :]. A long sum is taken in parts first."""
    width = min(1 << (channels - 1).bit_length(), WARP) if inner == 1 else 1
    blocks = ceil_div(channels, width)
    terms_per_block = MAX_THREADS // width * _TERMS_PER_THREAD
    parts = max(1, min(outer * inner // terms_per_block, _MAX_BLOCKS // blocks))
    sums = y if parts == 1 else b.scratch(parts * channels)
    grid = Grid(blocks * parts)
    b.launch(_SOURCE["sum_channels"], grid, x, sums, outer, channels, inner, width, parts, factor)
    if parts > 1:
        sum_channels(b, sums, y, parts, channels, 1)


@on_gpu(SumElements)
def sum_elements(b: Builder, node: Node[SumElements]) -> None:
    (x,), (y,) = node.inputs, node.outputs
    sum_channels(b, b.read(x), b.write(y), x.size, 1, 1, node.op.factor(x.spec))


@on_gpu(SumElementsGradient)
def sum_elements_gradient(b: Builder, node: Node[SumElementsGradient]) -> None:
    (x, dy), (dx,) = node.inputs, node.outputs
    factor = node.op.factor(x.spec)
    b.launch(_SOURCE["spread"], Grid.over(x.size), b.read(dy), b.write(dx), factor, x.size)
