"""Helpers for the kernels that work on a table's rows."""

from collections.abc import Callable
from typing import Any

from blobgraph.backends.cpu.half_loads import load_widened
from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import F32, prefetch
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE
from blobgraph.backends.cpu.vectors import load_some, splat, store_some
from blobgraph.compiler.trace import Node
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


def row_cycles(count: int, width: int) -> float:
    """About how long it takes to visit this many scattered rows."""
    return count * (20 + width / 2)


@inline
def prefetch_row(row: Any, width: int) -> None:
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
def add_scaled(target: F32, source: Any, factor: float, count: int) -> None:
    for j in range(0, count, WIDTH):
        left = count - j
        term = load_widened(source + j, left) * factor
        store_some(target + j, load_some(target + j, left) + term, left)
