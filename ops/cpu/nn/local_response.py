"""Local response normalization and its gradient, on channels-last tensors."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import Vector, load, load_some, sqrt, store, store_some
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.math.packing import clear_run
from blobgraph.ops.cpu.nn.channels import Pixels
from blobgraph.ops.cpu.nn.geometry import pixel_layout
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.local_response import LRN, LRNGradient


class Response(NamedTuple):
    """An element is divided by (bias + weight * the sum of squares within `reach`) ^ beta."""

    reach: int
    weight: float
    bias: float
    beta: float


@inline
def _row_length(channels: int, reach: int) -> int:
    """A pixel's channels in scratch memory, with zeros that stand for the missing neighbours."""
    return channels + 2 * (reach + WIDTH)


@inline
def _sum_around(values: F32, reach: int) -> Vector:
    total = load(values)
    for distance in range(1, reach + 1):
        total += load(values + -distance) + load(values + distance)
    return total


@inline
def _square(x: F32, channels: int, squares: F32) -> None:
    for c in range(0, channels, WIDTH):
        values = load_some(x + c, channels - c)
        store(squares + c, values * values)


@inline
def _power(base: Vector, exponent: float, lanes: F32) -> Vector:
    if exponent == 0.75:  # as in nearly all nets
        root = sqrt(base)
        return root * sqrt(root)
    store(lanes, base)
    for i in range(WIDTH):
        lanes[i] = lanes[i] ** exponent
    return load(lanes)


@kernel
def _normalize(
    task: Task, x: F32, pixels: Pixels, r: Response, y: F32, bases: F32, scratch: ThreadScratch
) -> None:
    lanes, channels = scratch_of(scratch, task), pixels.channels
    clear_run(lanes, _row_length(channels, r.reach))
    squares, (start, end) = lanes + (WIDTH + r.reach), share(task, pixels.rows, 1)
    for pixel in range(start, end):
        _square(x + pixel * channels, channels, squares)
        for c in range(0, channels, WIDTH):
            at, n = pixel * channels + c, channels - c
            base = r.bias + r.weight * _sum_around(squares + c, r.reach)
            store_some(y + at, load_some(x + at, n) / _power(base, r.beta, lanes), n)
            if is_given(bases):
                store_some(bases + at, base, n)


@kernel
def _go_back(
    task: Task,
    x: F32,
    y: F32,
    dy: F32,
    pixels: Pixels,
    r: Response,
    dx: F32,
    scratch: ThreadScratch,
) -> None:
    lanes, channels = scratch_of(scratch, task), pixels.channels
    clear_run(lanes, 2 * _row_length(channels, r.reach))
    squares, (start, end) = lanes + (WIDTH + r.reach), share(task, pixels.rows, 1)
    ratios, slope = squares + _row_length(channels, r.reach), 2 * r.weight * r.beta
    for pixel in range(start, end):
        _square(x + pixel * channels, channels, squares)
        for c in range(0, channels, WIDTH):
            at, n = pixel * channels + c, channels - c
            base = r.bias + r.weight * _sum_around(squares + c, r.reach)
            gradient = load_some(dy + at, n)
            store_some(ratios + c, gradient * load_some(y + at, n) / base, n)
            store_some(dx + at, gradient / _power(base, r.beta, lanes), n)
        for c in range(0, channels, WIDTH):
            at, n = pixel * channels + c, channels - c
            through_bases = slope * load_some(x + at, n) * _sum_around(ratios + c, r.reach)
            store_some(dx + at, load_some(dx + at, n) - through_bases, n)


@tuned("cpu", LRN, LRNGradient)
def local_response(b: Builder, node: Node[LRN | LRNGradient]) -> None:
    op, layout, x = node.op, pixel_layout(node.op), node.inputs[0]
    channels = op.split_shape(x.spec)[1]
    pixels, reach = Pixels(x.size // channels, channels), min(op.size // 2, channels - 1)
    response, tasks = (
        Response(reach, op.alpha / op.size, op.bias, op.beta),
        pixels.tasks(pixels.rows),
    )
    scratch = thread_scratch(b, 2 * _row_length(channels, reach))
    inputs, (first, *others) = [b.read(value, layout) for value in node.inputs], node.outputs
    result = b.write(first, layout)
    if isinstance(op, LRNGradient):
        b.launch(_go_back, tasks, *inputs, pixels, response, result, scratch)
    else:
        bases = b.write(others[0], layout) if others and others[0].is_needed else None
        b.launch(_normalize, tasks, *inputs, pixels, response, result, bases, scratch)
