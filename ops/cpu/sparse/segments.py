"""Kernels that reduce groups of rows, and that spread gradients back to the groups' members."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.half_loads import as_bfloat16, as_float16, load_widened, read_widened
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, Raw, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import (
    empty_sum,
    equal,
    is_nan,
    load_some,
    rounded,
    splat,
    store_some,
    total,
    where,
)
from blobgraph.ops.cpu.sparse.rows import AHEAD, add_scaled, clear, prefetch_row
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.templates.interface import Axis, Reduction


class Groups(NamedTuple):
    number: int
    starts: I64
    members: I64
    total: int
    weights: F32
    how: int


@inline
def _row(of: Groups, member: int) -> int:
    return of.members[member] if is_given(of.members) else member


@inline
def _weight(of: Groups, member: int, size: int) -> float:
    if is_given(of.weights):
        return of.weights[member]
    return 1 / size if of.how == Reduction.MEAN else 1.0


@inline
def _maximum(of: Groups, start: int, stop: int, x: Any, width: int, y: F32) -> None:
    for j in range(0, width, WIDTH):
        best = load_widened(x + (_row(of, start) * width + j), width - j)
        for member in range(start + 1, stop):
            value = load_widened(x + (_row(of, member) * width + j), width - j)
            best = where((value > best) | is_nan(value), value, best)
        store_some(y + j, best, width - j)


@inline
def _narrow_sum(of: Groups, start: int, stop: int, x: Any) -> float:
    so_far = 0.0
    for member in range(start, stop):
        so_far += read_widened(x + _row(of, member)) * _weight(of, member, stop - start)
    return so_far


@inline
def _long_sum(of: Groups, start: int, stop: int, x: Any, width: int, y: F32) -> None:
    for j in range(0, width, WIDTH):
        sums = empty_sum()
        for member in range(start, stop):
            value = load_widened(x + (_row(of, member) * width + j), width - j)
            sums += value * _weight(of, member, stop - start)
        store_some(y + j, rounded(sums), width - j)


@inline
def _short_sum(of: Groups, start: int, stop: int, x: Any, width: int, y: F32) -> None:
    clear(y, width)
    for member in range(start, stop):
        prefetch_row(x + _row(of, min(member + AHEAD, of.total - 1)) * width, width)
        add_scaled(y, x + _row(of, member) * width, _weight(of, member, stop - start), width)


@inline
def _reduce(task: Task, x: Any, axis: Axis, of: Groups, y: F32) -> None:
    (first, end), width = share(task, axis.outer * of.number, 1), axis.inner
    for at in range(first // of.number, (end - 1) // of.number + 1):
        source, done = x + at * axis.length * width, at * of.number
        for group in range(max(first - done, 0), min(end - done, of.number)):
            start, stop = of.starts[group], of.starts[group + 1]
            target = y + (done + group) * width
            if of.how == Reduction.MAX and stop > start:
                _maximum(of, start, stop, source, width, target)
            elif width == 1:
                target[0] = _narrow_sum(of, start, stop, source)
            elif stop - start > LONG_SUM:
                _long_sum(of, start, stop, source, width, target)
            else:
                _short_sum(of, start, stop, source, width, target)


@kernel
def reduce(task: Task, x: F32, axis: Axis, of: Groups, y: F32) -> None:
    _reduce(task, x, axis, of, y)


@kernel
def reduce_float16(task: Task, x: Raw, axis: Axis, of: Groups, y: F32) -> None:
    _reduce(task, as_float16(x), axis, of, y)


@kernel
def reduce_bfloat16(task: Task, x: Raw, axis: Axis, of: Groups, y: F32) -> None:
    _reduce(task, as_bfloat16(x), axis, of, y)


REDUCE = {"float32": reduce, "float16": reduce_float16, "bfloat16": reduce_bfloat16}
"""By the dtype of x."""


class Factors(NamedTuple):
    weights: F32
    starts: I64
    data: F32
    maxima: F32


@kernel
def spread(task: Task, dy: F32, width: int, owners: I64, count: int, by: Factors, dx: F32) -> None:
    start, end = share(task, count, 1)
    for i in range(start, end):
        group, factor = owners[i], by.weights[i] if is_given(by.weights) else 1.0
        if is_given(by.starts):
            factor /= by.starts[group + 1] - by.starts[group]
        for j in range(0, width, WIDTH):
            here, there, left = i * width + j, group * width + j, width - j
            slope = load_some(dy + there, left) * factor
            if is_given(by.data):
                ties = equal(load_some(by.data + here, left), load_some(by.maxima + there, left))
                slope = where(ties, slope, splat(0))
            store_some(dx + here, slope, left)


@kernel
def dots(
    task: Task, x: F32, rows: I64, other: F32, its: I64, count: int, width: int, y: F32
) -> None:
    start, end = share(task, count, 1)
    for i in range(start, end):
        prefetch_row(x + rows[min(i + AHEAD, end - 1)] * width, width)
        left, right, sums = x + rows[i] * width, other + its[i] * width, empty_sum()
        for j in range(0, width, WIDTH):
            sums += load_some(left + j, width - j) * load_some(right + j, width - j)
        y[i] = total(rounded(sums))
