"""The kernel that updates some of a table's rows.

Each task reads all the indices, and updates only the rows that it owns. So a repeated row gets its
updates in turn, and the result does not depend on the number of threads.
"""

import math
from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, is_given, prefetch
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE
from blobgraph.backends.cpu.vectors import (
    Vector,
    empty_sum,
    load_some,
    rounded,
    splat,
    sqrt,
    store_some,
    total,
)
from blobgraph.ops.cpu.sparse.rows import AHEAD, prefetch_row
from blobgraph.ops.templates.interface import Rule

_GOLDEN_RATIO = 0x9E3779B1  # as a fraction of 2 ** 32, which spreads neighbours far apart


class Update(NamedTuple):
    rule: int
    table: F32
    gradient: F32
    rate: F32
    first: F32
    second: F32
    steps: F32
    iteration: I64
    is_row_wise: int
    momentum: float
    keep: float
    gain: float
    epsilon: float
    weight_decay: float


@inline
def _owns(task: Task, row: int) -> bool:
    """Rows go to tasks in blocks, so that even the narrowest do not share cache lines."""
    fraction = (row // CACHE_LINE * _GOLDEN_RATIO) & 0xFFFFFFFF
    return (fraction * task.total) >> 32 == task.number


@inline
def _prefetch(u: Update, row: int, width: int) -> None:
    prefetch_row(u.table + row * width, width)
    if is_given(u.first):
        prefetch_row(u.first + row * width, width)
    if u.is_row_wise:
        prefetch(u.second + row)
    elif is_given(u.second):
        prefetch_row(u.second + row * width, width)


@inline
def _adam_factor(u: Update) -> tuple[float, bool]:
    """What the first moment is multiplied by, and whether the second then divides it."""
    count = u.iteration[0] + 1.0
    unbiased, faded, trust = 1 / (1 - math.pow(u.momentum, count)), math.pow(u.keep, count), 1.0
    if u.rule == Rule.RADAM:
        limit = 2 / u.gain - 1
        span = limit - 2 * count * faded / (1 - faded)
        if span < 5:
            return unbiased, False
        trust = math.sqrt((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span))
    return unbiased * trust * math.sqrt(1 - faded), True


@inline
def _slope(u: Update, at: int, here: int, left: int) -> Vector:
    slope = load_some(u.gradient + here, left)
    if u.rule == Rule.ADAGRAD:
        slope += load_some(u.table + at, left) * u.weight_decay
    return slope


@inline
def _advance_row_moment(u: Update, row: int, position: int, width: int) -> Vector:
    squares = empty_sum()
    for j in range(0, width, WIDTH):
        slope = _slope(u, row * width + j, position * width + j, width - j)
        squares += slope * slope
    u.second[row] = u.keep * u.second[row] + u.gain * total(rounded(squares)) / width
    return splat(u.second[row])


@inline
def _update_row(
    u: Update, row: int, position: int, width: int, rate: float, factor: float, adapts: bool
) -> None:
    second = _advance_row_moment(u, row, position, width) if u.is_row_wise else splat(0)
    root = sqrt(second) + u.epsilon if u.is_row_wise else second
    for j in range(0, width, WIDTH):
        at, here, left = row * width + j, position * width + j, width - j
        old, slope = load_some(u.table + at, left), _slope(u, at, here, left)
        first = load_some(u.first + at, left) if is_given(u.first) else splat(0)
        if is_given(u.second) and not u.is_row_wise:
            second = load_some(u.second + at, left) * u.keep + slope * slope * u.gain
            store_some(u.second + at, second, left)
            root = sqrt(second + u.epsilon) if u.rule == Rule.ADADELTA else sqrt(second) + u.epsilon
        step, scale = slope, rate
        if u.rule == Rule.ADAGRAD:
            step = slope / root
        elif u.rule == Rule.ADAM or u.rule == Rule.RADAM:
            first = first * u.momentum + slope * (1 - u.momentum)
            step = first * factor / root if adapts else first * factor
        elif u.rule == Rule.ADADELTA:
            step = sqrt(first + u.epsilon) / root * slope
            first = first * u.keep + step * step * u.gain
        elif u.rule == Rule.MOMENTUM or u.rule == Rule.NESTEROV:
            carried, scale = first * u.momentum, -1.0
            first = carried + slope * rate
            step = first * (1 + u.momentum) - carried if u.rule == Rule.NESTEROV else first
        store_some(u.table + at, old * rate if u.rule == Rule.SCALE else old + step * scale, left)
        if is_given(u.first):
            store_some(u.first + at, first, left)
        if is_given(u.steps):
            store_some(u.steps + here, step, left)


@kernel
def update_rows(task: Task, rows: I64, count: int, width: int, u: Update) -> None:
    rate = u.rate[0]
    if u.rule == Rule.SCALE and rate == 1:
        return
    factor, adapts = _adam_factor(u) if is_given(u.iteration) else (1.0, True)
    for i in range(count):
        upcoming = rows[min(i + AHEAD, count - 1)]
        if _owns(task, upcoming):
            _prefetch(u, upcoming, width)
        if _owns(task, rows[i]):
            _update_row(u, rows[i], i, width, rate, factor, adapts)
