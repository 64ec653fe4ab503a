"""Packing the right operand of an integer product into panels of signed numbers."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.integers import LARGEST_PAIR, LIMITS_PAIRS
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import I32, Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, share, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import INT32
from blobgraph.ops.cpu.math.microkernel import PANEL
from blobgraph.ops.cpu.math.packing import packed_size
from blobgraph.ops.cpu.quantized.outliers import Outliers
from blobgraph.ops.cpu.quantized.staging import EACH_BYTE
from blobgraph.ops.cpu.quantized.zero_points import TOP_BIT, ZeroPoints, zero_at


class Matrices(NamedTuple):
    """The sizes of right operands. Each run of terms is padded with zeros to whole words."""

    number: int
    columns: int
    runs: int
    run: int
    channels: int
    """Columns this far apart share a zero point."""


class Packed(NamedTuple):
    """A vector may be read past the end of each part."""

    panels: I32
    zeros: I32
    """For each column, its zero point as a signed number."""
    sums: I32
    """For each column, the sum of its terms' distances from the zero point."""
    ones: I32
    """A column with 1 for each term, and 0 for the padding."""
    outliers: Outliers
    """They are left out unless the processor `LIMITS_PAIRS`."""


@inline
def words_of(m: Matrices) -> int:
    """The depth of the product, as the microkernel counts it."""
    return m.runs * ceil_div(m.run, 4)


@inline
def outliers_of(packed: Packed, m: Matrices, matrix: int, column: int) -> Outliers:
    """Of the vector that starts at this column. There is room for one in each row."""
    vector, words = matrix * ceil_div(m.columns, WIDTH) + column // WIDTH, words_of(m)
    rows, numbers = packed.outliers
    return Outliers(rows + vector * words * WIDTH, numbers + vector * (words + 1))


@inline
def _pair(source: Raw, step: int, flip: int, count: int) -> tuple[int, int]:
    """Two signed terms. Those past the `count` are zero."""
    first = (source[0] ^ flip) - TOP_BIT if count > 0 else 0
    return first, (source[step] ^ flip) - TOP_BIT if count > 1 else 0


@inline
def _pack_word(source: Raw, step: int, flip: int, count: int) -> tuple[int, int, int]:
    """Up to four terms as a word, its outliers as another, and the sum of them all."""
    word = outliers = total = 0
    for at in range(0, 4, 2):
        first, second = _pair(source + at * step, step, flip, count - at)
        moved = second if LIMITS_PAIRS and abs(first + second) > LARGEST_PAIR else 0
        word |= (first & 0xFF | (second - moved & 0xFF) << 8) << 8 * at
        outliers |= (moved & 0xFF) << 8 * (at + 1)
        total += first + second
    return word, outliers, total


@kernel
def _pack(
    task: Task, w: Raw, is_transposed: int, zeros: ZeroPoints, m: Matrices, packed: Packed
) -> None:
    terms, words, vectors = m.runs * m.run, words_of(m), ceil_div(m.columns, WIDTH)
    across, down = (terms, 1) if is_transposed else (1, m.columns)
    start, end = share(task, m.number * vectors, 1)
    for number in range(start, end):
        matrix, left = number // vectors, number % vectors * WIDTH
        lanes, column = min(WIDTH, m.columns - left), matrix * m.columns + left
        for j in range(lanes):
            zero = zero_at(zeros, matrix * m.channels + (left + j) % m.channels) - TOP_BIT
            packed.zeros[column + j], packed.sums[column + j] = zero, -terms * zero
        panel = matrix * packed_size(words, m.columns) + left // PANEL * PANEL * words
        own, found = outliers_of(packed, m, matrix, left), 0
        for k in range(words):
            run, first = divmod(4 * k, 4 * ceil_div(m.run, 4))
            source = w + (matrix * terms * m.columns + left * across + (run * m.run + first) * down)
            target, any_outliers = packed.panels + (panel + k * PANEL + left % PANEL), 0
            for j in range(lanes):
                word, outliers, total = _pack_word(
                    source + j * across, down, zeros.flip, m.run - first
                )
                target[j], any_outliers = word, any_outliers | outliers
                packed.sums[column + j] += total
                if LIMITS_PAIRS:
                    own.rows[found * WIDTH + j] = outliers
            if any_outliers:
                own.numbers[found + 1], found = k, found + 1
            if number == 0:
                packed.ones[k] = EACH_BYTE >> 8 * max(first + 4 - m.run, 0)
        if LIMITS_PAIRS:
            own.numbers[0] = found


def pack(b: Builder, w: Buffer, is_transposed: bool, zeros: Any, m: Matrices) -> tuple[Any, ...]:
    """The argument for `Packed`, from dense matrices. If transposed, their columns are rows."""
    words, columns, vectors = (
        words_of(m),
        m.number * m.columns,
        m.number * ceil_div(m.columns, WIDTH),
    )
    sizes = m.number * packed_size(words, m.columns), columns, columns, words
    of_outliers = vectors * words * WIDTH, vectors * (words + 1)
    outliers = (b.scratch(size, INT32) if LIMITS_PAIRS else None for size in of_outliers)
    packed = *(b.scratch(size + WIDTH, INT32) for size in sizes), *outliers
    b.launch(_pack, task_count(8 * columns * words, vectors), w, is_transposed, zeros, m, packed)
    return packed
