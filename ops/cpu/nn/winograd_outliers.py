"""Keeping an outlier, an infinity or a NaN out of the results whose windows do not hold it.

Winograd's transforms mix all pixels of a tile, so each result has a rounding error in proportion
to the whole tile. The transforms record each tile's energy, which is its sum of squares. Results
whose own terms are tiny beside that are computed again, directly.

In a volume, the slices that a result's window meets count together, as its channels do.
"""

import math
from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given, nothing
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import load, load_some, splat, store_some, total
from blobgraph.ops.cpu.math.microkernel import PANEL, Epilogue, Left, Right, adding, multiply
from blobgraph.ops.cpu.math.packing import clear_run, copy_run, padded_row
from blobgraph.ops.cpu.nn.channels import apply_epilogue
from blobgraph.ops.cpu.nn.geometry import (
    Axis,
    Geometry,
    origin,
    output_pixels,
    positions_inside,
    taps_inside,
)
from blobgraph.ops.cpu.nn.im2col import patch_stride, unfold
from blobgraph.ops.cpu.nn.winograd_transforms import Image, Panels, Tiling, corner_of, offset_in
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of
from blobgraph.ops.cpu.sparse.rows import clear

# How many times a result's own energy a tile may have. Errors then stay near 1e-4 of the result.
_PIXEL_TOLERANCE = 100.0**2
_FILTER_TOLERANCE = 200.0**2
_TILE_TOLERANCE = 300.0

_SIDE = 10  # of the pixels that a tile's results can see
_MOST_RESULTS = 36
_PIXELS_AT_ONCE = 192


class Spoilage(NamedTuple):
    """The energy of each of `tiles` tiles in each slice. A tile affects `side` x `side` results."""

    energies: F32
    tiles: int
    side: int


class Stack(NamedTuple):
    """The slices that a window meets. Its taps along z from `first` to `last` are in the volume."""

    start: int
    """The number of the slice at tap zero."""
    step: int
    first: int
    last: int


@inline
def _stack(z: Axis, sample: int, level: int) -> Stack:
    first, last = taps_inside(z, level)
    return Stack(sample * z.size + origin(z, level), z.dilation, first, last)


@inline
def _is_drowned(energy: float, allowed: float) -> bool:
    """Whether the energy exceeds what is allowed. Also true for a NaN, or two infinities."""
    return not energy - allowed <= 0


@inline
def _energy(values: F32, count: int) -> float:
    squares = splat(0)
    for i in range(0, count, WIDTH):
        part = load_some(values + i, count - i)
        squares += part * part
    return total(squares)


@inline
def _pixel(x: Image, number: int, row: int, column: int) -> F32:
    """Null in the padding."""
    is_inside = 0 <= row < x.height and 0 <= column < x.width
    return x.data + offset_in(x, number, row, column) if is_inside else nothing()


@inline
def _pixel_energy(x: Image, stack: Stack, row: int, column: int) -> float:
    energy = 0.0
    for tap in range(stack.first, stack.last):
        pixel = _pixel(x, stack.start + tap * stack.step, row, column)
        energy += _energy(pixel, x.channels if is_given(pixel) else 0)
    return energy


@inline
def _tile_energy(energies: F32, z: Axis, tile: int, level: int) -> float:
    energy, stack = 0.0, _stack(z, tile, level)
    for tap in range(stack.first, stack.last):
        energy += energies[stack.start + tap * stack.step]
    return energy


@inline
def _is_clearly_sound(
    x: Image, tiling: Tiling, side: int, corner: tuple[Stack, int, int], energy: float
) -> bool:
    """A quick test that clears most tiles: every window in a tile holds one of four pixels."""
    stack, top, left = corner
    near, far = (min(tiling.taps, side) - 1) * tiling.dilation, max(side - 1, 2) * tiling.dilation
    for which in range(4):
        row, column = top + (far if which & 1 else near), left + (far if which & 2 else near)
        if _is_drowned(energy, _PIXEL_TOLERANCE * _pixel_energy(x, stack, row, column)):
            return False
    return True


@inline
def _window_energy(energies: F32, taps: int) -> float:
    energy = 0.0
    for i in range(taps):
        for j in range(taps):
            energy += energies[i * _SIDE + j]
    return energy


@inline
def _is_uneven(energies: F32, side: int, taps: int, energy: float) -> bool:
    """Whether the tile drowns one of its windows, or most of its pixels. Zeros do not count.

    Then all its results are redone, since a filter may have zeros just where the outlier lies.
    """
    for i in range(side):
        for j in range(side):
            own = _window_energy(energies + (i * _SIDE + j), taps)
            if own != 0 and _is_drowned(energy, _PIXEL_TOLERANCE * own):
                return True
    votes = 0
    for i in range(side + taps - 1):
        for j in range(side + taps - 1):
            own = energies[i * _SIDE + j]
            if own != 0:
                votes += 1 if _is_drowned(energy, _PIXEL_TOLERANCE * taps * taps * own) else -1
    return votes > 0


@inline
def _gather_patch(x: Image, tiling: Tiling, stack: Stack, top: int, left: int, patch: F32) -> None:
    """Gather the taps of the slices that lie in the volume."""
    taps, d = tiling.taps, tiling.dilation
    for tap_z in range(stack.first, stack.last):
        number = stack.start + tap_z * stack.step
        for tap in range(taps * taps):
            pixel = _pixel(x, number, top + tap // taps * d, left + tap % taps * d)
            target = patch + (tap_z * taps * taps + tap) * x.channels
            if is_given(pixel):
                copy_run(pixel, target, x.channels)
            else:
                clear_run(target, x.channels)


@inline
def _write(y: Image, at: int, sums: F32, epilogue: Epilogue) -> None:
    """One pixel. Null `sums` are zeros."""
    for c in range(0, y.channels, WIDTH):
        n, value = y.channels - c, load(sums + c) if is_given(sums) else splat(0)
        if is_given(epilogue.shift):
            value += load_some(epilogue.shift + c, n)
        store_some(y.data + (at + c), apply_epilogue(value, epilogue, at + c, n), n)


def scratch_for_pixels(cells: int, inputs: int, outputs: int) -> int:
    rows = _MOST_RESULTS * (patch_stride(cells * inputs) + padded_row(outputs))
    return _SIDE * _SIDE + _MOST_RESULTS + rows + WIDTH


@kernel
def mend_pixels(
    task: Task,
    x: Image,
    w: Panels,
    y: Image,
    epilogue: Epilogue,
    tiling: Tiling,
    spoilage: Spoilage,
    scratch: ThreadScratch,
) -> None:
    """Recompute the inaccurate pixels of y = conv(x, w). Overlapping tiles write the same bits."""
    taps, d, side = tiling.taps, tiling.dilation, spoilage.side
    patch_row = patch_stride(tiling.z.kernel * taps * taps * x.channels)
    sum_row = padded_row(y.channels)
    energies = scratch_of(scratch, task)
    places, patches = energies + _SIDE * _SIDE, energies + (_SIDE * _SIDE + _MOST_RESULTS)
    sums = patches + _MOST_RESULTS * patch_row
    start, end = share(task, spoilage.tiles * y.slices, 1)
    for piece in range(start, end):
        tile, level = divmod(piece, y.slices)
        energy = _tile_energy(spoilage.energies, tiling.z, tile, level)
        number, y_top, y_left = corner_of(y, tiling, tile, level)
        stack = _stack(tiling.z, number // y.slices, level)
        top, left = y_top - x.pad_top, y_left - x.pad_left
        if _is_clearly_sound(x, tiling, side, (stack, top, left), energy):
            continue
        for i in range(side + taps - 1):
            for j in range(side + taps - 1):
                energies[i * _SIDE + j] = _pixel_energy(x, stack, top + i * d, left + j * d)
        count, is_uneven = 0, _is_uneven(energies, side, taps, energy)
        for place in range(side * side):
            i, j = divmod(place, side)
            if not is_given(_pixel(y, number, y_top + i * d, y_left + j * d)):
                continue
            own_energy = _window_energy(energies + (i * _SIDE + j), taps)
            if own_energy == 0:  # as most of a sparse gradient's windows are
                _write(y, offset_in(y, number, y_top + i * d, y_left + j * d), nothing(), epilogue)
            elif is_uneven:
                patch = patches + count * patch_row
                _gather_patch(x, tiling, stack, top + i * d, left + j * d, patch)
                places[count], count = place, count + 1
        first_tap = stack.first * taps * taps
        for tap in range(first_tap, stack.last * taps * taps if count else 0):
            rows = Left(patches + tap * x.channels, patch_row, 1)
            filters = Right(w.data + tap * w.cell, w.step, w.panel)
            so_far = adding(sums if tap > first_tap else nothing())
            multiply(count, y.channels, x.channels, rows, filters, sums, sum_row, so_far)
        for n in range(count):
            i, j = divmod(int(places[n]), side)
            at = offset_in(y, number, y_top + i * d, y_left + j * d)
            _write(y, at, sums + n * sum_row, epilogue)


def scratch_for_filters(inputs: int, outputs: int) -> int:
    return _PIXELS_AT_ONCE * (patch_stride(inputs) + padded_row(outputs))


@inline
def _has_outliers(energies: F32, tiles: int) -> bool:
    """Whether the tiles of less than the mean energy have next to none of it, but some."""
    whole = rest = 0.0
    for tile in range(tiles):
        whole += energies[tile]
    for tile in range(tiles):
        rest += energies[tile] if energies[tile] < whole / tiles else 0.0
    return rest > 0 and whole > _TILE_TOLERANCE * rest


@inline
def _paired_energy(x_energies: F32, dy_energies: F32, tiles: int, z: Axis, tap: int) -> float:
    """The sum of the products of the energies that meet in this tap along z."""
    energy, (first, last) = 0.0, positions_inside(z, tap)
    for level in range(first, last):
        of_x, of_dy = x_energies + (origin(z, level) + tap * z.dilation), dy_energies + level
        for tile in range(tiles):
            energy += (0.0 + of_x[tile * z.size]) * of_dy[tile * z.positions]
    return energy


@kernel
def mend_filters(
    task: Task,
    x: F32,
    g: Geometry,
    dy: F32,
    outputs: int,
    x_energies: F32,
    dy_energies: F32,
    tiles: int,
    dw: F32,
    scratch: ThreadScratch,
) -> None:
    """Recompute the inaccurate taps of dw. All tiles add to each tap, so it is redone whole."""
    energy, slice_taps, pixels = 0.0, g.y.kernel * g.x.kernel, output_pixels(g)
    taps = g.z.kernel * slice_taps
    patches, patch_row, filter_row = (
        scratch_of(scratch, task),
        patch_stride(g.channels),
        taps * g.channels,
    )
    gradients, dy_row = patches + _PIXELS_AT_ONCE * patch_row, padded_row(outputs)
    has_outliers = _has_outliers(x_energies, tiles * g.z.size)
    has_outliers = has_outliers or _has_outliers(dy_energies, tiles * g.z.positions)
    start, end = share(task, taps, 1)
    for tap in range(start, end):
        if tap == start or tap % slice_taps == 0:
            energy = _paired_energy(x_energies, dy_energies, tiles, g.z, tap // slice_taps)
        left, allowed = tap * g.channels, 0.0
        for f in range(outputs):
            allowed += _FILTER_TOLERANCE * _energy(dw + (f * filter_row + left), g.channels)
            if not _is_drowned(energy, allowed):
                break
        if not (has_outliers or _is_drowned(energy, allowed)):
            continue
        for f in range(outputs):
            clear(dw + (f * filter_row + left), g.channels)
        count = 0
        for pixel in range(pixels):
            # Most of a sparse gradient is zeros, which add nothing to finite sums.
            if _energy(dy + pixel * outputs, outputs) != 0 or not energy < math.inf:
                patch = patches + count * patch_row
                unfold(x, g, g.channels, pixel, 1, left, left + g.channels, patch, patch_row)
                copy_run(dy + pixel * outputs, gradients + count * dy_row, outputs)
                count += 1
            if count == _PIXELS_AT_ONCE or (count and pixel == pixels - 1):
                rows, columns = Left(gradients, 1, dy_row), Right(patches, patch_row, PANEL)
                so_far = adding(dw + left)
                multiply(outputs, g.channels, count, rows, columns, dw + left, filter_row, so_far)
                count = 0
