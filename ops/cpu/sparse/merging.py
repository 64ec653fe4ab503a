"""Merging the repeated rows of a sparse gradient. The sizes of the results depend on the data."""

import numpy as np

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I64
from blobgraph.backends.cpu.table import launch_now
from blobgraph.compiler.lowering import Allocator, eager_kernel
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Array, Spec
from blobgraph.ops.cpu.sparse.rows import add_scaled, clear, scale
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.sparse.categories import Unique
from blobgraph.ops.sparse.segments import UnsortedSegmentSum

_INT32_END = 1 << 31


def _are_small_indices(x: Array) -> bool:
    is_list = x.dtype in (INT32, INT64) and x.ndim == 1 and 0 < len(x) < _INT32_END
    return is_list and x.min() >= 0 and x.max() < _INT32_END


@eager_kernel(Unique)
def unique(op: Unique, allocate: Allocator, x: Array) -> tuple[Array, Array] | None:
    """Sorts each value with its position in the low bits, as sort is much faster than argsort."""
    if not _are_small_indices(x):
        return None
    keys = np.sort(x.astype(INT64) << 32 | np.arange(len(x)))
    values, is_new = keys >> 32, np.ones(len(x), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    positions = np.empty(len(x), INT32)
    positions[keys & 0xFFFFFFFF] = is_new.cumsum() - 1
    return values[is_new].astype(x.dtype), positions


@kernel
def _add_rows(
    task: Task, data: F32, ids: I64, count: int, width: int, sums: F32, seen: I64, segments: int
) -> None:
    """Most segments have one row, so clearing them all first would nearly double the work."""
    for i in range(count):
        if seen[ids[i]]:
            add_scaled(sums + ids[i] * width, data + i * width, 1.0, width)
        else:
            scale(sums + ids[i] * width, data + i * width, 1.0, width)
            seen[ids[i]] = 1
    for segment in range(segments):
        if not seen[segment]:
            clear(sums + segment * width, width)


@eager_kernel(UnsortedSegmentSum)
def segment_sums(
    op: UnsortedSegmentSum, allocate: Allocator, data: Array, ids: Array
) -> tuple[Array] | None:
    if data.dtype != FLOAT32 or not data.size or not _are_small_indices(ids):
        return None
    spec = Spec((int(ids.max()) + 1, *data.shape[1:]))
    spec.check_limits()
    if len(ids) > LONG_SUM and np.bincount(ids).max() > LONG_SUM:
        return None
    sums, seen = allocate(op.output_names[0], spec), np.zeros(spec.shape[0], INT64)
    launch_now(_add_rows, 1, data, ids.astype(INT64), len(ids), data[0].size, sums, seen, len(seen))
    return (sums,)
