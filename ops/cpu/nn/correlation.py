"""Depthwise correlation, a plane at a time.

A plane is treated as one long line, so that vectors stay full whatever its width. The results for
windows that wrap round its edge are dropped.
"""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import Vector, load, load_some, splat, store, store_some, total
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cpu.math.packing import clear_run, copy_run
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.correlation import XCorrDepthwise, XCorrDepthwiseGradient

_BLOCK = 8 * WIDTH


class Planes(NamedTuple):
    data: F32
    height: int
    width: int


@inline
def _plane(planes: Planes, index: int) -> F32:
    return planes.data + index * planes.height * planes.width


@inline
def _lay_out(planes: Planes, index: int, line: F32, width: int) -> None:
    """Copy a plane onto rows of a greater width. What lies between them stays zero."""
    for row in range(planes.height):
        copy_run(_plane(planes, index) + row * planes.width, line + row * width, planes.width)


@inline
def _store_four(target: F32, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    store(target, a)
    store(target + WIDTH, b)
    store(target + 2 * WIDTH, c)
    store(target + 3 * WIDTH, d)


@kernel
def _correlate(
    task: Task,
    x: Planes,
    k: Planes,
    y: Planes,
    count: int,
    is_back: int,
    lines: ThreadScratch,
    size: int,
) -> None:
    """With `is_back`, x is zero-padded and k is flipped, which gives the input's gradient."""
    line, results = scratch_of(lines, task), scratch_of(lines, task) + size
    width, taps = y.width + k.width - 1, k.height * k.width
    clear_run(line, size)
    start, end = share(task, count, 1)
    for index in range(start, end):
        _lay_out(x, index, line + is_back * ((k.height - 1) * width + k.width - 1), width)
        for i in range(0, (y.height - 1) * width + y.width, _BLOCK):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
            tap = _plane(k, index) + is_back * (taps - 1)
            for u in range(k.height):
                for v in range(k.width):
                    p, weight = line + (i + u * width + v), splat(tap[0])
                    s0, s1 = s0 + weight * load(p), s1 + weight * load(p + WIDTH)
                    s2, s3 = s2 + weight * load(p + 2 * WIDTH), s3 + weight * load(p + 3 * WIDTH)
                    s4, s5 = s4 + weight * load(p + 4 * WIDTH), s5 + weight * load(p + 5 * WIDTH)
                    s6, s7 = s6 + weight * load(p + 6 * WIDTH), s7 + weight * load(p + 7 * WIDTH)
                    tap += 1 - 2 * is_back
            _store_four(results + i, s0, s1, s2, s3)
            _store_four(results + (i + 4 * WIDTH), s4, s5, s6, s7)
        for row in range(y.height):
            for j in range(0, y.width, WIDTH):
                values = load(results + (row * width + j))
                store_some(_plane(y, index) + (row * y.width + j), values, y.width - j)


@kernel
def _match(
    task: Task, x: Planes, dy: Planes, dk: Planes, count: int, lines: ThreadScratch, size: int
) -> None:
    """Each tap's gradient is the dot product of dy with x, shifted."""
    line, length = scratch_of(lines, task), (dy.height - 1) * x.width + dy.width
    blocked = length // (4 * WIDTH) * (4 * WIDTH)
    clear_run(line, size)
    start, end = share(task, count, 1)
    for index in range(start, end):
        _lay_out(dy, index, line, x.width)
        for u in range(dk.height):
            for v in range(dk.width):
                window = _plane(x, index) + (u * x.width + v)
                s0 = s1 = s2 = s3 = splat(0)
                for i in range(0, blocked, 4 * WIDTH):
                    p, q = window + i, line + i
                    s0, s1 = s0 + load(p) * load(q), s1 + load(p + WIDTH) * load(q + WIDTH)
                    s2 += load(p + 2 * WIDTH) * load(q + 2 * WIDTH)
                    s3 += load(p + 3 * WIDTH) * load(q + 3 * WIDTH)
                for i in range(blocked, length, WIDTH):
                    s0 += load_some(window + i, length - i) * load(line + i)
                _plane(dk, index)[u * dk.width + v] = total((s0 + s1) + (s2 + s3))


def _planes(buffer: Buffer, value: Value) -> tuple[Buffer, int, int]:
    return buffer, value.shape[2], value.shape[3]


def _launch(b: Builder, function: object, x: Value, k: Value, *arguments: object) -> None:
    """The kernel gets the first three `arguments`, the number of planes, and then the others."""
    count = x.shape[0] * x.shape[1]
    size = (x.shape[2] + k.shape[2]) * (x.shape[3] + k.shape[3]) // _BLOCK * _BLOCK + 3 * _BLOCK
    tasks = task_count(x.size * k.size / count / WIDTH, count)
    b.launch(
        function, tasks, *arguments[:3], count, *arguments[3:], thread_scratch(b, 2 * size), size
    )


@tuned("cpu", XCorrDepthwise)
def xcorr_depthwise(b: Builder, node: Node[XCorrDepthwise]) -> None:
    (x, k), (y,) = node.inputs, node.outputs
    planes = _planes(b.read(x), x), _planes(b.read(k), k), _planes(b.write(y), y)
    _launch(b, _correlate, x, k, *planes, False)


@tuned("cpu", XCorrDepthwiseGradient)
def xcorr_depthwise_gradient(b: Builder, node: Node[XCorrDepthwiseGradient]) -> None:
    (x, k, dy), (dx, dk) = node.inputs, node.outputs
    gradient = _planes(b.read(dy), dy)
    if dx.is_needed:
        _launch(
            b, _correlate, x, k, gradient, _planes(b.read(k), k), _planes(b.write(dx), dx), True
        )
    if dk.is_needed:
        _launch(b, _match, x, k, _planes(b.read(x), x), gradient, _planes(b.write(dk), dk))
