"""Keeping the product of bytes exact on x86 without VNNI.

Its instruction adds pairs of products in 16 bits, and would saturate if two neighbouring weights
were both large and of one sign. Packing takes the second of such a pair out of the panel, and its
product is added here. Trained weights have few of these *outliers*; those of 7 bits have none.
"""

from typing import NamedTuple

from blobgraph.backends.cpu.integers import (
    Integers,
    dot_quads,
    load_words,
    splat_integer,
    store_words,
)
from blobgraph.backends.cpu.jit import inline, routine
from blobgraph.backends.cpu.pointers import I32, as_integers
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.ops.cpu.math.microkernel import Left

_ROWS = 6  # that share each load of outliers
_Three = tuple[Integers, Integers, Integers]


class Outliers(NamedTuple):
    """Of one vector of columns."""

    rows: I32
    """A vector of words for each row of the panel that has outliers, with zeros between them."""
    numbers: I32
    """How many rows those are, and then the number of each."""


@inline
def outliers_at(first: Outliers, words: int, vector: int) -> Outliers:
    """Those of a later vector. Each has room for as many rows as the panel has."""
    return Outliers(first.rows + vector * words * WIDTH, first.numbers + vector * (words + 1))


@inline
def _load_three(c: I32, row: int) -> _Three:
    return load_words(c), load_words(c + row), load_words(c + 2 * row)


@inline
def _add_three(sums: _Three, a: I32, row: int, weights: Integers) -> _Three:
    return (
        dot_quads(sums[0], splat_integer(a[0]), weights),
        dot_quads(sums[1], splat_integer(a[row]), weights),
        dot_quads(sums[2], splat_integer(a[2 * row]), weights),
    )


@inline
def _store_three(c: I32, row: int, sums: _Three) -> None:
    store_words(c, sums[0])
    store_words(c + row, sums[1])
    store_words(c + 2 * row, sums[2])


@routine
def add_outliers(outliers: Outliers, a: Left, rows: int, c: I32, c_row: int) -> int:
    """c += a · outliers, for a vector of columns."""
    count, whole = outliers.numbers[0], rows - rows % _ROWS
    if count == 0:
        return 0
    for i in range(0, whole, _ROWS):
        top, middle, source = c + i * c_row, c + (i + 3) * c_row, as_integers(a.data + i * a.row)
        upper, lower = _load_three(top, c_row), _load_three(middle, c_row)
        for n in range(count):
            words, weights = source + outliers.numbers[n + 1], load_words(outliers.rows + n * WIDTH)
            upper = _add_three(upper, words, a.row, weights)
            lower = _add_three(lower, words + 3 * a.row, a.row, weights)
        _store_three(top, c_row, upper)
        _store_three(middle, c_row, lower)
    for i in range(whole, rows):
        sums, source = load_words(c + i * c_row), as_integers(a.data + i * a.row)
        for n in range(count):
            word = splat_integer(source[outliers.numbers[n + 1]])
            sums = dot_quads(sums, word, load_words(outliers.rows + n * WIDTH))
        store_words(c + i * c_row, sums)
    return 0
