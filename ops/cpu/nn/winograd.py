"""Winograd's algorithm: 3x3 convolution in a quarter of the multiplications, 5x5 in a third.

Tiles of the input become 36 planes (16 for a small image), each plane is multiplied by its own
matrix of transformed filters, and the products become tiles of the output. It rounds a little more
than the direct sum does; BLOBGRAPH_WINOGRAD=0 turns it off.

Each slice of a volume is transformed once, and the taps along z are summed in the planes.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from blobgraph import settings
from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, nothing
from blobgraph.backends.cpu.target import CACHE_FLOATS, TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, ceil_div, portion, share, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import (
    NO_EPILOGUE,
    PANEL,
    Left,
    Right,
    adding,
    cycles_to_multiply,
    multiply,
)
from blobgraph.ops.cpu.math.packing import Matrix, clear_run, pack, padded_row, panels_at
from blobgraph.ops.cpu.nn import winograd_outliers as outliers
from blobgraph.ops.cpu.nn import winograd_transforms as transforms
from blobgraph.ops.cpu.nn.channels import add_up_rows
from blobgraph.ops.cpu.nn.direct import direct_cycles
from blobgraph.ops.cpu.nn.geometry import Axis, axes_of, geometry_of, positions_inside
from blobgraph.ops.cpu.nn.winograd_transforms import PLANES, Planes, Tiling, plane_of_filters
from blobgraph.ops.cpu.scratch import thread_scratch
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.sizes import bound, choose, largest, possibly, sizing, smallest

_PLANE_FLOATS = 1 << 20  # of all planes in flight, which should stay in the last cache
_SMALL_FILTERS = CACHE_FLOATS // 4  # beside these, the planes can stay in the core's own cache
_LEAST_TILES = 128  # fewer would read the filters too often
_MOST_PARTIAL_SUMS = 4  # of the filters' gradient
_ENOUGH_SAMPLES = 8  # to divide among threads
_TRANSFORM_CYCLES = 220  # for one vector of channels of one tile
_SCREENING_CYCLES = 1  # for one channel of one tile
_SHARE_MENDED = 0.01  # a guess, which only decides on the number of tasks
_STREAM_CYCLES = 0.6  # for one float of the filters that comes from memory
_REMAKE_CYCLES = 0.8  # for one float of the transformed filters, when they change in every run


_Panels: TypeAlias = tuple[Buffer, int, int, int]
"""The argument for `Panels`."""


def _tiling(conv: Convolution, points: int = 6) -> Tiling:
    z, y, x = axes_of(conv.window)
    d, period = x.dilation, (points + 1 - x.kernel) * x.dilation
    down, across = (n // period * d + smallest(n % period, d) for n in (y.positions, x.positions))
    return Tiling(down, across, d, x.kernel, points, z)


def _tile_count(conv: Convolution, tiling: Tiling) -> int:
    return conv.batch * tiling.down * tiling.across


def _product_cycles(conv: Convolution, tiling: Tiling, tiles: int, overhead: int = 0) -> float:
    """`overhead` is what starting and finishing a sum costs, in terms."""
    ranges = (positions_inside(tiling.z, tap) for tap in range(tiling.z.kernel))
    rows = ((last - first) * tiles for first, last in ranges)
    depth = conv.inputs + overhead
    return tiling.points**2 * sum(cycles_to_multiply(n + n % 2, conv.outputs, depth) for n in rows)


def _cycles(conv: Convolution, points: int, is_read_only: bool) -> float:
    tiling = _tiling(conv, points)
    tiles, z = _tile_count(conv, tiling), tiling.z
    transformed = points**2 * z.kernel * conv.inputs * conv.outputs
    vectors = z.size * ceil_div(conv.inputs, WIDTH) + z.positions * ceil_div(conv.outputs, WIDTH)
    products = largest(
        _product_cycles(conv, tiling, tiles, overhead=8), transformed * _STREAM_CYCLES
    )
    remaking = 0 if is_read_only else transformed * _REMAKE_CYCLES
    return products + remaking + tiles * vectors * _TRANSFORM_CYCLES * points**2 / PLANES


def chosen_points(conv: Convolution, is_read_only: bool, least_points: int = 4) -> int:
    """The side of the input's tiles, or zero if a cost model prefers the direct algorithm."""
    _, y, x = axes_of(conv.window)
    applies = y.kernel == x.kernel in (3, 5) and set(conv.window.strides) == {1}
    if not (applies and conv.groups == 1 and y.dilation == x.dilation and settings.winograd()):
        return 0
    streaming = conv.window.cells * conv.inputs * conv.outputs * _STREAM_CYCLES
    best, least = 0, largest(direct_cycles(conv), streaming)
    for points in (6, 4) if x.kernel == 3 and least_points <= 4 else (6,):
        cycles = _cycles(conv, points, is_read_only)
        best, least = choose(cycles < least, points, best), smallest(cycles, least)
    return int(best)


def suits_weight_gradient(conv: Convolution) -> bool:
    return chosen_points(conv, is_read_only=False, least_points=6) > 0


def _rounds(conv: Convolution, tiling: Tiling) -> Iterator[tuple[int, int]]:
    """The first tile and the number of tiles of each round. A round's planes fit in the cache.

    If the number of rounds is variable, the last ones may be empty.
    """
    tiles = _tile_count(conv, tiling)
    planes = tiling.points**2
    are_filters_small = planes * tiling.z.kernel * conv.inputs * conv.outputs <= _SMALL_FILTERS
    floats = min(CACHE_FLOATS, _PLANE_FLOATS) if are_filters_small else _PLANE_FLOATS
    least = _LEAST_TILES // 2 if are_filters_small else _LEAST_TILES
    rows = max(least, floats // (planes * (conv.inputs + conv.outputs)))
    most = ceil_div(rows, tiling.z.positions)
    rounds = ceil_div(tiles, most)
    for number in range(bound(rounds)):
        start, end = sizing(portion)(number, rounds, tiles, min(TILE_ROWS, most))
        yield start, end - start


def _longest(rounds: list[tuple[int, int]]) -> int:
    return largest(*(count for _, count in rounds))


def _planes(b: Builder, rows: int, channels: int, count: int = PLANES) -> tuple[Buffer, int, int]:
    row = padded_row(channels)
    plane = (ceil_div(rows * row, CACHE_LINE) | 1) * CACHE_LINE
    return b.scratch(count * plane), plane, row


def _transform_tasks(tiles: int, channels: int) -> int:
    return task_count(tiles * channels / WIDTH * _TRANSFORM_CYCLES, tiles)


def _half_done(b: Builder, channels: int) -> tuple[Buffer, int]:
    """Scratch for the results of a transform's first pass."""
    return thread_scratch(b, transforms.SCRATCH_ROWS * (padded_row(channels) + CACHE_LINE))


def _images(
    conv: Convolution, x: Buffer, y: Buffer, pitch: int = 0
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    _, rows, columns = axes = axes_of(conv.window)
    source = x, *(axis.size for axis in axes), conv.inputs, conv.inputs, rows.pad, columns.pad
    return source, (y, *(a.positions for a in axes), conv.outputs, pitch or conv.outputs, 0, 0)


class Pieces(NamedTuple):
    """How the planes' products are cut up. The rows come first in the order of the pieces."""

    rows: int
    planes: int
    parts: int


def _pieces(conv: Convolution, tiling: Tiling, tiles: int, most_rows: int) -> tuple[int, Pieces]:
    """The number of tasks, and their pieces.

    Where tiles outweigh the filters, a thread keeps those that it transformed, so that few planes
    pass between the cores' caches.
    """
    rows, planes = tiling.z.positions * tiles, tiling.points**2
    filters = tiling.z.kernel * conv.inputs * conv.outputs
    weight = smallest(rows * (conv.inputs + conv.outputs) // (2 * filters), rows // (4 * TILE_ROWS))
    row_parts = smallest(most_rows, 1 << largest(weight, 1).bit_length() - 1)
    pieces = Pieces(row_parts, planes, ceil_div(thread_pool.SIZE, planes * row_parts // 2))
    return task_count(_product_cycles(conv, tiling, tiles), math.prod(pieces)), pieces


@inline
def _piece(pieces: Pieces, number: int, rows: int) -> tuple[int, int, int, int]:
    """Its range of the rows, its plane and its part."""
    row_part, rest = divmod(number, pieces.planes * pieces.parts)
    return *portion(row_part, pieces.rows, rows, TILE_ROWS), *divmod(rest, pieces.parts)


@inline
def _paired_rows(z: Axis, tap: int, tiles: int, top: int, bottom: int) -> tuple[int, int, int]:
    """The rows that a tap along z joins: the input's first, the output's, and how many.

    The output's lie between `top` and `bottom`.
    """
    first, last = positions_inside(z, tap)
    start = min(max(first * tiles, top), bottom)
    count = max(min(last * tiles, bottom) - start, 0)
    return start + (tap * z.dilation - z.pad) * tiles, start, count


@inline
def _clear_rows(target: F32, row: int, start: int, end: int, count: int) -> None:
    for i in range(start, end):
        clear_run(target + i * row, count)


@kernel
def _multiply_planes(
    task: Task, v: Planes, u: F32, m: Planes, z: Axis, depth: int, columns: int, pieces: Pieces
) -> None:
    start, end = share(task, pieces.rows * pieces.planes * pieces.parts, 1)
    for piece in range(start, end):
        top, bottom, p, part = _piece(pieces, piece, z.positions * v.tiles)
        left, right = portion(part, pieces.parts, columns, PANEL)
        sums, count = m.data + (p * m.plane + left), ceil_div(right - left, WIDTH) * WIDTH
        for turn in range(z.kernel):
            tap = (z.kernel // 2 + turn) % z.kernel  # the middle one leaves least to be cleared
            source, first, rows = _paired_rows(z, tap, v.tiles, top, bottom)
            if turn == 0:
                _clear_rows(sums, m.row, top, first, count)
                _clear_rows(sums, m.row, first + rows, bottom, count)
            tiles = Left(v.data + (p * v.plane + source * v.row), v.row, 1)
            plane = u + (tap * pieces.planes + p) * plane_of_filters(depth, columns)
            filters, target = panels_at(plane, depth, left), sums + first * m.row
            so_far = adding(target if turn else nothing())
            multiply(rows, count, depth, tiles, filters, target, m.row, so_far)


class Filters(NamedTuple):
    planes: Buffer
    """A set for each tap along z."""
    panels: _Panels
    """The untransformed filters, for recomputing outliers' tiles."""


def _turned(panels: _Panels, cells: int) -> _Panels:
    data, cell, step, panel = panels
    return data + (cells - 1) * cell, -cell, step, panel


def _mend_pixels(
    b: Builder,
    conv: Convolution,
    images: tuple[tuple[Any, ...], tuple[Any, ...]],
    panels: _Panels,
    epilogue: Any,
    tiling: Tiling,
    spoilage: tuple[Buffer, int, int],
) -> None:
    floats = outliers.scratch_for_pixels(conv.window.cells, conv.inputs, conv.outputs)
    scratch, pieces = thread_scratch(b, floats), spoilage[1] * tiling.z.positions
    tasks = task_count(pieces * tiling.z.kernel * conv.inputs * _SCREENING_CYCLES, pieces)
    source, target = images
    b.launch(
        outliers.mend_pixels, tasks, source, panels, target, epilogue, tiling, spoilage, scratch
    )


def _transformed(
    b: Builder, conv: Convolution, panels: _Panels, depth: int, columns: int, points: int
) -> Filters:
    *_, taps, _, z = _tiling(conv)
    size, (data, cell, *strides) = points**2 * plane_of_filters(depth, columns), panels
    u, tasks = b.scratch(z.kernel * size), task_count(size, ceil_div(columns, PANEL))
    half = _half_done(b, PANEL)
    for tap in range(z.kernel):
        source, target = (data + tap * taps * taps * cell, cell, *strides), u + tap * size
        sizes = taps, points, depth, columns
        b.launch(transforms.transform_filters, tasks, source, sizes, target, half)
    return Filters(u, panels)


def transposed_filters(
    b: Builder, conv: Convolution, w: Buffer, is_turned: bool = False, points: int = 6
) -> Filters:
    """The transformed filters that lead from outputs to inputs."""
    cells = conv.window.cells
    matrix = Matrix(cells * conv.outputs, conv.inputs, is_transposed=False)
    panels = pack(b, w, matrix), PANEL, cells * PANEL, matrix.depth * PANEL
    panels = _turned(panels, cells) if is_turned else panels
    return _transformed(b, conv, panels, conv.outputs, conv.inputs, points)


class Forward:
    name = "winograd"

    def __init__(self, conv: Convolution, points: int = 6) -> None:
        self.conv, self.points = conv, points

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Filters:
        conv = self.conv
        matrix = Matrix(conv.window.cells * conv.inputs, conv.outputs, is_transposed=True)
        panels = pack(b, w, matrix, scale=scale), conv.inputs * PANEL, PANEL, matrix.depth * PANEL
        return _transformed(b, conv, panels, conv.inputs, conv.outputs, self.points)

    def apply(
        self, b: Builder, x: Buffer, w: Filters, y: Buffer, epilogue: Any, pitch: int = 0
    ) -> None:
        conv, tiling = self.conv, _tiling(self.conv, self.points)
        rounds, (source, target) = list(_rounds(conv, tiling)), _images(conv, x, y, pitch)
        most, z, sizes = _longest(rounds), tiling.z, (conv.inputs, conv.outputs)
        v = _planes(b, z.size * most, conv.inputs, self.points**2)
        m = _planes(b, z.positions * most, conv.outputs, self.points**2)
        half, count = _half_done(b, max(sizes)), _tile_count(conv, tiling)
        energies = b.scratch(count * z.size)
        for tiles in rounds:
            tasks = _transform_tasks(z.size * tiles[1], conv.inputs)
            b.launch(transforms.transform_inputs, tasks, source, tiling, v, tiles, energies, half)
            tasks, pieces = _pieces(conv, tiling, tiles[1], thread_pool.SIZE)
            b.launch(_multiply_planes, tasks, v, tiles, w.planes, m, tiles, z, sizes, pieces)
            tasks = _transform_tasks(z.positions * tiles[1], conv.outputs)
            b.launch(transforms.transform_outputs, tasks, m, tiles, tiling, target, epilogue, half)
        spoilage = energies, count, transforms.tile_side(tiling)
        _mend_pixels(b, conv, (source, target), w.panels, epilogue, tiling, spoilage)


def reversed_convolution(conv: Convolution) -> Convolution:
    """For stride one: the convolution that gives dx from dy, with the filters flipped."""
    window = conv.window
    pads = tuple((k - 1) * d - p for k, d, p in zip(window.kernel, window.dilations, window.pads))
    turned = window._replace(image=window.positions, positions=window.image, pads=pads)
    return Convolution(conv.batch, conv.groups, conv.outputs, conv.inputs, turned)


class Backward(Forward):
    def __init__(self, conv: Convolution, points: int = 6) -> None:
        super().__init__(reversed_convolution(conv), points)

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Filters:
        return transposed_filters(b, reversed_convolution(self.conv), w, True, self.points)


def gradients_share_work(conv: Convolution) -> bool:
    """Whether dx is best found along with dw, which is possible for images.

    With little padding, `Backward` has many more tiles than the forward pass, mostly of zeros.
    """
    is_batch_of_images = len(conv.window.image) == 2 and conv.batch >= _ENOUGH_SAMPLES
    if not (is_batch_of_images and suits_weight_gradient(conv)):
        return False
    forward, backward = (_tile_count(c, _tiling(c)) for c in (conv, reversed_convolution(conv)))
    return backward > 1.5 * forward


@kernel
def _correlate_planes(
    task: Task, m: Planes, v: Planes, du: Planes, z: Axis, channels: int, pieces: Pieces
) -> None:
    """du has a row for each tap along z of each filter, and planes for each part of the rows."""
    count, filter_row = ceil_div(channels, WIDTH) * WIDTH, z.kernel * du.row
    start, end = share(task, pieces.rows * PLANES * pieces.parts, 1)
    for piece in range(start, end):
        first_row, last_row, p, part = _piece(pieces, piece, z.positions * v.tiles)
        top, bottom = portion(part, pieces.parts, du.tiles // z.kernel, TILE_ROWS)
        for tap in range(z.kernel):
            source, first, rows = _paired_rows(z, tap, v.tiles, first_row, last_row)
            gradients = Left(m.data + (p * m.plane + first * m.row + top), 1, m.row)
            inputs = Right(v.data + (p * v.plane + source * v.row), v.row, PANEL)
            target = du.data + (piece // pieces.parts * du.plane + top * filter_row + tap * du.row)
            if rows == 0 and v.first == 0:  # the tap meets only padding
                _clear_rows(target, filter_row, 0, bottom - top, count)
            so_far = adding(target if v.first else nothing())
            multiply(bottom - top, count, rows, gradients, inputs, target, filter_row, so_far)


def weight_gradient(
    b: Builder,
    conv: Convolution,
    x: Buffer,
    dy: Buffer,
    dw: Buffer,
    back: tuple[Filters, Buffer] | None = None,
) -> None:
    """`back` holds the `transposed_filters` and dx, if that is to be found too."""
    tiling, (source, gradient) = _tiling(conv), _images(conv, x, dy)
    rounds = list(_rounds(conv, tiling))
    most, z = _longest(rounds), tiling.z
    v, m = _planes(b, z.size * most, conv.inputs), _planes(b, z.positions * most, conv.outputs)
    # The parts of the rows follow from the shapes alone, so that any threads give the same bits.
    products, pieces = _pieces(conv, tiling, most, _MOST_PARTIAL_SUMS)
    filters = conv.outputs * z.kernel
    du, plane, row = _planes(b, filters, conv.inputs, pieces.rows * PLANES)
    sums = du, plane, row, 0, filters
    half, count = _half_done(b, max(conv.inputs, conv.outputs)), _tile_count(conv, tiling)
    of_x, of_dy = b.scratch(count * z.size), b.scratch(count * z.positions)
    for tiles in rounds:
        tasks = _transform_tasks(z.size * tiles[1], conv.inputs)
        b.launch(transforms.transform_inputs, tasks, source, tiling, v, tiles, of_x, half)
        tasks = _transform_tasks(z.positions * tiles[1], conv.outputs)
        b.launch(transforms.transform_gradients, tasks, gradient, tiling, m, tiles, of_dy, half)
        b.launch(_correlate_planes, products, m, tiles, v, tiles, sums, z, conv.inputs, pieces)
        if back:
            ((u, _), dx), sizes = back, (conv.outputs, conv.inputs)
            b.launch(_multiply_planes, products, m, tiles, u, v, tiles, z, sizes, pieces)
            tasks, target = _transform_tasks(tiles[1], conv.inputs), _images(conv, dx, dy)[0]
            b.launch(transforms.restore_inputs, tasks, v, tiles, tiling, target, half)
    if possibly(pieces.rows > 1):
        add_up_rows(b, du, pieces.rows, PLANES * plane, PLANES * plane, du)
    tasks = _transform_tasks(filters, conv.inputs)
    b.launch(transforms.restore_filters, tasks, sums, tiling.taps, conv.inputs, dw, half)
    g, cells = geometry_of(conv.batch, conv.inputs, conv.window), conv.window.cells
    tasks = task_count(direct_cycles(conv) * _SHARE_MENDED, cells)
    scratch = thread_scratch(b, outliers.scratch_for_filters(conv.inputs, conv.outputs))
    b.launch(outliers.mend_filters, tasks, x, g, dy, conv.outputs, of_x, of_dy, count, dw, scratch)
    if back:
        (_, panels), dx = back
        reverse = reversed_convolution(conv)
        images = _images(reverse, dy, dx)[0], _images(conv, dx, dy)[0]
        _mend_pixels(
            b, reverse, images, _turned(panels, cells), NO_EPILOGUE, tiling, (of_dy, count, 6)
        )
