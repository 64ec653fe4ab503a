"""Finding the greatest values along an axis. The best so far are a heap, with the worst on top."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import is_nan, load, splat, total, where
from blobgraph.ops.templates.interface import Axis

_STRETCH = 4 * WIDTH


class _Line(NamedTuple):
    """The elements of both `x` and `heap` lie `stride` apart."""

    x: F32
    heap: I64
    stride: int
    sign: float


@inline
def _value(line: _Line, index: int) -> float:
    return line.x[index * line.stride] * line.sign


@inline
def _exceeds(a: float, b: float) -> bool:
    return a > b or (a != a and b == b)


@inline
def _ranks_below(line: _Line, i: int, j: int) -> bool:
    a, b = _value(line, i), _value(line, j)
    return _exceeds(b, a) or (i > j and not _exceeds(a, b))


@inline
def _sink(line: _Line, index: int, at: int, size: int) -> None:
    """Put the index into the heap, at this place or below it."""
    heap, stride = line.heap, line.stride
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _ranks_below(
            line, heap[(child + 1) * stride], heap[child * stride]
        ):
            child += 1
        if _ranks_below(line, index, heap[child * stride]):
            break
        heap[at * stride], at = heap[child * stride], child
    heap[at * stride] = index


@inline
def _may_exceed(line: _Line, start: int, worst: float) -> bool:
    """For a stretch of neighbouring elements. Most of a long line is passed over in this way."""
    found = splat(0)
    for i in range(start, start + _STRETCH, WIDTH):
        values = load(line.x + i) * line.sign
        found = where((values > worst) | is_nan(values), splat(1), found)
    return total(found) > 0


@inline
def _select(line: _Line, length: int, size: int) -> None:
    for at in range(size - 1, -1, -1):
        _sink(line, at, at, size)
    worst = _value(line, line.heap[0])
    for start in range(size, length, _STRETCH):
        if line.stride == 1 and start + _STRETCH <= length and not _may_exceed(line, start, worst):
            continue
        for i in range(start, min(start + _STRETCH, length)):
            if _exceeds(_value(line, i), worst):
                _sink(line, i, 0, size)
                worst = _value(line, line.heap[0])
    for last in range(size - 1, 0, -1):
        index, line.heap[last * line.stride] = line.heap[last * line.stride], line.heap[0]
        _sink(line, index, 0, last)


@kernel
def top(task: Task, x: F32, axis: Axis, sign: float, k: int, indices: I64) -> None:
    (start, end), inner = share(task, axis.outer * axis.inner, 1), axis.inner
    for number in range(start, end):
        at, column = number // inner, number % inner
        heap = indices + (at * k * inner + column)
        line = _Line(x + (at * axis.length * inner + column), heap, inner, sign)
        _select(line, axis.length, min(k, axis.length))
        for rank in range(axis.length, k):
            heap[rank * inner] = -1


@kernel
def take(task: Task, x: F32, axis: Axis, k: int, indices: I64, values: F32, flat: I64) -> None:
    (start, end), inner = share(task, axis.outer * k, 1), axis.inner
    for row in range(start, end):
        for column in range(inner):
            i = row * inner + column
            place = -1 if indices[i] < 0 else (row // k * axis.length + indices[i]) * inner + column
            values[i] = 0 if place < 0 else x[place]
            if is_given(flat):
                flat[i] = place
