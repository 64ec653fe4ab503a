"""Between pixels or filters and Winograd's planes: two passes of a one-dimensional transform.

Each pass runs along all channels, so that only six rows of memory are in use at a time.
"""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, is_given, nothing
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, share
from blobgraph.backends.cpu.vectors import Vector, load, load_some, splat, store, store_some, total
from blobgraph.ops.cpu.math.microkernel import PANEL, Epilogue
from blobgraph.ops.cpu.math.packing import clear_run, packed_size
from blobgraph.ops.cpu.nn.channels import apply_epilogue
from blobgraph.ops.cpu.nn.geometry import Axis
from blobgraph.ops.cpu.nn.im2col import start_image
from blobgraph.ops.cpu.nn.winograd_formulas import (
    Five,
    Six,
    from_inputs,
    from_outputs,
    from_taps,
    to_inputs,
    to_outputs,
    to_taps,
)
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of

PLANES = 36
SCRATCH_ROWS = PLANES + 1  # the first pass's results, and zeros that stand in for the padding


class Tiling(NamedTuple):
    """How an output is cut into tiles. With dilation d, d² sets of tiles interleave.

    All slices of a volume are cut alike, and a tile's number stands for its place in each of them.
    """

    down: int
    across: int
    dilation: int
    taps: int
    points: int
    """The side of a tile of the input, which is six or four. The gradients always take six."""
    z: Axis


class Image(NamedTuple):
    data: F32
    slices: int
    height: int
    width: int
    channels: int
    pitch: int
    """From one pixel to the next. Only a result may have more than its channels there."""
    pad_top: int
    pad_left: int


class Planes(NamedTuple):
    """36 or 16 matrices, with a row for each tile from `first` on and a column for each channel.

    A volume has these rows for each of its slices in turn.
    """

    data: F32
    plane: int
    row: int
    first: int
    tiles: int


@inline
def tile_side(tiling: Tiling) -> int:
    return tiling.points + 1 - tiling.taps


@inline
def corner_of(image: Image, tiling: Tiling, tile: int, level: int) -> tuple[int, int, int]:
    """The number of the slice that has this tile at this level, and the first row and column."""
    line, across = divmod(tile, tiling.across)
    sample, down = divmod(line, tiling.down)
    d, side = tiling.dilation, tile_side(tiling)
    top, left = down // d * side * d + down % d, across // d * side * d + across % d
    return sample * image.slices + level, top - image.pad_top, left - image.pad_left


@inline
def offset_in(image: Image, number: int, row: int, column: int) -> int:
    return ((number * image.height + row) * image.width + column) * image.pitch


@inline
def _column(
    image: Image, number: int, top: int, column: int, d: int, outside: F32
) -> tuple[F32, F32, F32, F32, F32, F32]:
    """Six pixels, `d` rows apart. Those that the image lacks are `outside`."""
    first, step = (
        image.data + offset_in(image, number, top, column),
        d * image.width * image.pitch,
    )
    end = image.height if 0 <= column < image.width else 0
    if top >= 0 and top + 5 * d < end:
        upper = first, first + step, first + 2 * step
        return (*upper, first + 3 * step, first + 4 * step, first + 5 * step)
    return (
        first if 0 <= top < end else outside,
        first + step if 0 <= top + d < end else outside,
        first + 2 * step if 0 <= top + 2 * d < end else outside,
        first + 3 * step if 0 <= top + 3 * d < end else outside,
        first + 4 * step if 0 <= top + 4 * d < end else outside,
        first + 5 * step if 0 <= top + 5 * d < end else outside,
    )


@inline
def _load_six(source: F32, step: int) -> Six:
    first = load(source), load(source + step), load(source + 2 * step)
    return (*first, load(source + 3 * step), load(source + 4 * step), load(source + 5 * step))


@inline
def _load_points(source: F32, step: int, points: int) -> Six:
    if points == 6:
        return _load_six(source, step)
    first = load(source), load(source + step), load(source + 2 * step)
    return (*first, load(source + 3 * step), first[0], first[0])


@inline
def _store_points(target: F32, step: int, values: Six, points: int) -> None:
    store(target, values[0])
    store(target + step, values[1])
    store(target + 2 * step, values[2])
    store(target + 3 * step, values[3])
    if points == 6:
        store(target + 4 * step, values[4])
        store(target + 5 * step, values[5])


@inline
def _store_six(target: F32, step: int, values: Six) -> None:
    _store_points(target, step, values, 6)


@inline
def _squares(a: Vector, b: Vector, c: Vector) -> Vector:
    return a * a + b * b + c * c


@kernel
def transform_inputs(
    task: Task, x: Image, tiling: Tiling, v: Planes, energies: F32, scratch: ThreadScratch
) -> None:
    """Transform the input tiles to planes. `energies[tile, slice]` gets their sums of squares."""
    half, zeros, d = (
        scratch_of(scratch, task),
        scratch_of(scratch, task) + PLANES * v.row,
        tiling.dilation,
    )
    clear_run(zeros, x.channels)
    points = tiling.points
    start, end = share(task, x.slices * v.tiles, 1)
    for row in range(start, end):
        level, tile = divmod(row, v.tiles)
        (number, top, left), energy = corner_of(x, tiling, v.first + tile, level), splat(0)
        for j in range(points):
            p0, p1, p2, p3, p4, p5 = _column(x, number, top, left + j * d, d, zeros)
            p4, p5 = (p4, p5) if points == 6 else (zeros, zeros)
            for c in range(0, x.channels, WIDTH):
                n = x.channels - c
                upper = load_some(p0 + c, n), load_some(p1 + c, n), load_some(p2 + c, n)
                lower = load_some(p3 + c, n), load_some(p4 + c, n), load_some(p5 + c, n)
                _store_six(half + (j * v.row + c), 6 * v.row, from_inputs(upper + lower, points))
                energy += _squares(*upper) + _squares(*lower)
        energies[(v.first + tile) * x.slices + level] = total(energy)
        for i in range(points):
            for c in range(0, x.channels, WIDTH):
                line = from_inputs(_load_points(half + (6 * i * v.row + c), v.row, points), points)
                target = v.data + (points * i * v.plane + row * v.row + c)
                _store_points(target, v.plane, line, points)


@inline
def _add(target: F32, value: Vector, count: int) -> None:
    store_some(target, load_some(target, count) + value, count)


@kernel
def restore_inputs(
    task: Task, dv: Planes, tiling: Tiling, dx: Image, scratch: ThreadScratch
) -> None:
    """The transpose of `transform_inputs` for images. Tiles overlap, so a task takes whole ones."""
    half, sink, d = (
        scratch_of(scratch, task),
        scratch_of(scratch, task) + PLANES * dv.row,
        tiling.dilation,
    )
    per_sample, last = tiling.down * tiling.across, dv.first + dv.tiles
    start, end = share(task, ceil_div(last, per_sample) - dv.first // per_sample, 1)
    start, end = (
        (start + dv.first // per_sample) * per_sample,
        (end + dv.first // per_sample) * per_sample,
    )
    for tile in range(max(start, dv.first), min(end, last)):
        sample, top, left = corner_of(dx, tiling, tile, 0)
        if tile % per_sample == 0:
            image = dx.data + offset_in(dx, sample, 0, 0)
            start_image(image, dx.height * dx.width, dx.channels, nothing())
        for i in range(6):
            for c in range(0, dx.channels, WIDTH):
                line = _load_six(
                    dv.data + (6 * i * dv.plane + (tile - dv.first) * dv.row + c), dv.plane
                )
                _store_six(half + (6 * i * dv.row + c), dv.row, to_inputs(line))
        for j in range(6):
            p0, p1, p2, p3, p4, p5 = _column(dx, sample, top, left + j * d, d, sink)
            for c in range(0, dx.channels, WIDTH):
                n, values = (
                    dx.channels - c,
                    to_inputs(_load_six(half + (j * dv.row + c), 6 * dv.row)),
                )
                _add(p0 + c, values[0], n)
                _add(p1 + c, values[1], n)
                _add(p2 + c, values[2], n)
                _add(p3 + c, values[3], n)
                _add(p4 + c, values[4], n)
                _add(p5 + c, values[5], n)


@inline
def _put(y: Image, at: int, value: Vector, count: int, epilogue: Epilogue) -> None:
    store_some(y.data + at, apply_epilogue(value, epilogue, at, count), count)


@kernel
def transform_outputs(
    task: Task, m: Planes, tiling: Tiling, y: Image, epilogue: Epilogue, scratch: ThreadScratch
) -> None:
    half, d, taps, points = scratch_of(scratch, task), tiling.dilation, tiling.taps, tiling.points
    side, across = tile_side(tiling), d * y.pitch
    start, end = share(task, y.slices * m.tiles, 1)
    for row in range(start, end):
        level, tile = divmod(row, m.tiles)
        number, top, left = corner_of(y, tiling, m.first + tile, level)
        for j in range(points):
            for c in range(0, y.channels, WIDTH):
                source, target = m.data + (j * m.plane + row * m.row + c), half + (j * m.row + c)
                rows = to_outputs(_load_points(source, points * m.plane, points), taps, points)
                store(target, rows[0])
                store(target + 6 * m.row, rows[1])
                if side == 4:
                    store(target + 12 * m.row, rows[2])
                    store(target + 18 * m.row, rows[3])
        columns = min(side, ceil_div(y.width - left, d))
        for i in range(min(side, ceil_div(y.height - top, d))):
            for c in range(0, y.channels, WIDTH):
                n, at = y.channels - c, offset_in(y, number, top + i * d, left) + c
                line = _load_points(half + (6 * i * m.row + c), m.row, points)
                pixels = to_outputs(line, taps, points)
                shift = load_some(epilogue.shift + c, n) if is_given(epilogue.shift) else splat(0)
                _put(y, at, pixels[0] + shift, n, epilogue)
                if columns > 1:
                    _put(y, at + across, pixels[1] + shift, n, epilogue)
                if columns > 2:
                    _put(y, at + 2 * across, pixels[2] + shift, n, epilogue)
                if columns > 3:
                    _put(y, at + 3 * across, pixels[3] + shift, n, epilogue)


@kernel
def transform_gradients(
    task: Task, dy: Image, tiling: Tiling, m: Planes, energies: F32, scratch: ThreadScratch
) -> None:
    half, zeros = scratch_of(scratch, task), scratch_of(scratch, task) + PLANES * m.row
    d, taps = tiling.dilation, tiling.taps
    clear_run(zeros, dy.channels)
    start, end = share(task, dy.slices * m.tiles, 1)
    for row in range(start, end):
        level, tile = divmod(row, m.tiles)
        (number, top, left), energy = corner_of(dy, tiling, m.first + tile, level), splat(0)
        for j in range(tile_side(tiling)):
            p0, p1, p2, p3, _, _ = _column(dy, number, top, left + j * d, d, zeros)
            for c in range(0, dy.channels, WIDTH):
                n = dy.channels - c
                upper = load_some(p0 + c, n), load_some(p1 + c, n)
                lower = load_some(p2 + c, n), load_some(p3 + c, n)
                _store_six(half + (j * m.row + c), 4 * m.row, from_outputs(upper + lower, taps))
                squares = upper[0] * upper[0] + upper[1] * upper[1]
                energy += (
                    squares + lower[0] * lower[0] + lower[1] * lower[1] if taps == 3 else squares
                )
        energies[(m.first + tile) * dy.slices + level] = total(energy)
        for i in range(6):
            for c in range(0, dy.channels, WIDTH):
                p = half + (4 * i * m.row + c)
                line = load(p), load(p + m.row), load(p + 2 * m.row), load(p + 3 * m.row)
                target = m.data + (6 * i * m.plane + row * m.row + c)
                _store_six(target, m.plane, from_outputs(line, taps))


@inline
def plane_of_filters(depth: int, columns: int) -> int:
    """The extra panel row keeps the planes from competing for the same places in the cache."""
    return packed_size(depth, columns) + PANEL


@inline
def _load_taps(source: F32, step: int, taps: int) -> Five:
    g0, g1, g2 = load(source), load(source + step), load(source + 2 * step)
    if taps == 3:
        return g0, g1, g2, g0, g0
    return g0, g1, g2, load(source + 3 * step), load(source + 4 * step)


@inline
def _store_taps(target: F32, step: int, values: Five, taps: int, count: int) -> None:
    store_some(target, values[0], count)
    store_some(target + step, values[1], count)
    store_some(target + 2 * step, values[2], count)
    if taps == 5:
        store_some(target + 3 * step, values[3], count)
        store_some(target + 4 * step, values[4], count)


class Panels(NamedTuple):
    """Packed filters, whose cells lie `cell` apart, rows `step` and panels `panel` apart."""

    data: F32
    cell: int
    step: int
    panel: int


@kernel
def transform_filters(
    task: Task,
    w: Panels,
    taps: int,
    points: int,
    depth: int,
    columns: int,
    u: F32,
    scratch: ThreadScratch,
) -> None:
    half, plane = scratch_of(scratch, task), plane_of_filters(depth, columns)
    start, end = share(task, ceil_div(columns, PANEL), 1)
    for panel in range(start, end):
        for k in range(depth):
            source = w.data + (panel * w.panel + k * w.step)
            for j in range(taps):
                for c in range(0, PANEL, WIDTH):
                    column = _load_taps(source + (j * w.cell + c), taps * w.cell, taps)
                    _store_six(half + (j * PANEL + c), 5 * PANEL, from_taps(column, taps, points))
            for i in range(points):
                for c in range(0, PANEL, WIDTH):
                    line = _load_taps(half + (5 * i * PANEL + c), PANEL, taps)
                    target = u + (points * i * plane + (panel * depth + k) * PANEL + c)
                    _store_points(target, plane, from_taps(line, taps, points), points)


@kernel
def restore_filters(
    task: Task, du: Planes, taps: int, channels: int, dw: F32, scratch: ThreadScratch
) -> None:
    """From planes with a row for each slice of each filter, to channels-last filters."""
    half = scratch_of(scratch, task)
    start, end = share(task, du.tiles, 1)
    for f in range(start, end):
        for j in range(6):
            for c in range(0, channels, WIDTH):
                column = _load_six(du.data + (j * du.plane + f * du.row + c), 6 * du.plane)
                _store_taps(half + (j * du.row + c), 6 * du.row, to_taps(column, taps), taps, WIDTH)
        for i in range(taps):
            for c in range(0, channels, WIDTH):
                line = to_taps(_load_six(half + (6 * i * du.row + c), du.row), taps)
                target = dw + ((f * taps + i) * taps * channels + c)
                _store_taps(target, channels, line, taps, channels - c)
