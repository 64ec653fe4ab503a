"""Helpers for the kernels that work on a table's rows.

Separate launches check the indices and lengths first. So the kernels that do the work can trust
them, and a refused run has changed nothing.
"""

from collections.abc import Callable
from typing import Any

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, Raw, prefetch, read_index
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE
from blobgraph.backends.cpu.vectors import load_some, splat, store_some
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64

AHEAD = 12
"""How many indices ahead rows are prefetched, since big tables do not fit in the caches."""

_PREFETCHED_FLOATS = 256  # the hardware prefetches the rest of a longer row


def floats_and_indices(*index_inputs: int) -> Callable[[Node[Any]], bool]:
    """Accepts nodes with int32 or int64 at these inputs, and float32 at the others."""
    return lambda node: all(
        value.spec.dtype in ((INT32, INT64) if at in index_inputs else (FLOAT32,))
        for at, value in enumerate(node.inputs)
    )


@kernel
def _resolve(
    task: Task, indices: Raw, itemsize: int, count: int, lowest: int, end: int, rows: I64
) -> bool:
    for i in range(count):
        index = read_index(indices, itemsize, i)
        if index < lowest or index >= end:
            return False
        rows[i] = index + end if index < 0 else index
    return True


def checked_rows(b: Builder, indices: Value, end: int, wraps: bool = True) -> Buffer:
    """The indices as int64 from 0 to `end`. With `wraps`, negative ones count from the end."""
    source, rows = b.read(indices), b.scratch(indices.size, INT64)
    b.launch(_resolve, 1, source, source.dtype.itemsize, indices.size, -end * wraps, end, rows)
    return rows


@kernel
def _accumulate(task: Task, lengths: Raw, itemsize: int, count: int, end: int, starts: I64) -> bool:
    starts[0] = 0
    for i in range(count):
        length = read_index(lengths, itemsize, i)
        if length < 0 or length > end - starts[i]:
            return False
        starts[i + 1] = starts[i] + length
    return starts[count] == end


def checked_starts(b: Builder, lengths: Value, end: int) -> Buffer:
    """Where each group starts, and then `end`, which the lengths must add up to."""
    source, starts = b.read(lengths), b.scratch(lengths.size + 1, INT64)
    b.launch(_accumulate, 1, source, source.dtype.itemsize, lengths.size, end, starts)
    return starts


def row_cycles(count: int, width: int) -> float:
    """About how long it takes to visit this many scattered rows."""
    return count * (20 + width / 2)


@inline
def prefetch_row(row: F32, width: int) -> None:
    for j in range(0, min(width, _PREFETCHED_FLOATS), CACHE_LINE):
        prefetch(row + j)


@inline
def clear(target: F32, count: int) -> None:
    for j in range(0, count, WIDTH):
        store_some(target + j, splat(0), count - j)


@inline
def scale(target: F32, source: F32, factor: float, count: int) -> None:
    for j in range(0, count, WIDTH):
        store_some(target + j, load_some(source + j, count - j) * factor, count - j)


@inline
def add_scaled(target: F32, source: F32, factor: float, count: int) -> None:
    for j in range(0, count, WIDTH):
        left = count - j
        store_some(
            target + j, load_some(target + j, left) + load_some(source + j, left) * factor, left
        )
