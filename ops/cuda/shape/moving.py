"""Launching the kernels that move elements of any dtype."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.cuda.batches import Batched, Job
from blobgraph.ops.cuda.indices import MAX_AXES, divisor

_JOBS = 32
_SOURCE = Source(__file__, "divisor.cuh", "batches.cuh", "moving.cu", MAX_AXES=MAX_AXES, JOBS=_JOBS)
_ROWS = Batched(_SOURCE["copy_rows"], _JOBS)
_WIDEST = 16  # bytes that a thread moves at once


class Line(NamedTuple):
    """An axis of a result. Its coordinates from `first` up to `end` lie in the source."""

    size: int
    stride: int
    first: int
    end: int

    @classmethod
    def whole(cls, size: int, stride: int) -> "Line":
        return cls(size, stride, 0, size)

    @property
    def is_whole(self) -> bool:
        return (self.first, self.end) == (0, self.size)


def _merged(lines: Sequence[Line]) -> list[Line]:
    """The axes from the innermost, merged wherever they are contiguous in the source."""
    merged: list[Line] = []
    for line in reversed(lines):
        if line.size == 1 and line.is_whole:
            continue
        if merged and merged[-1].is_whole and line.stride == merged[-1].size * merged[-1].stride:
            size, stride, *_ = merged.pop()
            line = Line(line.size * size, stride, line.first * size, line.end * size)
        merged.append(line)
    return merged


def _is_transposition(lines: Sequence[Line]) -> bool:
    """Whether they transpose matrices that are large enough for the shared-memory kernel."""
    if len(lines) not in (2, 3) or not all(line.is_whole for line in lines):
        return False
    rows, columns, *batch = lines
    strides = [columns.size, 1, *[rows.size * columns.size] * len(batch)]
    return [line.stride for line in lines] == strides and min(rows.size, columns.size) >= WARP // 4


def rearrange(b: Builder, x: Buffer, y: Buffer, lines: Sequence[Line], padding: float = 0) -> None:
    """`lines` are the axes of y, from the outermost, and x is the first element that is read."""
    lines, count = _merged(lines), math.prod(line.size for line in lines)
    if x.dtype == FLOAT32 and _is_transposition(lines):
        rows, columns = lines[0].size, lines[1].size
        b.transpose(x, y, count // rows // columns, rows, columns)
        return
    bits = int.from_bytes(np.array(padding, x.dtype).tobytes(), "little")
    axes = [(divisor(line.size), *line[1:]) for line in lines]
    b.launch(_SOURCE["rearrange"], Grid.over(count), x, y, x.dtype.itemsize, bits, count, *axes)


def row_copy(
    source: Buffer, source_row: int, target: Buffer, target_row: int, rows: int, length: int
) -> Job:
    """Rows of `length` elements, which start the given numbers of elements apart."""
    sizes = [count * source.dtype.itemsize for count in (length, source_row, target_row)]
    width = math.gcd(_WIDEST, source.offset, target.offset, *sizes)
    length, source_row, target_row = (size // width for size in sizes)
    settings = divisor(length), source_row, target_row, width, rows * length
    return Job((source,), (target,), settings, ceil_div(rows * length, MAX_THREADS))


def copy_rows(b: Builder, copies: Sequence[Job]) -> None:
    _ROWS.launch(b, *copies)


def write_empty(b: Builder, value: Value) -> None:
    """Add an empty copy, since an output gets a tensor only if some step names its storage."""
    y = b.write(value)
    b.copy(y, y, 0)


def choose(
    b: Builder, flags: Buffer, options: Sequence[Buffer | None], y: Buffer, span: int, count: int
) -> None:
    """y is the first option where a flag is set, else the second. A flag covers `span` elements."""
    sizes = y.dtype.itemsize, divisor(span), count
    b.launch(_SOURCE["choose"], Grid.over(count), flags, *options, y, sizes)


class Picks(NamedTuple):
    """Indices into the middle axis of [outer, rows, inner]."""

    indices: Buffer
    length: int
    outer: int
    rows: int
    inner: int
    may_be_negative: bool

    def _struct(self) -> tuple[Buffer, bool, int, int]:
        return (
            self.indices,
            self.indices.dtype == INT64,
            -self.rows * self.may_be_negative,
            self.rows,
        )

    def gather(self, b: Builder, x: Buffer, y: Buffer) -> None:
        width = math.gcd(_WIDEST, self.inner * x.dtype.itemsize)
        inner = self.inner * x.dtype.itemsize // width
        count = self.outer * self.length * inner
        sizes = width, divisor(self.length), divisor(inner), count
        b.launch(_SOURCE["gather"], Grid.over(count), x, self._struct(), y, sizes)

    def add_back(self, b: Builder, dy: Buffer, dx: Buffer) -> None:
        """Each row adds up its own picks, so the order of the sums is fixed."""
        links, count = (
            b.scratch(self.length + self.rows, INT32),
            self.outer * self.rows * self.inner,
        )
        warps = Grid(ceil_div((self.length + self.rows) * WARP, MAX_THREADS))
        b.launch(_SOURCE["link_picks"], warps, self._struct(), self.length, links)
        sizes = self.length, divisor(self.rows), divisor(self.inner), count
        b.launch(_SOURCE["add_picks"], Grid.over(count), dy, links, dx, sizes)
