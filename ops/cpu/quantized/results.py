"""Delivering blocks of int32 sums: to the epilogue, and to memory if something else reads them."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import inline
from blobgraph.backends.cpu.pointers import (
    I32,
    BlockEpilogue,
    as_bytes,
    as_integers,
    copy_bytes,
    finish_block,
    is_given,
    nothing,
)
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div


class Block(NamedTuple):
    """Some of the sums. Its rows have room for whole vectors."""

    data: I32
    row: int
    height: int
    width: int


class Result(NamedTuple):
    """A matrix with a row for each pixel."""

    data: I32
    """It is left out if only the epilogue reads it."""
    row: int


class Phases(NamedTuple):
    """For a transposed convolution, in which each row of the product holds several pixels."""

    places: I32
    """For each row of a sample and each phase: the pixel's number in the sample, or else -1."""
    number: int
    channels: int
    rows: int
    pixels: int
    """Of a sample: the product's rows, and the result's pixels."""


NO_PHASES = None, 0, 0, 0, 0
"""The argument for `Phases` in any other product."""


@inline
def placed(block: Block, top: int, left: int, y: Result) -> tuple[Block, Result]:
    """Move a block into the result, if that spares a copy. Also gives where to deliver it."""
    if not is_given(y.data) or block.width % WIDTH:
        return block, y
    within = Block(y.data + (top * y.row + left), y.row, block.height, block.width)
    return within, Result(as_integers(nothing()), 0)


@inline
def deliver(block: Block, top: int, left: int, y: Result, generated: BlockEpilogue) -> None:
    if is_given(y.data):
        for i in range(block.height):
            source, target = block.data + i * block.row, y.data + ((top + i) * y.row + left)
            copy_bytes(as_bytes(source), as_bytes(target), 4 * block.width)
    bounds = top, top + block.height, left, left + block.width
    finish_block(generated, block.data, block.row, *bounds)


@inline
def deliver_phases(
    block: Block, top: int, left: int, base: int, p: Phases, y: Result, generated: BlockEpilogue
) -> None:
    """The block starts at [top, left] of a group's product, whose channels start at `base`."""
    right = left + block.width
    for i in range(block.height):
        sample, within = divmod(top + i, p.rows)
        for phase in range(left // p.channels, ceil_div(right, p.channels)):
            place, start = p.places[within * p.number + phase], phase * p.channels
            if place >= 0:
                first, last = max(left, start), min(right, start + p.channels)
                pixel = Block(block.data + (i * block.row + first - left), 0, 1, last - first)
                deliver(pixel, sample * p.pixels + place, base + first - start, y, generated)
