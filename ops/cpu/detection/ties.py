"""Ranking scores so that equal ones come in the order that Caffe2 gives them on Linux.

That order is what two unstable sorts leave behind: a heap sort where only the best are wanted, and
else an introsort. An Int8 detector has at most 256 different scores, so the order decides which
of its boxes survive. The kernels rearrange `order`, which lists positions in `scores`.
"""

import numpy as np

from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F64, I64
from blobgraph.backends.cpu.table import launch_now
from blobgraph.graph.spec import FLOAT64, INT64, Array

_SHORT = 16  # a part of this length is not partitioned any further


def ranked(scores: Array, count: int) -> Array:
    """The positions of the `count` highest scores, or of all if it is 0. None may be NaN."""
    scores, total = np.ascontiguousarray(scores, FLOAT64), len(scores)
    order = np.arange(total, dtype=INT64)
    if 0 < count < total:
        launch_now(_rank_best, 1, scores, order, count, total)
        return order[:count]
    depth = 2 * (total.bit_length() - 1)
    launch_now(_partition_all, 1, scores, order, total, depth, np.empty(3 * (depth + 1), INT64))
    return order[np.argsort(-scores[order], kind="stable")]


@inline
def _replace(scores: F64, heap: I64, size: int, top: int, entry: int) -> None:
    """Put an entry in the place of `top`, in a heap whose root is its worst."""
    hole = top
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and scores[heap[child + 1]] <= scores[heap[child]]:
            child += 1
        heap[hole], hole = heap[child], child
    while hole > top and scores[heap[(hole - 1) // 2]] > scores[entry]:
        heap[hole], hole = heap[(hole - 1) // 2], (hole - 1) // 2
    heap[hole] = entry


@routine
def _heap_sort(scores: F64, order: I64, count: int, total: int) -> int:
    """Leave the best `count` of the `total` at the front, in order."""
    for top in range(count // 2 - 1, -1, -1):
        _replace(scores, order, count, top, order[top])
    for at in range(count, total):
        if scores[order[at]] > scores[order[0]]:
            _replace(scores, order, count, 0, order[at])
    for size in range(count - 1, 0, -1):
        last, order[size] = order[size], order[0]
        _replace(scores, order, size, 0, last)
    return 0


@kernel
def _rank_best(task: Task, scores: F64, order: I64, count: int, total: int) -> None:
    _heap_sort(scores, order, count, total)


@inline
def _median(scores: F64, order: I64, i: int, j: int, k: int) -> int:
    a, b, c = scores[order[i]], scores[order[j]], scores[order[k]]
    if a > b:
        return j if b > c else k if a > c else i
    return i if a > c else k if b > c else j


@inline
def _partition(scores: F64, order: I64, start: int, end: int) -> int:
    """Hoare's partition, around the median of three. Returns where the worse part starts."""
    at = _median(scores, order, start + 1, (start + end) // 2, end - 1)
    order[start], order[at] = order[at], order[start]
    pivot, left, right = scores[order[start]], start + 1, end - 1
    while True:
        while scores[order[left]] > pivot:
            left += 1
        while scores[order[right]] < pivot:
            right -= 1
        if left >= right:
            return left
        order[left], order[right] = order[right], order[left]
        left, right = left + 1, right - 1


@kernel
def _partition_all(task: Task, scores: F64, order: I64, total: int, depth: int, stack: I64) -> None:
    """Partition down to short parts. One that is still long after `depth` cuts is heap sorted."""
    stack[0], stack[1], stack[2], waiting = 0, total, depth, 1
    while waiting > 0:
        waiting -= 1
        start, end, cuts = stack[3 * waiting], stack[3 * waiting + 1], stack[3 * waiting + 2]
        while end - start > _SHORT and cuts > 0:
            middle, cuts = _partition(scores, order, start, end), cuts - 1
            stack[3 * waiting], stack[3 * waiting + 1], stack[3 * waiting + 2] = middle, end, cuts
            end, waiting = middle, waiting + 1
        if end - start > _SHORT:
            _heap_sort(scores, order + start, end - start, end - start)
