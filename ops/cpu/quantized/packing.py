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
from blobgraph.ops.cpu.quantized.outliers import Outliers, outliers_at
from blobgraph.ops.cpu.quantized.staging import EACH_BYTE
from blobgraph.ops.cpu.quantized.zero_points import TOP_BIT, ZeroPoints, zero_at


class Matrices(NamedTuple):
    """The sizes of right operands. The terms are padded with zeros to whole words."""

    number: int
    columns: int
    terms: int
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
    return ceil_div(m.terms, 4)


@inline
def matrix_at(first: Packed, m: Matrices, number: int) -> Packed:
    words, column = words_of(m), number * m.columns
    panels = first.panels + number * packed_size(words, m.columns)
    outliers = outliers_at(first.outliers, words, number * ceil_div(m.columns, WIDTH))
    return Packed(panels, first.zeros + column, first.sums + column, first.ones, outliers)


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


@inline
def _pack_vector(
    w: Raw, across: int, down: int, flip: int, m: Matrices, left: int, to: Packed
) -> None:
    """The columns from `left` on, of a matrix with these strides. It adds their terms to `sums`."""
    words, lanes, found = words_of(m), min(WIDTH, m.columns - left), 0
    panel = to.panels + (left // PANEL * PANEL * words + left % PANEL)
    own = outliers_at(to.outliers, words, left // WIDTH)
    for k in range(words):
        source, has_outliers = w + (left * across + 4 * k * down), False
        for j in range(lanes):
            word, outliers, total = _pack_word(source + j * across, down, flip, m.terms - 4 * k)
            panel[k * PANEL + j] = word
            to.sums[left + j] += total
            if LIMITS_PAIRS:
                own.rows[found * WIDTH + j], has_outliers = outliers, has_outliers or outliers != 0
        if has_outliers:
            own.numbers[found + 1], found = k, found + 1
    if LIMITS_PAIRS:
        own.numbers[0] = found


@kernel
def _pack(
    task: Task, w: Raw, is_transposed: int, zeros: ZeroPoints, m: Matrices, packed: Packed
) -> None:
    terms, vectors = m.terms, ceil_div(m.columns, WIDTH)
    across, down = (terms, 1) if is_transposed else (1, m.columns)
    if task.number == 0:
        for k in range(words_of(m)):
            packed.ones[k] = EACH_BYTE >> 8 * max(4 * (k + 1) - terms, 0)
    start, end = share(task, m.number * vectors, 1)
    for number in range(start, end):
        matrix, left = number // vectors, number % vectors * WIDTH
        own = matrix_at(packed, m, matrix)
        for j in range(left, min(left + WIDTH, m.columns)):
            zero = zero_at(zeros, matrix * m.channels + j % m.channels) - TOP_BIT
            own.zeros[j], own.sums[j] = zero, -terms * zero
        _pack_vector(w + matrix * terms * m.columns, across, down, zeros.flip, m, left, own)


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
