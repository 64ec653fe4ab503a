"""The one matrix product behind FC, Conv and all their gradients.

A tile of the result stays in registers while its sum runs. The right operand comes in
panels of `PANEL` columns; the left one may have any strides, and so needs no packing.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from blobgraph.runtime.cpu.compiler import inline, routine
from blobgraph.runtime.cpu.pointers import (
    F32,
    INT64,
    call_llvm,
    emit_prefetch,
    is_given,
    nothing,
    primitive,
)
from blobgraph.runtime.cpu.target import TILE_ROWS, TILE_VECTORS, WIDTH
from blobgraph.runtime.cpu.tasks import CACHE_LINE, ceil_div, stepping
from blobgraph.runtime.cpu.vectors import (
    SUFFIX,
    VECTOR,
    emit_clamp,
    emit_load,
    emit_splat,
    emit_store,
    emit_store_parts,
)

PANEL = TILE_VECTORS * WIDTH
_UNROLL = 4
_MOST_TERMS = 8192
_BLOCK_FLOATS = 32 * 1024  # of the right operand, which stays in the second-level cache
_TILE_SIZES = list(itertools.product(sorted({2, 4, TILE_ROWS}), range(1, TILE_VECTORS + 1)))

# A product only one vector wider than a panel takes fewer rows at a time, but all its columns.
_WIDE, _WIDE_ROWS = PANEL + WIDTH, TILE_ROWS * TILE_VECTORS // (TILE_VECTORS + 1)
_TILE_SIZES += [(height, TILE_VECTORS + 1) for height in range(2, _WIDE_ROWS + 1, 2)]


class Left(NamedTuple):
    data: F32
    row: int
    step: int
    """From one term of the sum to the next."""


class Right(NamedTuple):
    """Each row of a panel is read in whole vectors, even past the last column."""

    data: F32
    step: int
    panel: int


class Finish(NamedTuple):
    """What becomes of a result: clamp(result + shift[column] + addend, low, high).

    The pointers are optional. `addend` has the result's strides, and may be the result itself.
    """

    shift: F32
    addend: F32
    low: float
    high: float


AS_IT_IS = None, None, -math.inf, math.inf
"""The argument for a `Finish` that does nothing."""


@inline
def adding(addend: F32) -> Finish:
    return Finish(nothing(), addend, -math.inf, math.inf)


@inline
def shifted(finish: Finish, column: int, element: int) -> Finish:
    """The finish for a part of the result that starts at this column and element."""
    shift = finish.shift + column if is_given(finish.shift) else finish.shift
    addend = finish.addend + element if is_given(finish.addend) else finish.addend
    return Finish(shift, addend, finish.low, finish.high)


class _Tile:
    """Emits a function for tiles of one size. Apart, each has all the registers to itself."""

    def __init__(self, function: Any, height: int, vectors: int) -> None:
        self.b, arguments = ir.IRBuilder(function.append_basic_block()), function.args
        self.depth, self.a, self.panel, self.ahead, self.c, self.a_row = arguments[:6]
        self.a_step, self.b_step, self.c_row, self.rows, self.columns = arguments[6:11]
        self.b_panel, self.shift, self.addend, self.low, self.high = arguments[11:]
        self.emit(height, vectors)
        self.b.ret_void()

    def at(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.b.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])
        return pointer

    def if_given(self, pointer: Any) -> Any:
        return self.b.if_then(cgutils.is_not_null(self.b, pointer))

    def emit(self, height: int, vectors: int) -> None:
        b, last = self.b, self.b.sub(self.rows, INT64(1))
        # Rows past the last one repeat it, and so write the same values to the same place.
        rows = [INT64(i) for i in range(height)]
        rows[-1] = b.select(b.icmp_signed("<", rows[-1], last), rows[-1], last)
        targets = [b.mul(row, self.c_row) for row in rows]
        in_last = b.sub(self.columns, INT64((vectors - 1) * WIDTH))
        sums = [[cgutils.alloca_once(b, VECTOR, zfill=True) for _ in range(vectors)] for _ in rows]
        with self.if_given(self.shift):
            for j in range(vectors):
                count = in_last if j == vectors - 1 else None
                start = emit_load(b, self.at(self.shift, j * WIDTH), count)
                for row in sums:
                    b.store(start, row[j])
        lines = list(itertools.product(targets, range(0, vectors * WIDTH, CACHE_LINE)))
        for line in lines:
            emit_prefetch(b, self.at(self.c, *line))
        with self.if_given(self.addend):
            for line in lines:
                emit_prefetch(b, self.at(self.addend, *line))
        self.accumulate([self.at(self.a, b.mul(row, self.a_row)) for row in rows], sums)
        with b.if_else(b.icmp_signed("==", in_last, INT64(WIDTH)), likely=True) as (whole, ragged):
            with whole:
                self.finish(targets, sums, None)
            with ragged:
                self.finish(targets, sums, in_last)

    def accumulate(self, sources: Sequence[Any], sums: list[list[Any]]) -> None:
        b, columns = self.b, [self.at(self.panel, j * WIDTH) for j in range(TILE_VECTORS)]
        columns = [*columns, self.at(self.panel, self.b_panel)][: len(sums[0])]

        def add_term(offset: Any, start: Any) -> None:
            right = [emit_load(b, self.at(column, start)) for column in columns]
            for source, row in zip(sources, sums):
                left = emit_splat(b, b.load(self.at(source, offset)))
                for factor, cell in zip(right, row):
                    # Unlike fma, fmuladd does not become a library call on cores without one.
                    name = f"llvm.fmuladd.{SUFFIX}"
                    b.store(call_llvm(b, name, VECTOR, left, factor, b.load(cell)), cell)

        # Only fixed strides are worth unrolling: others would need a register for each offset.
        is_packed = b.and_(
            b.icmp_signed("==", self.a_step, INT64(1)),
            b.icmp_signed("==", self.b_step, INT64(PANEL)),
        )
        if len(columns) > TILE_VECTORS:  # it has no register to spare for the compiler's reordering
            is_packed = cgutils.false_bit
        unrolled = b.select(is_packed, b.and_(self.depth, INT64(-_UNROLL)), INT64(0))
        with cgutils.for_range_slice(b, INT64(0), unrolled, INT64(_UNROLL)) as (first, _):
            emit_prefetch(b, self.at(self.ahead, b.mul(first, INT64(CACHE_LINE // _UNROLL))), 2)
            for k in (b.add(first, INT64(extra)) for extra in range(_UNROLL)):
                add_term(k, b.mul(k, INT64(PANEL)))
        with cgutils.for_range_slice(b, unrolled, self.depth, INT64(1)) as (k, _):
            add_term(b.mul(k, self.a_step), b.mul(k, self.b_step))

    def finish(self, targets: Sequence[Any], sums: list[list[Any]], in_last: Any) -> None:
        b = self.b
        cells = [
            (cell, b.add(target, INT64(j * WIDTH)), in_last if j == len(row) - 1 else None)
            for target, row in zip(targets, sums)
            for j, cell in enumerate(row)
        ]
        with self.if_given(self.addend):
            for cell, offset, count in cells:
                addend = emit_load(b, self.at(self.addend, offset), count)
                b.store(b.fadd(b.load(cell), addend), cell)
        is_unbounded = b.and_(
            b.fcmp_ordered("==", self.low, self.low.type(-math.inf)),
            b.fcmp_ordered("==", self.high, self.high.type(math.inf)),
        )
        with b.if_then(b.not_(is_unbounded)):
            low, high = emit_splat(b, self.low), emit_splat(b, self.high)
            for cell, _, _ in cells:
                b.store(emit_clamp(b, b.load(cell), low, high), cell)
        parts = []
        for cell, offset, count in cells:
            if count is None:
                emit_store(b, self.at(self.c, offset), b.load(cell))
            else:
                parts.append((self.at(self.c, offset), b.load(cell)))
        if parts:
            emit_store_parts(b, parts, in_last)


def _call_tile(b: Any, *arguments: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    (rows, columns), done = arguments[9:11], b.append_basic_block()
    for height, vectors in _TILE_SIZES:
        function = ir.Function(b.module, signature, f"tile_{height}x{vectors}")
        function.attributes.add("noinline")
        function.linkage = "internal"
        _Tile(function, height, vectors)
        fits_rows = b.icmp_signed("<=", rows, INT64(height))
        with b.if_then(b.and_(fits_rows, b.icmp_signed("<=", columns, INT64(vectors * WIDTH)))):
            b.call(function, arguments)
            b.branch(done)
    b.branch(done)
    b.position_at_end(done)


_P, _I, _F = F32.numba_type, types.int64, types.float32


@primitive(types.void(_I, *[_P] * 4, *[_I] * 7, _P, _P, _F, _F), _call_tile)
def _tile(*arguments: Any) -> None:
    """The smallest tile that fits. It also prefetches `depth` / `_UNROLL` lines from `ahead`."""
    raise NotImplementedError


@inline
def _multiply_at_once(
    rows: int, columns: int, depth: int, a: Left, b: Right, c: F32, c_row: int, finish: Finish
) -> None:
    height, width = (_WIDE_ROWS, _WIDE) if PANEL < columns <= _WIDE else (TILE_ROWS, PANEL)
    panels = ceil_div(columns, width)
    blocks = ceil_div(panels, max(1, _BLOCK_FLOATS // (depth * PANEL)))
    block, fetched = ceil_div(panels, max(blocks, 1)), depth * (CACHE_LINE // _UNROLL)
    for number in range(blocks):
        first, last = number * block, min((number + 1) * block, panels)
        # The first tiles fetch the next block, and the others the next rows.
        ahead, unfetched = b.data + last * b.panel, block * depth * PANEL if b.step == PANEL else 0
        is_on_rows = False
        for i in stepping(0, rows, height):
            if unfetched <= 0 or is_on_rows:
                ahead, is_on_rows = a.data + (i + height) * a.row, True
                unfetched = height * depth if a.row == depth else 0
            for p in range(first, last):
                panel, at = b.data + p * b.panel, i * c_row + p * PANEL
                data = a.data + i * a.row, panel, ahead if unfetched > 0 else panel, c + at
                sizes = min(height, rows - i), min(width, columns - p * PANEL), b.panel
                shift, addend, low, high = shifted(finish, p * PANEL, at)
                _tile(depth, *data, a.row, a.step, b.step, c_row, *sizes, shift, addend, low, high)
                ahead, unfetched = ahead + fetched, unfetched - fetched


@routine
def multiply(
    rows: int, columns: int, depth: int, a: Left, b: Right, c: F32, c_row: int, finish: Finish
) -> int:
    """c[rows, columns] = finish(a[rows, depth] · b[depth, columns])."""
    terms = depth if depth <= _MOST_TERMS else _MOST_TERMS // 4  # or float32 sums would drift
    for first in stepping(0, depth, terms):
        part = adding(c) if first else Finish(finish.shift, finish.addend, -math.inf, math.inf)
        if first + terms >= depth:
            part = Finish(part.shift, part.addend, finish.low, finish.high)
        left = Left(a.data + first * a.step, a.row, a.step)
        right = Right(b.data + first * b.step, b.step, b.panel)
        _multiply_at_once(rows, columns, min(terms, depth - first), left, right, c, c_row, part)
    return 0


def cycles_to_multiply(rows: int, columns: int, depth: int) -> float:
    """At two multiply-adds of a vector in each cycle."""
    return rows * ceil_div(columns, WIDTH) * depth / 2
