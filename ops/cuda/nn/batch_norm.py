"""SpatialBN and AffineChannel, which fuse a following residual sum and Relu or Clip."""

from collections.abc import Sequence

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.cuda.indices import around_channels, divisor, image_layout
from blobgraph.ops.cuda.math.formulas import QUAD, Bounds
from blobgraph.ops.cuda.math.sums import FLOAT64, Reduction, sum_channels
from blobgraph.ops.epilogue import (
    UNBOUNDED,
    Affine,
    affine_of,
    fuse_addend,
    fuse_affines,
    fuse_bounds,
)
from blobgraph.ops.nn.batch_norm import (
    AffineChannel,
    AffineChannelGradient,
    SpatialBN,
    SpatialBNGradient,
)

_SOURCE = Source(__file__, "divisor.cuh", "quads.cuh", "thread_groups.cuh", "batch_norm.cu")


def scale_channels(
    b: Builder,
    sizes: tuple[int, int, int],
    y: Buffer,
    first: tuple[Buffer, Buffer | None, Buffer | None],
    second: tuple[Buffer | None, Buffer | None] = (None, None),
    bounds: Bounds = UNBOUNDED,
) -> None:
    """The first term is a tensor, its scale and a shift; the second, a tensor and its scale."""
    outer, channels, inner = sizes
    count = outer * channels * inner
    kernel, grid = _SOURCE["scale_channels"], Grid.over(count, QUAD)
    b.launch(kernel, grid, first, second, y, bounds, divisor(channels), divisor(inner), count)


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
    b: Builder, value: Value, layout: Layout, over: Buffer | None = None
) -> tuple[Buffer, Buffer | None, Bounds]:
    """Fuse a residual sum and a Relu or Clip. Gives where to write, the addend and the bounds."""
    value, term = fuse_addend(b, value)
    addend = b.read(term, layout) if term else None
    value, bounds = fuse_bounds(b, value)
    return b.write(value, layout, over=over), addend, bounds


def _scale_with_epilogue(
    b: Builder,
    value: Value,
    layout: Layout,
    sizes: tuple[int, int, int],
    term: tuple[Buffer, Buffer | None, Buffer | None],
) -> None:
    y, addend, bounds = write_with_epilogue(b, value, layout, over=term[0])
    scale_channels(b, sizes, y, term, (addend, None), bounds)


@on_gpu(AffineChannel, SpatialBN, when=lambda node: affine_of(node, node.op.order) is not None)
def affine(b: Builder, node: Node[AffineChannel | SpatialBN]) -> None:
    op, x, first = node.op, node.inputs[0], affine_of(node, node.op.order)
    assert first
    layout = image_layout(b, op, x)
    _, channels, _ = sizes = around_channels(op, x, layout)
    y, later = fuse_affines(b, node.outputs[0], op.order)
    affines = [first, *later]
    with b.prepacking(*(value for affine in affines for value in affine.values())):
        scale, shift = compose(b, affines, channels)
    _scale_with_epilogue(b, y, layout, sizes, (b.read(x, layout), scale, shift))


@on_gpu(AffineChannelGradient)
def affine_gradient(b: Builder, node: Node[AffineChannelGradient]) -> None:
    (dy, *x, scale), (dx, *sums) = node.inputs, node.outputs
    layout = image_layout(b, node.op, dy, *x)
    sizes, source = around_channels(node.op, dy, layout), b.read(dy, layout)
    for gradient, is_of_scale in zip(sums, (True, False)):
        if gradient.is_needed:
            times = b.read(x[0], layout) if is_of_scale else None
            sum_channels(b, source, b.write(gradient), *sizes, times=times)
    if dx.is_needed:
        term = source, b.read(scale), None
        scale_channels(b, sizes, b.write(dx, layout, over=source), term)


def _moments(
    b: Builder, x: Buffer, other: Buffer, sizes: tuple[int, int, int]
) -> tuple[Grid, Buffer, Reduction]:
    """Launch `channel_moments`. Returns the grid and first arguments of the kernel after it."""
    reduction = Reduction.over(*sizes)
    moments = b.scratch(2 * reduction.parts * reduction.results, FLOAT64)
    b.launch(_SOURCE["channel_moments"], reduction.grid, x, other, moments, reduction)
    return Grid(ceil_div(reduction.results * WARP, MAX_THREADS)), moments, reduction


def _is_one_batch(node: Node[SpatialBN | SpatialBNGradient]) -> bool:
    return all_float32(node) and len(node.inputs) == 5 and node.op.num_batches == 1


@on_gpu(SpatialBN, when=lambda node: _is_one_batch(node) and not node.op.is_test)
def batch_norm(b: Builder, node: Node[SpatialBN]) -> None:
    op, (x, *vectors), (y, new_mean, new_variance, *saved) = node.op, node.inputs, node.outputs
    layout = image_layout(b, op, x)
    source, (outer, channels, inner) = b.read(x, layout), around_channels(op, x, layout)
    scale, shift = b.scratch(channels), b.scratch(channels)
    b.launch(
        _SOURCE["batch_statistics"],
        *_moments(b, source, source, (outer, channels, inner)),
        *map(b.read, vectors),
        (op.epsilon, 1 - op.momentum, op.bessel(outer * inner)),
        write_over(b, new_mean, vectors[2]),
        write_over(b, new_variance, vectors[3]),
        *map(b.write, saved),
        (scale, shift),
    )
    _scale_with_epilogue(b, y, layout, (outer, channels, inner), (source, scale, shift))


@on_gpu(SpatialBNGradient, when=_is_one_batch)
def batch_norm_gradient(b: Builder, node: Node[SpatialBNGradient]) -> None:
    op, (x, scale, dy, mean, spread), (dx, dscale, dbias) = node.op, node.inputs, node.outputs
    layout = image_layout(b, op, x, dy)
    sizes, errors = around_channels(op, x, layout), b.read(dy, layout)
    if op.is_test and not (dscale.is_needed or dbias.is_needed):
        with b.prepacking(scale, mean, spread):
            factor, _ = compose(b, [Affine(scale, None, mean, spread, op.epsilon)], sizes[1])
        scale_channels(b, sizes, b.write(dx, layout, over=errors), (errors, factor, None))
        return
    source, (dy_scale, shift, x_scale) = b.read(x, layout), map(b.scratch, [sizes[1]] * 3)
    b.launch(
        _SOURCE["batch_gradients"],
        *_moments(b, errors, source, sizes),
        *map(b.read, (scale, mean, spread)),
        (op.epsilon, op.is_test),
        (b.write(dscale), b.write(dbias), dy_scale, shift, x_scale),
    )
    if not dx.is_needed:
        return
    target = b.write(dx, layout, over=errors)
    if op.is_test:
        scale_channels(b, sizes, target, (errors, dy_scale, None))
    else:
        scale_channels(b, sizes, target, (errors, dy_scale, shift), (source, x_scale))
