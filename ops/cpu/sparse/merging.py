"""Merging the repeated rows of a sparse gradient. The sizes of the results depend on the data."""

import numpy as np

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I32, I64
from blobgraph.backends.cpu.table import launch_now
from blobgraph.compiler.lowering import Allocator, eager_kernel
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Array, Spec
from blobgraph.ops.cpu.sparse.rows import add_scaled, clear, scale
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.sparse.categories import Unique
from blobgraph.ops.sparse.segments import UnsortedSegmentSum

_INT32_END = 1 << 31
_DIGIT_BITS = 9
_DIGITS = 1 << _DIGIT_BITS


def _as_small_indices(x: Array) -> tuple[Array, int] | None:
    """The list in int64 and its largest number, if all lie within int32 and none is negative."""
    if x.dtype not in (INT32, INT64) or x.ndim != 1 or not 0 < len(x) < _INT32_END:
        return None
    wide = x.astype(INT64)
    largest = int(wide.view(np.uint64).max())
    return (wide, largest) if largest < _INT32_END else None


@kernel
def _find_distinct(
    task: Task, values: I64, count: int, bits: int, scratch: I64, positions: I32
) -> None:
    """A radix sort of the values, each with its position in the low bits.

    The distinct ones end up at the start of `values`, and their number at that of `scratch`.
    """
    keys, spare, starts = values, scratch + _DIGITS, scratch
    for i in range(count):
        keys[i] = keys[i] << 32 | i
    for shift in range(32, 32 + bits, _DIGIT_BITS):
        for digit in range(_DIGITS):
            starts[digit] = 0
        for i in range(count):
            starts[keys[i] >> shift & _DIGITS - 1] += 1
        before = 0
        for digit in range(_DIGITS):
            starts[digit], before = before, before + starts[digit]
        for i in range(count):
            digit = keys[i] >> shift & _DIGITS - 1
            spare[starts[digit]] = keys[i]
            starts[digit] += 1
        keys, spare = spare, keys
    last, previous = -1, -1
    for i in range(count):
        value, position = keys[i] >> 32, keys[i] & 0xFFFFFFFF
        last += value != previous
        values[last], positions[position], previous = value, last, value
    scratch[0] = last + 1


@eager_kernel(Unique)
def unique(op: Unique, allocate: Allocator, x: Array) -> tuple[Array, Array] | None:
    if not (found := _as_small_indices(x)):
        return None
    (values, largest), count = found, len(x)
    scratch, positions = np.empty(_DIGITS + count, INT64), np.empty(count, INT32)
    launch_now(_find_distinct, 1, values, count, largest.bit_length(), scratch, positions)
    return values[: scratch[0]].astype(x.dtype), positions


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
    if data.dtype != FLOAT32 or not data.size or not (found := _as_small_indices(ids)):
        return None
    ids, largest = found
    spec = Spec((largest + 1, *data.shape[1:]))
    spec.check_limits()
    if len(ids) > LONG_SUM and np.bincount(ids).max() > LONG_SUM:
        return None
    sums, seen = allocate(op.output_names[0], spec), np.zeros(spec.shape[0], INT64)
    launch_now(_add_rows, 1, data, ids, len(ids), data[0].size, sums, seen, len(seen))
    return (sums,)
