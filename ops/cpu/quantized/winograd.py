"""3x3 convolution of integers by Winograd's algorithm, with exactly the direct one's results.

It takes a quarter of the multiplications, but in 16 bits. Tiles of 6x6 pixels become 36 planes,
each is multiplied by its own matrix of transformed filters, and the products become 4x4 outputs.
Pixels are taken as their distances from 128, and weights as those from their zero points.
"""

import math
from typing import Any, NamedTuple

from blobgraph import settings
from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.integers import (
    LIMITS_PAIRS,
)
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import (
    I32,
    I64,
    BlockEpilogue,
    as_floats,
    as_integers,
    as_longs,
    nothing,
)
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, portion, share, stepping, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.formats import SHORTS
from blobgraph.ops.cpu.math.microkernel import (
    PANEL,
    Epilogue,
    Left,
    Right,
    cycles_to_multiply,
    multiplier,
)
from blobgraph.ops.cpu.math.packing import padded_row
from blobgraph.ops.cpu.nn.direct import Parts
from blobgraph.ops.cpu.quantized import winograd_formulas as formulas
from blobgraph.ops.cpu.quantized.results import Block, Result, deliver
from blobgraph.ops.cpu.quantized.staging import Image, Windows, find_corners, stage
from blobgraph.ops.cpu.quantized.winograd_filters import BANK, PLANES, Filters, panels_of, words_for
from blobgraph.ops.cpu.quantized.winograd_transforms import transform_inputs, transform_outputs
from blobgraph.ops.cpu.quantized.zero_points import TOP_BIT, ZeroPoints, zero_at
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.windows import Window
from blobgraph.sizes import choose, largest, smallest

_SAFE_WORDS = 32  # so few channels stay within `formulas.LIMIT`, whatever their weights are
_FEW_TILES, _MANY_TILES = 2 * TILE_ROWS, 6 * TILE_ROWS  # even numbers
_TRANSFORM_CYCLES = 250  # for one vector of one tile
_STREAM_CYCLES = 0.6  # for one word of the filters that comes from memory

_multiply = multiplier(SHORTS)


class Tiling(NamedTuple):
    """The result's sizes in pixels, the number of tiles in it, and how many are done at a time."""

    height: int
    width: int
    number: int
    at_once: int


def _tiles(conv: Convolution) -> Window:
    positions = tuple(ceil_div(size, 4) for size in conv.window.positions)
    return conv.window._replace(kernel=(6, 6), strides=(4, 4), positions=positions)


def _cycles(conv: Convolution) -> float:
    tiles, words = conv.batch * math.prod(_tiles(conv).positions), words_for(conv)
    products = cycles_to_multiply(tiles + 1, conv.outputs, words + 8)
    vectors = words // WIDTH + ceil_div(conv.outputs, WIDTH)
    streaming = words * conv.outputs * _STREAM_CYCLES
    return PLANES * largest(products, streaming) + tiles * vectors * _TRANSFORM_CYCLES


def applies(conv: Convolution) -> bool:
    """Whether it is possible, and by a cost model faster than the direct algorithm."""
    window = conv.window
    is_dense = conv.groups == 1 and {*window.strides, *window.dilations} == {1}
    if not (is_dense and window.kernel == (3, 3) and settings.winograd()):
        return False
    pixels = conv.batch * math.prod(window.positions)
    direct = cycles_to_multiply(pixels, conv.outputs, ceil_div(9 * conv.inputs, 4))
    return _cycles(conv) < direct * (1.5 if LIMITS_PAIRS else 1)


class _Scratch(NamedTuple):
    lines: I32
    shifts: I32
    tiles: I32
    products: I32
    inputs: I32
    corners: I64


@inline
def _plane(tiles: int, row: int) -> int:
    return padded_row(tiles * row)


@inline
def _scratch_sizes(tiles: int, words: int) -> tuple[int, int, int, int, int, int]:
    """In words, for the parts of a `_Scratch`."""
    planes = PLANES * _plane(tiles, BANK), PLANES * _plane(tiles, padded_row(words))
    return PLANES * WIDTH, BANK, 16 * tiles * BANK, *planes, 2 * tiles


@inline
def _divided(lines: I32, tiles: int, words: int) -> _Scratch:
    sizes = _scratch_sizes(tiles, words)
    shifts, outputs = lines + sizes[0], lines + (sizes[0] + sizes[1])
    products, inputs = outputs + sizes[2], outputs + (sizes[2] + sizes[3])
    return _Scratch(lines, shifts, outputs, products, inputs, as_longs(inputs + sizes[4]))


@inline
def _deliver_tile(
    tile: I32, number: int, left: int, columns: int, t: Tiling, y: Result, generated: BlockEpilogue
) -> None:
    band, across = divmod(number, ceil_div(t.width, 4))
    sample, down = divmod(band, ceil_div(t.height, 4))
    for i in range(min(4, t.height - 4 * down)):
        line = Block(tile + 4 * i * BANK, BANK, min(4, t.width - 4 * across), columns)
        deliver(line, (sample * t.height + 4 * down + i) * t.width + 4 * across, left, y, generated)


@inline
def _apply_bank(
    f: Filters,
    left: int,
    zero: int,
    top: int,
    count: int,
    t: Tiling,
    own: _Scratch,
    y: Result,
    generated: BlockEpilogue,
) -> None:
    """Filters whose outputs could pass the limit take a few channels at a time."""
    columns, row, terms = min(BANK, f.number - left), padded_row(f.words), f.words
    width, plane = ceil_div(columns, WIDTH) * WIDTH, _plane(t.at_once, BANK)
    for j in range(columns):
        own.shifts[j] = f.sums[left + j] * (TOP_BIT - zero)
        if f.magnitudes[left + j] * TOP_BIT >= formulas.LIMIT:
            terms = _SAFE_WORDS
    plain = Epilogue(nothing(), nothing(), -math.inf, math.inf)
    for first in stepping(0, f.words, terms):
        depth = min(terms, f.words - first)
        for p in range(PLANES):
            a = Left(as_floats(own.inputs + (p * _plane(t.at_once, row) + first)), row, 1)
            w = Right(as_floats(panels_of(f, p, left) + first * PANEL), PANEL, PANEL * f.words)
            _multiply(count, width, depth, a, w, as_floats(own.products + p * plane), BANK, plain)
        for i in range(count):
            tile = own.tiles + (16 * BANK * i if terms < f.words else 0)
            start, step = (tile, BANK) if first else (own.shifts, 0)
            products = own.products + i * BANK
            transform_outputs(products, plane, columns, start, step, tile, own.lines)
            if first + depth == f.words:
                _deliver_tile(tile, top + i, left, columns, t, y, generated)


@kernel
def _convolve(
    task: Task,
    x: Windows,
    zeros: ZeroPoints,
    f: Filters,
    t: Tiling,
    y: Result,
    parts: Parts,
    scratch: ThreadScratch,
    generated: BlockEpilogue,
) -> None:
    own = _divided(as_integers(scratch_of(scratch, task)), t.at_once, f.words)
    row = padded_row(f.words)
    first_piece, last_piece = share(task, parts.rows * parts.columns, 1)
    for piece in range(first_piece, last_piece):
        top, bottom = portion(piece // parts.columns, parts.rows, t.number, 2)
        left, right = portion(piece % parts.columns, parts.columns, f.number, BANK)
        find_corners(x, top, bottom - top, own.corners)
        for i in range(bottom - top):
            planes, plane = own.inputs + i * row, _plane(t.at_once, row)
            transform_inputs(x, own.corners[i], f.words, planes, plane, own.lines)
        for j in range(left, right, BANK):
            _apply_bank(f, j, zero_at(zeros, 0), top, bottom - top, t, own, y, generated)


def convolve(b: Builder, conv: Convolution, x: Image, zeros: Any, filters: Any, y: Buffer) -> None:
    """Small filters stay in the cache, and are read for every few tiles; larger ones seldom."""
    window, words = _tiles(conv), words_for(conv)
    tiles, banks = conv.batch * math.prod(window.positions), ceil_div(conv.outputs, BANK)
    is_small = PLANES * words * conv.outputs <= CACHE_FLOATS // 2
    at_once = choose(is_small, _FEW_TILES, _MANY_TILES)
    strips = ceil_div(tiles, at_once)
    # Each part of the banks transforms the same tiles again.
    across = smallest(banks, ceil_div(thread_pool.SIZE, strips))
    scratch = thread_scratch(b, sum(_scratch_sizes(at_once, words)))
    windows = stage(b, x, zeros, window).windows(b, window, window.kernel)
    tiling, result = (*conv.window.positions, tiles, at_once), (y, conv.outputs)
    tasks = task_count(_cycles(conv), strips * across)
    parts = strips, across
    b.launch(_convolve, tasks, windows, zeros, filters, tiling, result, parts, scratch, None)
