"""The one matrix product behind FC, Conv and all their gradients.

A tile of the result stays in registers while its sum runs. The right operand comes in
panels of `PANEL` columns; the left one may have any strides, and so needs no packing. What the
numbers are is up to a `Format`.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from blobgraph.backends.cpu.jit import inline, routine
from blobgraph.backends.cpu.pointers import (
    F32,
    emit_is_nonzero,
    emit_prefetch,
    is_given,
    nothing,
)
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, TILE_VECTORS, WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, stepping
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import (
    BIT,
    FLOAT,
    INT64,
    assemble,
    kind_of,
    leaf_types,
    leaves,
)
from blobgraph.backends.cpu.vectors import (
    VECTOR,
    emit_clamp,
    emit_load,
    emit_splat,
    emit_store,
    emit_store_parts,
)
from blobgraph.ops.cpu.math.formats import BYTES, FLOATS, Format

PANEL = TILE_VECTORS * WIDTH
_UNROLL = 4
_MOST_TERMS = 8192  # longer sums of float32 would drift
_BLOCK_FLOATS = CACHE_FLOATS // 4  # of the right operand, which stays in the second-level cache
_TILE_SIZES = list(itertools.product(sorted({2, 4, TILE_ROWS}), range(1, TILE_VECTORS + 1)))

# A product that is one vector wider than a panel gets a tile with all columns and fewer rows.
_WIDE, _WIDE_ROWS = PANEL + WIDTH, TILE_ROWS * TILE_VECTORS // (TILE_VECTORS + 1)
_TILE_SIZES += [(height, TILE_VECTORS + 1) for height in range(2, _WIDE_ROWS + 1, 2)]


class Left(NamedTuple):
    """The left operand. Element [i, k] is data[i * row + k * step]."""

    data: F32
    row: int
    step: int
    """The stride along the summed axis."""


class Right(NamedTuple):
    """The right operand. Its rows lie `step` apart within a panel, and its panels `panel` apart.

    Each row of a panel is read in whole vectors, even past the last column.
    """

    data: F32
    step: int
    panel: int


class Epilogue(NamedTuple):
    """What is stored for a result: clamp(result + shift[column] + addend, low, high).

    The pointers are optional. `addend` has the result's strides, and may be the result itself.
    """

    shift: F32
    addend: F32
    low: float
    high: float


NO_EPILOGUE = None, None, -math.inf, math.inf
"""The argument for an `Epilogue` that does nothing."""


@inline
def adding(addend: F32) -> Epilogue:
    return Epilogue(nothing(), addend, -math.inf, math.inf)


@inline
def shifted(epilogue: Epilogue, column: int, element: int) -> Epilogue:
    """The epilogue for a part of the result that starts at this column and element."""
    shift = epilogue.shift + column if is_given(epilogue.shift) else epilogue.shift
    addend = epilogue.addend + element if is_given(epilogue.addend) else epilogue.addend
    return Epilogue(shift, addend, epilogue.low, epilogue.high)


class Tile(NamedTuple):
    """One call of the microkernel: c = epilogue(a · b), for as much of c as fits in registers.

    `rows` is at most `TILE_ROWS` and `columns` at most `PANEL`; or they are at most `_WIDE_ROWS`
    and `_WIDE`. All three sizes are positive. Nothing outside c's rows and columns is written.
    """

    rows: int
    columns: int
    depth: int
    a: Left
    b: Right
    c: F32
    c_row: int
    epilogue: Epilogue
    ahead: F32
    """From here, `depth` * `_fetched_words` words are prefetched for a later tile."""


def _fetched_words(numbers: Format) -> int:
    """For each word of depth. The unrolled loop prefetches whole cache lines."""
    return ceil_div(_UNROLL * PANEL, numbers.lead * CACHE_LINE) * CACHE_LINE // _UNROLL


@contextmanager
def _counting(b: Any, start: Any, end: Any, step: int) -> Iterator[Any]:
    """A loop around the code that is emitted within, which gets its counter."""
    before, (head, body, after) = b.block, (b.append_basic_block() for _ in range(3))
    b.branch(head)
    b.position_at_end(head)
    counter = b.phi(INT64)
    counter.add_incoming(start, before)
    b.cbranch(b.icmp_signed("<", counter, end), body, after)
    b.position_at_end(body)
    yield counter
    counter.add_incoming(b.add(counter, INT64(step), flags=["nsw"]), b.block)
    b.branch(head)
    b.position_at_end(after)


class _TileEmitter:
    """Emits the microkernel for one tile size, as its own function so that it has all registers."""

    def __init__(
        self, function: Any, numbers: Format, tile: Tile, height: int, vectors: int
    ) -> None:
        self.b, self.numbers = ir.IRBuilder(function.append_basic_block()), numbers
        self.tile = assemble(kind_of(tile), iter(function.args))
        self.emit(height, vectors)
        self.b.ret_void()

    def at(self, pointer: Any, *offsets: Any) -> Any:
        for offset in offsets:
            pointer = self.b.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])
        return pointer

    def if_given(self, pointer: Any) -> Any:
        return self.b.if_then(emit_is_nonzero(self.b, pointer))

    def emit(self, height: int, vectors: int) -> None:
        b, last = self.b, self.b.sub(self.tile.rows, INT64(1))
        # Rows past the last one repeat it, and so write the same values to the same place.
        rows = [INT64(i) for i in range(height)]
        rows[-1] = b.select(b.icmp_signed("<", rows[-1], last), rows[-1], last)
        targets = [b.mul(row, self.tile.c_row) for row in rows]
        in_last = b.sub(self.tile.columns, INT64((vectors - 1) * WIDTH))
        sums = [[b.alloca(VECTOR) for _ in range(vectors)] for _ in rows]
        for cell in itertools.chain(*sums):
            b.store(VECTOR(None), cell)
        with self.if_given(self.tile.epilogue.shift):
            for j in range(vectors):
                count = in_last if j == vectors - 1 else None
                start = emit_load(b, self.at(self.tile.epilogue.shift, j * WIDTH), count)
                for row in sums:
                    b.store(start, row[j])
        lines = list(itertools.product(targets, range(0, vectors * WIDTH, CACHE_LINE)))
        for line in lines:
            emit_prefetch(b, self.at(self.tile.c, *line))
        with self.if_given(self.tile.epilogue.addend):
            for line in lines:
                emit_prefetch(b, self.at(self.tile.epilogue.addend, *line))
        self.accumulate(
            [self.at(self.tile.a.data, b.mul(row, self.tile.a.row)) for row in rows], sums
        )
        with b.if_else(b.icmp_signed("==", in_last, INT64(WIDTH)), likely=True) as (whole, ragged):
            with whole:
                self.apply_epilogue(targets, sums, None)
            with ragged:
                self.apply_epilogue(targets, sums, in_last)

    def accumulate(self, sources: Sequence[Any], sums: list[list[Any]]) -> None:
        b, (load_right, multiply_add, per_word, *_) = self.b, self.numbers
        words, packed_step = WIDTH // per_word, INT64(PANEL // per_word)
        columns = [self.at(self.tile.b.data, j * words) for j in range(TILE_VECTORS)]
        columns = [*columns, self.at(self.tile.b.data, self.tile.b.panel)][: len(sums[0])]

        def add_term(offset: Any, start: Any) -> None:
            right = [load_right(b, self.at(column, start)) for column in columns]
            for source, row in zip(sources, sums):
                left = emit_splat(b, b.load(self.at(source, offset)))
                for factor, cell in zip(right, row):
                    b.store(multiply_add(b, b.load(cell), left, factor), cell)

        # Only fixed strides are worth unrolling: others would need a register for each offset.
        is_packed = b.and_(
            b.icmp_signed("==", self.tile.a.step, INT64(1)),
            b.icmp_signed("==", self.tile.b.step, packed_step),
        )
        if len(columns) > TILE_VECTORS:  # a wide tile has no registers to spare for unrolling
            is_packed = BIT(False)
        unrolled = b.select(is_packed, b.and_(self.tile.depth, INT64(-_UNROLL)), INT64(0))
        with _counting(b, INT64(0), unrolled, _UNROLL) as first:
            ahead = self.at(self.tile.ahead, b.mul(first, INT64(_fetched_words(self.numbers))))
            for line in range(0, _UNROLL * _fetched_words(self.numbers), CACHE_LINE):
                emit_prefetch(b, self.at(ahead, line), 2)
            for k in (b.add(first, INT64(extra)) for extra in range(_UNROLL)):
                add_term(k, b.mul(k, packed_step))
        with _counting(b, unrolled, self.tile.depth, 1) as k:
            add_term(b.mul(k, self.tile.a.step), b.mul(k, self.tile.b.step))

    def apply_epilogue(self, targets: Sequence[Any], sums: list[list[Any]], in_last: Any) -> None:
        b = self.b
        cells = [
            (cell, b.add(target, INT64(j * WIDTH)), in_last if j == len(row) - 1 else None)
            for target, row in zip(targets, sums)
            for j, cell in enumerate(row)
        ]
        if self.numbers.has_float_sums:
            self.add_and_clamp(cells)
        parts = []
        for cell, offset, count in cells:
            if count is None:
                emit_store(b, self.at(self.tile.c, offset), b.load(cell))
            else:
                parts.append((self.at(self.tile.c, offset), b.load(cell)))
        if parts:
            emit_store_parts(b, parts, in_last)

    def add_and_clamp(self, cells: Sequence[tuple[Any, Any, Any]]) -> None:
        b = self.b
        with self.if_given(self.tile.epilogue.addend):
            for cell, offset, count in cells:
                addend = emit_load(b, self.at(self.tile.epilogue.addend, offset), count)
                b.store(b.fadd(b.load(cell), addend), cell)
        low, high = (b.fptrunc(bound, FLOAT) for bound in self.tile.epilogue[2:])
        is_unbounded = b.and_(
            b.fcmp_ordered("==", low, FLOAT(-math.inf)), b.fcmp_ordered("==", high, FLOAT(math.inf))
        )
        with b.if_then(b.not_(is_unbounded)):
            low, high = emit_splat(b, low), emit_splat(b, high)
            for cell, _, _ in cells:
                b.store(emit_clamp(b, b.load(cell), low, high), cell)


def _call_tile(b: Any, numbers: Format, tile: Tile) -> None:
    signature = ir.FunctionType(ir.VoidType(), leaf_types(kind_of(tile)))
    (rows, columns, *_), done = tile, b.append_basic_block()
    for height, vectors in _TILE_SIZES:
        name = b.module.get_unique_name(f"tile_{height}x{vectors}")
        function = ir.Function(b.module, signature, name)
        function.attributes.add("noinline")
        function.linkage = "internal"
        _TileEmitter(function, numbers, tile, height, vectors)
        fits_rows = b.icmp_signed("<=", rows, INT64(height))
        with b.if_then(b.and_(fits_rows, b.icmp_signed("<=", columns, INT64(vectors * WIDTH)))):
            b.call(function, leaves(tile))
            b.branch(done)
    b.branch(done)
    b.position_at_end(done)


@inline
def _multiply_at_once(
    multiply_tile: Callable[[Tile], None],
    packed_step: int,
    fetched_words: int,
    rows: int,
    columns: int,
    depth: int,
    a: Left,
    b: Right,
    c: F32,
    c_row: int,
    epilogue: Epilogue,
) -> None:
    height, width = (_WIDE_ROWS, _WIDE) if PANEL < columns <= _WIDE else (TILE_ROWS, PANEL)
    panels, panel_size = ceil_div(columns, width), depth * packed_step
    blocks = ceil_div(panels, max(1, _BLOCK_FLOATS // panel_size))
    block, fetched = ceil_div(panels, max(blocks, 1)), depth * fetched_words
    for number in range(blocks):
        first, last = number * block, min((number + 1) * block, panels)
        # The first tiles fetch the next block, and the others the next rows.
        ahead, is_on_rows = b.data + last * b.panel, False
        unfetched = block * panel_size if b.step == packed_step else 0
        for i in stepping(0, rows, height):
            if unfetched <= 0 or is_on_rows:
                ahead, is_on_rows = a.data + (i + height) * a.row, True
                unfetched = height * depth if a.row == depth else 0
            for p in range(first, last):
                panel, at = b.data + p * b.panel, i * c_row + p * PANEL
                tile = Tile(
                    rows=min(height, rows - i),
                    columns=min(width, columns - p * PANEL),
                    depth=depth,
                    a=Left(a.data + i * a.row, a.row, a.step),
                    b=Right(panel, b.step, b.panel),
                    c=c + at,
                    c_row=c_row,
                    epilogue=shifted(epilogue, p * PANEL, at),
                    ahead=ahead if unfetched > 0 else panel,
                )
                multiply_tile(tile)
                ahead, unfetched = ahead + fetched, unfetched - fetched


Multiply: TypeAlias = Callable[[int, int, int, Left, Right, F32, int, Epilogue], int]


@cache
def multiplier(numbers: Format) -> Multiply:
    """The routine for products in this format."""
    strides, may_drift = (
        (PANEL // numbers.per_word, _fetched_words(numbers)),
        numbers.has_float_sums,
    )

    @primitive(lambda b, tile: _call_tile(b, numbers, tile))
    def multiply_tile(tile: Tile) -> None:
        """The microkernel, in the smallest of its sizes that fits."""
        raise NotImplementedError

    @routine
    def multiply(
        rows: int,
        columns: int,
        depth: int,
        a: Left,
        b: Right,
        c: F32,
        c_row: int,
        epilogue: Epilogue,
    ) -> int:
        """c[rows, columns] = epilogue(a[rows, depth] · b[depth, columns])."""
        terms = _MOST_TERMS // 4 if may_drift and depth > _MOST_TERMS else depth
        unbounded = Epilogue(epilogue.shift, epilogue.addend, -math.inf, math.inf)
        for first in stepping(0, depth, terms):
            part = adding(c) if first else unbounded
            if first + terms >= depth:
                part = Epilogue(part.shift, part.addend, epilogue.low, epilogue.high)
            left = Left(a.data + first * a.step, a.row, a.step)
            right = Right(b.data + first * b.step, b.step, b.panel)
            sizes = rows, columns, min(terms, depth - first)
            _multiply_at_once(multiply_tile, *strides, *sizes, left, right, c, c_row, part)
        return 0

    return multiply


multiply, multiply_bytes = multiplier(FLOATS), multiplier(BYTES)


def cycles_to_multiply(rows: int, columns: int, depth: int) -> float:
    """An estimate, at two vector multiply-adds in each cycle."""
    return rows * ceil_div(columns, WIDTH) * depth / 2
