"""Prepacking the filters for Winograd's algorithm on integers."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import (
    I32,
    Raw,
)
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import INT32
from blobgraph.ops.cpu.math.microkernel import (
    PANEL,
)
from blobgraph.ops.cpu.quantized import winograd_formulas as formulas
from blobgraph.ops.cpu.quantized.staging import VECTOR_BYTES
from blobgraph.ops.cpu.quantized.zero_points import ZeroPoints, zero_at
from blobgraph.ops.nn.convolution import Convolution

PLANES = 36
BANK = 64  # filters, which are applied together


class Filters(NamedTuple):
    """For each bank and each plane, panels whose words hold two channels.

    Of each `VECTOR_BYTES` channels, the even ones come first, and then the odd ones.
    """

    panels: I32
    sums: I32
    magnitudes: I32
    """For each filter, the sum of its weights, and the sum of their sizes."""
    number: int
    words: int


def words_for(conv: Convolution) -> int:
    return ceil_div(conv.inputs, VECTOR_BYTES) * 2 * WIDTH


@inline
def panels_of(f: Filters, plane: int, column: int) -> I32:
    bank, within = divmod(column, BANK)
    before = (bank * PLANES + plane) * BANK + within // PANEL * PANEL
    return f.panels + (before * f.words + within % PANEL)


@inline
def _pair(w: Raw, flip: int, zero: int, count: int) -> int:
    """The weights of a channel and of the next but one. Those past the `count` are zero."""
    low = (w[0] ^ flip) - zero if count > 0 else 0
    return low + (((w[2] ^ flip) - zero if count > 2 else 0) << 16)


@inline
def _line(w: Raw, channels: int, c: int, flip: int, zero: int) -> tuple[int, ...]:
    """Three taps side by side, transformed."""
    return formulas.from_taps(
        _pair(w + c, flip, zero, channels - c),
        _pair(w + (channels + c), flip, zero, channels - c),
        _pair(w + (2 * channels + c), flip, zero, channels - c),
    )


@kernel
def _pack(task: Task, w: Raw, zeros: ZeroPoints, channels: int, f: Filters) -> None:
    start, end = share(task, f.number, CACHE_LINE)
    for column in range(start, end):
        own, zero, total, size = w + column * 9 * channels, zero_at(zeros, column), 0, 0
        for at in range(9 * channels):
            weight = (own[at] ^ zeros.flip) - zero
            total, size = total + weight, size + abs(weight)
        f.sums[column], f.magnitudes[column] = total, size
        for k in range(f.words):
            c = k // (2 * WIDTH) * VECTOR_BYTES + k % WIDTH * 4 + k // WIDTH % 2
            top = _line(own, channels, c, zeros.flip, zero)
            middle = _line(own + 3 * channels, channels, c, zeros.flip, zero)
            bottom = _line(own + 6 * channels, channels, c, zeros.flip, zero)
            for j in (0, 1, 2, 3, 4, 5):
                plane = j
                for word in formulas.from_taps(top[j], middle[j], bottom[j]):
                    panels_of(f, plane, column)[k * PANEL] = formulas.as_pair(word)
                    plane += 6


def pack(b: Builder, conv: Convolution, w: Buffer, zeros: Any) -> tuple[Any, ...]:
    """The argument for `Filters`."""
    columns, words = ceil_div(conv.outputs, BANK) * BANK, words_for(conv)
    sizes = PLANES * columns * words, columns, columns
    filters = *(b.scratch(size, INT32) for size in sizes), conv.outputs, words
    b.launch(_pack, task_count(4 * sizes[0], columns // CACHE_LINE), w, zeros, conv.inputs, filters)
    return filters
