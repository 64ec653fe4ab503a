"""Depthwise convolution of integers. Vectors run along the channels, with an int32 for each."""

import math
from typing import Any

from blobgraph.backends.cpu.integers import dot_pairs, load_bytes, load_words, store_words
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import I32, I64, BlockEpilogue, Raw, as_integers, as_longs
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, stepping, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import INT32
from blobgraph.ops.cpu.math.packing import padded_row
from blobgraph.ops.cpu.quantized.results import Block, Result, deliver
from blobgraph.ops.cpu.quantized.staging import Image, Windows, find_corners, stage
from blobgraph.ops.cpu.quantized.zero_points import ZeroPoints, zero_at
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.sizes import largest

_PIXELS = 4  # that share each load of the weights
_BLOCK_WORDS = 2048  # of the result


def applies(conv: Convolution) -> bool:
    return conv.groups > 1 and conv.inputs == conv.outputs == 1


@kernel
def _pack(task: Task, w: Raw, zeros: ZeroPoints, channels: int, taps: int, packed: I32) -> None:
    """For each vector of channels: the sums of the weights less their zero points, then those."""
    start, end = share(task, channels, CACHE_LINE)
    for c in range(start, end):
        lane, zero = packed + (c // WIDTH * WIDTH * (taps + 1) + c % WIDTH), zero_at(zeros, c)
        lane[0] = 0
        for tap in range(taps):
            lane[(tap + 1) * WIDTH] = (w[c * taps + tap] ^ zeros.flip) - zero
            lane[0] += lane[(tap + 1) * WIDTH]


def pack(b: Builder, conv: Convolution, w: Buffer, zeros: Any) -> Buffer:
    channels, taps = conv.groups, conv.window.cells
    packed = b.scratch(ceil_div(channels, WIDTH) * WIDTH * (taps + 1), INT32)
    tasks = task_count(channels * taps, channels // CACHE_LINE)
    b.launch(_pack, tasks, w, zeros, channels, taps, packed)
    return packed


@inline
def _sum_pixels(
    x: Windows, corners: I64, zero: int, w: I32, channels: int, block: I32, row: int
) -> None:
    """The upper half of a pixel's lane is zero, so `dot_pairs` gives just the one product."""
    first, second, third, fourth = corners[0], corners[1], corners[2], corners[3]
    for c in range(0, channels, WIDTH):
        s0 = s1 = s2 = s3 = load_words(w) * -zero
        for tap in range(x.runs):
            source, weights = x.data + (x.offsets[tap] + c), load_words(w + (tap + 1) * WIDTH)
            s0 = dot_pairs(s0, load_bytes(source + first), weights)
            s1 = dot_pairs(s1, load_bytes(source + second), weights)
            s2 = dot_pairs(s2, load_bytes(source + third), weights)
            s3 = dot_pairs(s3, load_bytes(source + fourth), weights)
        store_words(block + c, s0)
        store_words(block + (row + c), s1)
        store_words(block + (2 * row + c), s2)
        store_words(block + (3 * row + c), s3)
        w += (x.runs + 1) * WIDTH


@kernel
def _convolve(
    task: Task,
    x: Windows,
    zeros: ZeroPoints,
    w: I32,
    pixels: int,
    channels: int,
    y: I32,
    at_once: int,
    scratch: ThreadScratch,
    generated: BlockEpilogue,
) -> None:
    block, row = as_integers(scratch_of(scratch, task)), padded_row(channels)
    corners, zero = as_longs(block + at_once * row), zero_at(zeros, 0)
    start, end = share(task, pixels, _PIXELS)
    for top in stepping(start, end, at_once):
        count = min(at_once, end - top)
        find_corners(x, top, count, corners)
        for i in range(count, ceil_div(count, _PIXELS) * _PIXELS):
            corners[i] = corners[0]
        for i in range(0, count, _PIXELS):
            _sum_pixels(x, corners + i, zero, w, channels, block + i * row, row)
        deliver(Block(block, row, count, channels), top, 0, Result(y, channels), generated)


def convolve(b: Builder, conv: Convolution, x: Image, zeros: Any, w: Buffer, y: Buffer) -> None:
    window, channels = conv.window, conv.groups
    windows = stage(b, x, zeros, window).windows(b, window, window.kernel)
    pixels, row = conv.batch * math.prod(window.positions), padded_row(channels)
    at_once = largest(1, _BLOCK_WORDS // row // _PIXELS) * _PIXELS
    tasks = task_count(pixels * row // WIDTH * (window.cells + 8), ceil_div(pixels, _PIXELS))
    scratch = thread_scratch(b, at_once * (row + 2))
    b.launch(_convolve, tasks, windows, zeros, w, pixels, channels, y, at_once, scratch, None)
