"""Turning a tile of bytes into Winograd's planes, and the planes' products into a tile of sums."""

from blobgraph.backends.cpu.integers import (
    Integers,
    load_words,
    shifted_right,
    store_words,
)
from blobgraph.backends.cpu.jit import inline, routine
from blobgraph.backends.cpu.pointers import (
    I32,
    Raw,
)
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.ops.cpu.quantized import winograd_formulas as formulas
from blobgraph.ops.cpu.quantized.staging import VECTOR_BYTES, Windows
from blobgraph.ops.cpu.quantized.winograd_filters import BANK
from blobgraph.ops.cpu.quantized.winograd_formulas import Six
from blobgraph.ops.cpu.quantized.zero_points import TOP_BIT


@inline
def _load_six(source: I32, step: int) -> Six:
    first = load_words(source), load_words(source + step), load_words(source + 2 * step)
    source += 3 * step
    return *first, load_words(source), load_words(source + step), load_words(source + 2 * step)


@inline
def _pixels(source: Raw, shift: int) -> Integers:
    """Every other channel: the even ones, or with a shift of 8 the odd ones."""
    return (shifted_right(load_words(source), shift) & 0x00FF00FF) - TOP_BIT * 0x00010001


@inline
def _load_line(source: Raw, step: int, shift: int) -> Six:
    return (
        _pixels(source, shift),
        _pixels(source + step, shift),
        _pixels(source + 2 * step, shift),
        _pixels(source + 3 * step, shift),
        _pixels(source + 4 * step, shift),
        _pixels(source + 5 * step, shift),
    )


@routine
def transform_inputs(
    x: Windows, corner: int, words: int, planes: I32, plane: int, lines: I32
) -> int:
    """Of one tile. `lines` has room for 36 vectors."""
    for k in range(0, words, WIDTH):
        source, shift = x.data + (corner + k // (2 * WIDTH) * VECTOR_BYTES), k // WIDTH % 2 * 8
        target = lines
        for i in range(6):
            line = _load_line(source + x.offsets[6 * i], x.offsets[1], shift)
            for value in formulas.from_inputs(line):
                store_words(target, value)
                target += WIDTH
        for j in range(6):
            target = planes + (j * plane + k)
            for value in formulas.from_inputs(_load_six(lines + j * WIDTH, 6 * WIDTH)):
                store_words(target, formulas.as_pair(value))
                target += 6 * plane
    return 0


@routine
def transform_outputs(
    planes: I32, plane: int, columns: int, start: I32, start_row: int, tile: I32, lines: I32
) -> int:
    """tile = start + the outputs, with a row of `BANK` for each of its 16 pixels."""
    for k in range(0, columns, WIDTH):
        target = lines
        for i in range(6):
            for value in formulas.to_outputs(_load_six(planes + (6 * i * plane + k), plane)):
                store_words(target, value)
                target += WIDTH
        for j in range(4):
            pixel = j
            for value in formulas.to_outputs(_load_six(lines + j * WIDTH, 4 * WIDTH)):
                total = load_words(start + (pixel * start_row + k)) + formulas.recovered(value)
                store_words(tile + (pixel * BANK + k), total)
                pixel += 4
    return 0
