"""Softmax, a row at a time."""

import math

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import task_count
from blobgraph.backends.cpu.vectors import (
    empty_sum,
    first_lanes,
    largest,
    load_some,
    rounded,
    splat,
    store_some,
    total,
    where,
)
from blobgraph.ops.cpu.math.transcendentals import exp


def row_tasks(rows: int, columns: int) -> int:
    return task_count(rows * (3 * columns + 60), rows)


@inline
def softmax_row(x: F32, y: F32, columns: int) -> tuple[float, float]:
    """Returns the row's maximum, and the sum of the exponentials once that is subtracted."""
    tops = splat(-math.inf)
    for j in range(0, columns, WIDTH):
        values = load_some(x + j, columns - j)
        tops = where(first_lanes(columns - j) & (values > tops), values, tops)
    top, sums = largest(tops), empty_sum()
    for j in range(0, columns, WIDTH):
        powers = exp(load_some(x + j, columns - j) - top)
        sums += where(first_lanes(columns - j), powers, splat(0))
        store_some(y + j, powers, columns - j)
    divisor = total(rounded(sums))
    for j in range(0, columns, WIDTH):
        store_some(y + j, load_some(y + j, columns - j) / divisor, columns - j)
    return top, divisor
