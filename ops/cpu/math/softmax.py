"""Softmax, a row at a time, for the kernel of the loss."""

import math

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    empty_sum,
    first_lanes,
    largest,
    load,
    load_some,
    rounded,
    splat,
    store_some,
    total,
    where,
)
from blobgraph.ops.cpu.math.transcendentals import exp_up_to_zero


def softmax_cycles(rows: int, columns: int) -> int:
    return rows * (3 * columns + 60)


def row_tasks(rows: int, columns: int) -> int:
    return task_count(softmax_cycles(rows, columns), rows)


@inline
def _load_scores(x: F32, count: int) -> Vector:
    """The lanes past `count` get a score that has no weight."""
    if count >= WIDTH:
        return load(x)
    return where(first_lanes(count), load_some(x, count), splat(-math.inf))


@inline
def softmax_row(x: F32, y: F32, columns: int) -> tuple[float, float]:
    """Returns the row's maximum, and the sum of the exponentials once that is subtracted.

    `y` may be `x`.
    """
    tops = splat(-math.inf)
    for j in range(0, columns, WIDTH):
        scores = _load_scores(x + j, columns - j)
        tops = where(scores > tops, scores, tops)
    top, sums = largest(tops), empty_sum()
    for j in range(0, columns, WIDTH):
        powers = exp_up_to_zero(_load_scores(x + j, columns - j) - top)
        sums += powers
        store_some(y + j, powers, columns - j)
    divisor = total(rounded(sums))
    factor = splat(1 / divisor)
    for j in range(0, columns, WIDTH):
        store_some(y + j, load_some(y + j, columns - j) * factor, columns - j)
    return top, divisor
