"""Batch normalization, and the other operators that scale and shift channels."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    empty_sum,
    load,
    load_some,
    rounded,
    splat,
    sqrt,
    store,
    store_some,
)
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cpu.epilogue import compose, write_with_epilogue
from blobgraph.ops.cpu.math.microkernel import NO_EPILOGUE
from blobgraph.ops.cpu.math.packing import clear_run, padded_row
from blobgraph.ops.cpu.nn.channels import CHUNK, Pixels, scale_channels
from blobgraph.ops.epilogue import affine_of, fuse_affines, has_one_shape
from blobgraph.ops.math.arithmetic import Add, Mul
from blobgraph.ops.nn.batch_norm import (
    AffineChannel,
    AffineChannelGradient,
    SpatialBN,
    SpatialBNGradient,
)


def _order(node: Node[Any]) -> str:
    return "NCHW" if isinstance(node.op, Add | Mul) else str(node.op.order)


def _arrangement(node: Node[Any]) -> tuple[Pixels, Layout]:
    x, is_planar = node.inputs[0], _order(node) == "NCHW"
    channels = x.shape[1 if is_planar else -1]
    return Pixels(x.size // channels, channels), Layout.CHANNELS_LAST if is_planar else Layout.PLAIN


def _is_affine(node: Node[Any]) -> bool:
    return not has_one_shape(node) and affine_of(node, _order(node)) is not None


@tuned("cpu", SpatialBN, AffineChannel, Add, Mul, when=_is_affine)
def affine(b: Builder, node: Node[Any]) -> None:
    (pixels, layout), first = _arrangement(node), affine_of(node, _order(node))
    assert first is not None
    y, later = fuse_affines(b, node.outputs[0], _order(node))
    with b.prepacking(*(value for each in (first, *later) for value in each.values())):
        scale, shift = compose(b, [first, *later], pixels.channels)
    x = b.read(node.inputs[0], layout)
    scale_channels(b, [(x, scale)], pixels, *write_with_epilogue(b, y, layout, shift, over=x))


@kernel
def _moments(task: Task, x: F32, mean: F32, dy: F32, pixels: Pixels, sums: F32) -> None:
    """For each chunk, two rows: the sums of dy and of dy * (x - mean).

    Without dy, the sums of d and of d², where d is x less the chunk's first pixel. That keeps the
    variance of values far from zero from cancelling away.
    """
    rows, channels = pixels
    row = padded_row(channels)
    start, end = share(task, rows, CHUNK)
    for first in range(start, end, CHUNK):
        plain = sums + first // CHUNK * 2 * row
        products, centre = plain + row, mean if is_given(dy) else x + first * channels
        clear_run(plain, 2 * row)
        for pixel in range(first, min(first + CHUNK, end)):
            for c in range(0, channels, WIDTH):
                at, n = pixel * channels + c, channels - c
                deviation = load_some(x + at, n)
                if is_given(centre):
                    deviation = deviation - load_some(centre + c, n)
                weight = load_some(dy + at, n) if is_given(dy) else deviation
                store(plain + c, load(plain + c) + weight)
                store(products + c, load(products + c) + weight * deviation)


def _sum_moments(
    b: Builder, x: Buffer, mean: Buffer | None, dy: Buffer | None, pixels: Pixels
) -> tuple[Buffer, int]:
    """Launch `_moments`. Returns its sums, and a task count for the kernel that reduces them."""
    chunks = ceil_div(pixels.rows, CHUNK)
    sums = b.scratch(2 * chunks * padded_row(pixels.channels))
    b.launch(_moments, pixels.tasks(chunks), x, mean, dy, pixels, sums)
    return sums, task_count(chunks * pixels.channels, pixels.channels // CACHE_LINE)


class Statistics(NamedTuple):
    mean: F32
    spread: F32
    """A variance or an inverse deviation."""


@kernel
def _settle_statistics(
    task: Task,
    x: F32,
    pixels: Pixels,
    sums: F32,
    scale: F32,
    bias: F32,
    running: Statistics,
    updated: Statistics,
    batch: Statistics,
    epsilon: float,
    rate: float,
    bessel: float,
    factor: F32,
    shift: F32,
) -> None:
    rows, channels = pixels
    row = padded_row(channels)
    start, end = share(task, channels, CACHE_LINE)
    for c in range(start, end, WIDTH):
        n, means, squares = end - c, empty_sum(), empty_sum()
        origin = load_some(x + c, n)
        for first in range(0, rows, CHUNK):
            start_gap = load_some(x + (first * channels + c), n) - origin
            means += load(sums + (first // CHUNK * 2 * row + c))
            means += start_gap * min(CHUNK, rows - first)
        mean = origin + rounded(means) / rows
        for first in range(0, rows, CHUNK):  # the deviations within each chunk, and between them
            count, at = min(CHUNK, rows - first), first // CHUNK * 2 * row + c
            offset = load(sums + at) / count
            gap = load_some(x + (first * channels + c), n) - mean + offset
            squares += load(sums + (at + row)) - offset * offset * count
            squares += gap * gap * count
        variance = rounded(squares) / rows
        inverse_std = 1 / sqrt(variance + epsilon)
        old_mean, old_variance = load_some(running.mean + c, n), load_some(running.spread + c, n)
        gain, offset = load_some(scale + c, n) * inverse_std, load_some(bias + c, n)
        store_some(factor + c, gain, n)
        store_some(shift + c, offset - mean * gain, n)
        store_some(updated.mean + c, old_mean + rate * (mean - old_mean), n)
        store_some(updated.spread + c, old_variance + rate * (variance * bessel - old_variance), n)
        store_some(batch.mean + c, mean, n)
        store_some(batch.spread + c, inverse_std, n)


def _is_training(node: Node[SpatialBN]) -> bool:
    return all_float32(node) and not node.op.is_test and node.op.num_batches == 1


@tuned("cpu", SpatialBN, when=_is_training)
def batch_norm(b: Builder, node: Node[SpatialBN]) -> None:
    op, (pixels, layout) = node.op, _arrangement(node)
    x, vectors = b.read(node.inputs[0], layout), [b.read(value) for value in node.inputs[1:]]
    sums, tasks = _sum_moments(b, x, None, None, pixels)
    results = [b.write(v, over=old) for v, old in zip(node.outputs[1:], [*vectors[2:], None, None])]
    factor, shift = b.scratch(pixels.channels), b.scratch(pixels.channels)
    settings = op.epsilon, 1 - op.momentum, op.bessel(pixels.rows)
    b.launch(
        _settle_statistics, tasks, x, pixels, sums, *vectors, *results, settings, factor, shift
    )
    y, epilogue = write_with_epilogue(b, node.outputs[0], layout, shift, over=x)
    scale_channels(b, [(x, factor)], pixels, y, epilogue)


@inline
def _total(sums: F32, pixels: Pixels) -> Vector:
    result = empty_sum()
    for chunk in range(ceil_div(pixels.rows, CHUNK)):
        result += load(sums + chunk * 2 * padded_row(pixels.channels))
    return rounded(result)


@kernel
def _settle_gradients(
    task: Task,
    pixels: Pixels,
    sums: F32,
    scale: F32,
    given: Statistics,
    epsilon: float,
    dscale: F32,
    dbias: F32,
    weights: F32,
) -> None:
    """Write dscale, dbias and three rows of weights: dx = dy * first + x * second + third.

    `epsilon` is NaN where the spread is already an inverse deviation.
    """
    start, end = share(task, pixels.channels, CACHE_LINE)
    for c in range(start, end, WIDTH):
        n, mean, inverse_std = end - c, splat(0), splat(1)
        if is_given(given.mean):
            mean, inverse_std = load_some(given.mean + c, n), load_some(given.spread + c, n)
            if not math.isnan(epsilon):
                inverse_std = 1 / sqrt(inverse_std + epsilon)
        for_bias = _total(sums + c, pixels)
        for_scale = _total(sums + (padded_row(pixels.channels) + c), pixels) * inverse_std
        gain = load_some(scale + c, n) * inverse_std
        slope = gain * inverse_std * for_scale / -pixels.rows
        store_some(dscale + c, for_scale, n)
        store_some(dbias + c, for_bias, n)
        store_some(weights + c, gain, n)
        store_some(weights + (pixels.channels + c), slope, n)
        offset = gain * for_bias / -pixels.rows - slope * mean
        store_some(weights + (2 * pixels.channels + c), offset, n)


def _parameter_gradients(
    b: Builder, node: Node[Any], x: Buffer, dy: Buffer, scale: Value, *statistics: Any
) -> Buffer:
    """Write dscale and dbias, and return the weights for dx."""
    pixels, _ = _arrangement(node)
    sums, tasks = _sum_moments(b, x, statistics[0], dy, pixels)
    weights, gradients = b.scratch(3 * pixels.channels), map(b.write, node.outputs[1:])
    b.launch(_settle_gradients, tasks, pixels, sums, b.read(scale), statistics, *gradients, weights)
    return weights


@tuned("cpu", SpatialBNGradient, when=lambda node: all_float32(node) and len(node.inputs) == 5)
def batch_norm_gradient(b: Builder, node: Node[SpatialBNGradient]) -> None:
    op, (pixels, layout) = node.op, _arrangement(node)
    x, dy = b.read(node.inputs[0], layout), b.read(node.inputs[2], layout)
    statistics = *map(b.read, node.inputs[3:]), op.epsilon if op.is_test else math.nan
    weights = _parameter_gradients(b, node, x, dy, node.inputs[1], *statistics)
    if not node.outputs[0].is_needed:
        return
    dx = b.write(node.outputs[0], layout, over=dy)
    if op.is_test:
        scale_channels(b, [(dy, weights)], pixels, dx, NO_EPILOGUE)
    else:
        epilogue = weights + 2 * pixels.channels, *NO_EPILOGUE[1:]
        scale_channels(b, [(dy, weights), (x, weights + pixels.channels)], pixels, dx, epilogue)


@tuned("cpu", AffineChannelGradient, when=lambda node: all_float32(node) and len(node.outputs) != 2)
def affine_gradient(b: Builder, node: Node[AffineChannelGradient]) -> None:
    pixels, layout = _arrangement(node)
    dy, scale = b.read(node.inputs[0], layout), node.inputs[-1]
    if len(node.outputs) == 3:
        _parameter_gradients(b, node, b.read(node.inputs[1], layout), dy, scale, None, None, 0)
    dx = b.write(node.outputs[0], layout, over=dy)
    scale_channels(b, [(dy, b.read(scale))], pixels, dx, NO_EPILOGUE)
