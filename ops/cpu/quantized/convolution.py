"""Lowering ConvInteger and ConvTransposeInteger.

A transposed convolution is an ordinary one whose output has several pixels side by side, one for
each *phase* of the stride. Groups too small to fill a vector are merged. Both need filters with
holes, which hold the zero point and so count for nothing.
"""

import math
from typing import Any

import numpy as np

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, elementwise_tasks, share
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT32, Array, Shape, dense_strides
from blobgraph.ops.cpu.math.stacks import loop_table
from blobgraph.ops.cpu.nn.direct import is_pointwise
from blobgraph.ops.cpu.nn.geometry import pixel_layout
from blobgraph.ops.cpu.quantized import depthwise, winograd, winograd_filters
from blobgraph.ops.cpu.quantized.packing import Matrices, pack
from blobgraph.ops.cpu.quantized.products import multiply_windows
from blobgraph.ops.cpu.quantized.results import NO_PHASES
from blobgraph.ops.cpu.quantized.staging import Image
from blobgraph.ops.cpu.quantized.zero_points import ZeroPoints, factors_of, zero_at
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.windows import Window, along_a_line
from blobgraph.ops.quantized.products import ConvInteger, ConvTransposeInteger
from blobgraph.sizes import sizing

_ALGORITHMS = {
    "depthwise": (depthwise.applies, depthwise.pack, depthwise.convolve),
    "winograd": (winograd.applies, winograd_filters.pack, winograd.convolve),
}
"""Those that take the place of the direct one where they apply."""


@kernel
def _fill(task: Task, zeros: ZeroPoints, filters: int, size: int, target: Raw) -> None:
    start, end = share(task, filters, 1)
    for number in range(start, end):
        zero = zero_at(zeros, number) ^ zeros.flip
        for at in range(number * size, (number + 1) * size):
            target[at] = zero


def _holes(b: Builder, w: Buffer, zeros: Any, filters: int, size: int) -> Buffer:
    """Filters like w, which hold nothing but their zero points."""
    holes = b.scratch(filters * size, w.dtype)
    b.launch(_fill, elementwise_tasks(filters * size), zeros, filters, size, holes)
    return holes


def _strided(buffer: Buffer, shape: Shape, strides: Shape) -> Access:
    return Access(buffer, joined(zip(shape[::-1], strides[::-1])))


def _dense(buffer: Buffer, shape: Shape) -> Access:
    return _strided(buffer, shape, dense_strides(shape))


def _merged(conv: Convolution) -> Convolution:
    """With as many groups in each as one vector of outputs has room for."""
    fitting = range(1, max(WIDTH // conv.outputs, 1) + 1)
    count = max(count for count in fitting if conv.groups % count == 0)
    sizes = conv.groups // count, conv.inputs * count, conv.outputs * count
    return Convolution(conv.batch, *sizes, conv.window)


def _merged_filters(
    b: Builder, w: Buffer, zeros: Any, conv: Convolution, merged: Convolution
) -> Buffer:
    """The groups' filters lie along the diagonal of each merged group's."""
    count, taps = conv.groups // merged.groups, conv.window.cells
    if count == 1:
        return w
    size = taps * merged.inputs
    filters = _holes(b, w, zeros, conv.groups * conv.outputs, size)
    shape = merged.groups, count, conv.outputs, taps, conv.inputs
    strides = merged.outputs * size, conv.outputs * size + conv.inputs, size, merged.inputs, 1
    b.copy_elements(_dense(w, shape), _strided(filters, shape, strides))
    return filters


def _by_phases(back: Convolution) -> Convolution:
    """For the transpose of `back`: the convolution that gives all phases at each position."""
    axes = [
        (count, reach, 1, 1, reach - 1 - pad // stride, (pad % stride + size - 1) // stride + 1)
        for size, kernel, stride, dilation, pad, count in zip(*back.window)
        for reach in [ceil_div((kernel - 1) * dilation + 1, stride)]
    ]
    outputs = math.prod(back.window.strides) * back.inputs
    return Convolution(back.batch, back.groups, back.outputs, outputs, Window(*zip(*axes)))


def _phase_filters(
    b: Builder, w: Buffer, zeros: Any, back: Convolution, conv: Convolution
) -> Buffer:
    """Spread the taps over a whole number of strides, and pick each phase's in reverse order."""
    window, reaches, channels = back.window, conv.window.kernel, back.inputs
    spans = tuple(reach * stride for reach, stride in zip(reaches, window.strides))
    group, channel, *along, _ = dense_strides((back.groups, channels, *spans, conv.inputs))
    spread = _holes(b, w, zeros, back.groups * channels, channel)
    shape = back.groups, conv.inputs, *window.kernel, channels
    gaps = (dilation * step for dilation, step in zip(window.dilations, along))
    b.copy_elements(_dense(w, shape), _strided(spread, shape, (group, 1, *gaps, channel)))

    shape = back.groups, *window.strides, channels, *reaches, conv.inputs
    backwards = [-stride * step for stride, step in zip(window.strides, along)]
    last = spread + sum((1 - reach) * step for reach, step in zip(reaches, backwards))
    filters = b.scratch(math.prod(shape), w.dtype)
    picked = _strided(last, shape, (group, *along, channel, *backwards, 1))
    b.copy_elements(picked, _dense(filters, shape))
    return filters


@sizing
def _places(window: Window, positions: Shape) -> Array:
    """The table for `Phases.places`. `window` leads from the result back to x."""
    rank, grid = len(positions), np.indices((*positions, *window.strides))
    axes = zip(grid[:rank], grid[rank:], window.strides, window.pads)
    pixels = [at * stride + phase - pad % stride for at, phase, stride, pad in axes]
    is_inside = np.all([(at >= 0) & (at < size) for at, size in zip(pixels, window.image)], axis=0)
    numbers = np.ravel_multi_index(pixels, window.image, mode="clip")
    return np.where(is_inside, numbers, -1).astype(INT32).ravel()


def _runs(conv: Convolution) -> Shape:
    """Along each axis, the runs of adjacent numbers that a window has."""
    *outer, width = conv.window.kernel
    are_adjacent = conv.groups == 1 and conv.window.dilations[-1] == 1
    return *outer, 1 if are_adjacent else width


def _matrices(conv: Convolution, channels: int) -> Matrices:
    return Matrices(conv.groups, conv.outputs, conv.window.cells * conv.inputs, channels)


@kernel
def _interleave(task: Task, x: Raw, batch: int, planes: int, pixels: int, y: Raw) -> None:
    start, end = share(task, pixels, 64)
    for plane in range(batch * planes):
        sample, channel = divmod(plane, planes)
        source, target = x + plane * pixels, y + (sample * planes * pixels + channel)
        for pixel in range(start, end):
            target[pixel * planes] = source[pixel]


def _image(b: Builder, node: Node[Any], conv: Convolution) -> Image:
    x, layout, channels = node.inputs[0], pixel_layout(node.op), conv.groups * conv.inputs
    shape = conv.batch, *conv.window.image, channels
    if channels >= WIDTH or layout.applied_to(x.spec) in (Layout.PLAIN, b.layout_among(x)):
        return Image(b.read(x, layout), shape)
    # For the few planes of a picture, a generated copy would have hardly any lanes at work.
    pixels, buffer = math.prod(conv.window.image), b.scratch(x.size, x.spec.dtype)
    tasks = elementwise_tasks(x.size, 1)
    b.launch(_interleave, tasks, b.read(x), conv.batch, channels, pixels, buffer)
    return Image(buffer, shape)


def _convolve(
    b: Builder,
    node: Node[Any],
    conv: Convolution,
    packed: Any,
    m: Matrices,
    y: Buffer,
    phases: Any = NO_PHASES,
) -> None:
    x, window, runs = _image(b, node, conv), conv.window, _runs(conv)
    rows = conv.batch * math.prod(window.positions)
    if is_pointwise(conv):
        x, window, runs = Image(x.buffer, (1, rows, x.shape[-1])), along_a_line(rows), (1,)
    lefts, rights = (loop_table(b, [(conv.groups, n)]) for n in (conv.inputs, 1))
    batch, result = (conv.groups, rows, lefts, rights, 0, m.channels), (y, conv.groups * m.channels)
    zeros = factors_of(node)[0].zero_points(b)
    multiply_windows(b, x, zeros, window, runs, packed, m, batch, result, phases)


def _is_up_to_3d(node: Node[Any]) -> bool:
    return node.inputs[0].spec.ndim <= 5


@tuned("cpu", ConvInteger, when=_is_up_to_3d)
def conv_integer(b: Builder, node: Node[ConvInteger]) -> str:
    (x, w), layout = factors_of(node), pixel_layout(node.op)
    conv, y = node.op.convolution(x.value.spec, w.value.spec), b.write(node.outputs[0], layout)
    name = next((name for name, (applies, *_) in _ALGORITHMS.items() if applies(conv)), "direct")
    if name in _ALGORITHMS:
        _, prepack, convolve = _ALGORITHMS[name]
        with b.prepacking(*w.sources):
            weights = prepack(b, conv, b.read(w.value, layout), w.zero_points(b))
        convolve(b, conv, _image(b, node, conv), x.zero_points(b), weights, y)
    else:
        merged = _merged(conv)
        m = _matrices(merged, merged.outputs)
        with b.prepacking(*w.sources):
            zeros = w.zero_points(b)
            filters = _merged_filters(b, b.read(w.value, layout), zeros, conv, merged)
            packed = pack(b, filters, True, zeros, m)
        _convolve(b, node, merged, packed, m, y)
    pixels = conv.batch * math.prod(conv.window.positions)
    b.offer_epilogue(y, pixels, conv.groups * conv.outputs, is_optional=True)
    return name


@tuned("cpu", ConvTransposeInteger, when=_is_up_to_3d)
def conv_transpose_integer(b: Builder, node: Node[ConvTransposeInteger]) -> None:
    (x, w), layout = factors_of(node), pixel_layout(node.op)
    back, y = node.op.convolution(x.value.spec, w.value.spec), b.write(node.outputs[0], layout)
    conv = _by_phases(back)
    m = _matrices(conv, back.inputs)
    with b.prepacking(*w.sources):
        zeros = w.zero_points(b)
        filters = _phase_filters(b, b.read(w.value, layout), zeros, back, conv)
        packed = pack(b, filters, True, zeros, m)
    positions, pixels = conv.window.positions, math.prod(back.window.image)
    places, count = b.table(_places(back.window, positions)), math.prod(back.window.strides)
    phases = places, count, m.channels, math.prod(positions), pixels
    _convolve(b, node, conv, packed, m, y, phases)
    b.offer_epilogue(y, back.batch * pixels, back.groups * back.inputs, is_optional=True)
