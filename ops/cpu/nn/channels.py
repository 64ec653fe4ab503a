"""Sums over the pixels of channels-last tensors."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, share, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    clamp,
    empty_sum,
    load,
    load_some,
    rounded,
    splat,
    store,
    store_some,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.math.packing import clear_run, padded_row

CHUNK = 128
"""Pixels are summed in chunks of this many, so that rounding is the same for any thread count."""


class Pixels(NamedTuple):
    rows: int
    channels: int

    def tasks(self, pieces: int) -> int:
        return task_count(self.rows * self.channels / 2, pieces)


@inline
def apply_epilogue(value: Vector, epilogue: Epilogue, element: int, count: int) -> Vector:
    """`value`, which already holds the shift, with the rest of the epilogue applied."""
    if is_given(epilogue.addend):
        value += load_some(epilogue.addend + element, count)
    return clamp(value, splat(epilogue.low), splat(epilogue.high))


@kernel
def _add_up_rows(task: Task, rows: F32, count: int, row: int, columns: int, sums: F32) -> None:
    start, end = share(task, columns, CACHE_LINE)
    for j in range(start, end, WIDTH):
        total = empty_sum()
        for i in range(count):
            total += load_some(rows + (i * row + j), end - j)
        store_some(sums + j, rounded(total), end - j)


def add_up_rows(b: Builder, rows: Buffer, count: int, row: int, columns: int, sums: Buffer) -> None:
    """The column sums of a matrix."""
    tasks = task_count(count * columns / 2, columns // CACHE_LINE)
    b.launch(_add_up_rows, tasks, rows, count, row, columns, sums)


@kernel
def _sum_chunks(task: Task, x: F32, pixels: Pixels, sums: F32) -> None:
    rows, channels = pixels
    start, end = share(task, rows, CHUNK)
    for first in range(start, end, CHUNK):
        target = sums + first // CHUNK * padded_row(channels)
        clear_run(target, channels)
        for pixel in range(first, min(first + CHUNK, end), 2):  # halves the waits for `target`
            for c in range(0, channels, WIDTH):
                source, n = x + (pixel * channels + c), channels - c
                pair = load_some(source, n) + load_some(source + channels, n * (pixel + 1 < end))
                store(target + c, load(target + c) + pair)


def sum_pixels(b: Builder, x: Buffer, pixels: Pixels, sums: Buffer) -> None:
    rows, row = ceil_div(pixels.rows, CHUNK), padded_row(pixels.channels)
    partial = b.scratch(rows * row)
    b.launch(_sum_chunks, pixels.tasks(rows), x, pixels, partial)
    add_up_rows(b, partial, rows, row, pixels.channels, sums)
