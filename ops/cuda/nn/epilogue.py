"""A layer's epilogue: a scale and a shift for each channel, a residual sum, and a Relu or Clip."""

from collections.abc import Sequence

from blobgraph.backends.cuda.source import Grid, Source, divisor
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value
from blobgraph.ops.cuda.common import QUAD
from blobgraph.ops.cuda.math.contraction import Epilogue
from blobgraph.ops.epilogue import Affine, fuse_addend, fuse_bounds

_SOURCE = Source(__file__, "divisor.cuh", "quads.cuh", "epilogue.cu")


def apply_in_place(
    b: Builder, epilogue: Epilogue, y: Buffer, count: int, channels: int, inner: int
) -> None:
    """For a result that a library has written, and that lies as [any, channels, inner]."""
    sizes = divisor(channels), divisor(inner), count
    b.launch(_SOURCE["scale_channels"], Grid.over(count, QUAD), y, epilogue, sizes)


def compose(
    b: Builder, affines: Sequence[Affine], channels: int
) -> tuple[Buffer | None, Buffer | None]:
    """One scale and one shift that do the same as the affine maps in turn."""
    scale = shift = None
    for affine in affines:
        vectors = [b.read(value) if value else None for value in affine[:4]]
        if scale is None and shift is None and affine.mean is None:
            scale, shift = vectors[:2]
            continue
        old, scale, shift = (scale, shift), b.scratch(channels), b.scratch(channels)
        arguments = old, *vectors, affine.epsilon, scale, shift, channels
        b.launch(_SOURCE["compose"], Grid.over(channels), arguments)
    return scale, shift


def write_with_epilogue(
    b: Builder, value: Value, layout: Layout
) -> tuple[Buffer, Buffer | None, tuple[float, float]]:
    """Fuse a residual sum and a Relu or Clip. Gives where to write, the addend and the bounds."""
    value, term = fuse_addend(b, value)
    addend = b.read(term, layout) if term else None
    value, bounds = fuse_bounds(b, value)
    return b.write(value, layout), addend, bounds
