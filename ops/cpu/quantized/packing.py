"""Packing the right operand of an integer product into panels of signed numbers."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import I32, Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, share, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import INT32
from blobgraph.ops.cpu.math.formats import TERMS
from blobgraph.ops.cpu.math.microkernel import PANEL
from blobgraph.ops.cpu.math.packing import packed_size
from blobgraph.ops.cpu.quantized.zero_points import TOP_BIT, ZeroPoints, zero_at

_BITS = 32 // TERMS
_ONES = sum(1 << term * _BITS for term in range(TERMS))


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


@inline
def words_of(m: Matrices) -> int:
    """The depth of the product, as the microkernel counts it."""
    return m.runs * ceil_div(m.run, TERMS)


@inline
def _pack_column(source: Raw, step: int, flip: int, m: Matrices, target: I32) -> int:
    """Returns the sum of its numbers."""
    total = 0
    for _ in range(m.runs):
        for first in range(0, m.run, TERMS):
            word = 0
            for term in range(TERMS):
                if first + term < m.run:
                    number = (source[(first + term) * step] ^ flip) - TOP_BIT
                    word |= (number & ((1 << _BITS) - 1)) << (term * _BITS)
                    total += number
            target[0], target = word, target + PANEL
        source += m.run * step
    return total


@kernel
def _pack(
    task: Task, w: Raw, is_transposed: int, zeros: ZeroPoints, m: Matrices, packed: Packed
) -> None:
    terms, words = m.runs * m.run, words_of(m)
    if task.number == 0:
        for k in range(words):
            used = min(m.run - k % ceil_div(m.run, TERMS) * TERMS, TERMS)
            packed.ones[k] = _ONES >> (TERMS - used) * _BITS
    start, end = share(task, m.number * m.columns, PANEL)
    for index in range(start, end):
        matrix, j = divmod(index, m.columns)
        first, step = (j * terms, 1) if is_transposed else (j, m.columns)
        lane = matrix * packed_size(words, m.columns) + j // PANEL * PANEL * words + j % PANEL
        source = w + (matrix * terms * m.columns + first)
        total = _pack_column(source, step, zeros.flip, m, packed.panels + lane)
        zero = zero_at(zeros, matrix * m.channels + j % m.channels) - TOP_BIT
        packed.zeros[index], packed.sums[index] = zero, total - terms * zero


def pack(b: Builder, w: Buffer, is_transposed: bool, zeros: Any, m: Matrices) -> tuple[Buffer, ...]:
    """The argument for `Packed`, from dense matrices. If transposed, their columns are rows."""
    columns, size = m.number * m.columns, m.number * packed_size(words_of(m), m.columns)
    packed = tuple(b.scratch(n + WIDTH, INT32) for n in (size, columns, columns, words_of(m)))
    tasks = task_count(2 * columns * m.runs * m.run, ceil_div(columns, PANEL))
    b.launch(_pack, tasks, w, is_transposed, zeros, m, packed)
    return packed
