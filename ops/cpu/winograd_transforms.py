"""The transforms of Winograd's F(4x4, 3x3), between pixels or filters and 36 planes.

The interpolation points are 0, ±A, ±B and infinity. These two values give about a quarter of the
rounding error of the usual 1 and 2. Each 2-D transform is two passes of a 1-D one.
"""

from typing import NamedTuple

from blobgraph.ops.cpu.channels import finished
from blobgraph.ops.cpu.microkernel import PANEL, Finish
from blobgraph.ops.cpu.packing import packed_size
from blobgraph.runtime.cpu.compiler import Task, inline, kernel
from blobgraph.runtime.cpu.pointers import F32, is_given
from blobgraph.runtime.cpu.target import WIDTH
from blobgraph.runtime.cpu.tasks import Private, ceil_div, own, share
from blobgraph.runtime.cpu.vectors import Vector, load, load_some, splat, store, store_some

PLANES = 36
A, B = 0.625, 1.5
_AT_ZERO = 1 / (A * A * B * B)  # Lagrange's denominators
_AT_A = 1 / (2 * A * A * (A * A - B * B))
_AT_B = 1 / (2 * B * B * (B * B - A * A))

Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]


class Tiling(NamedTuple):
    """How an output is cut into tiles. With dilation d, d² sets of tiles interleave."""

    down: int
    across: int
    dilation: int


class Image(NamedTuple):
    data: F32
    height: int
    width: int
    channels: int
    pad_top: int
    pad_left: int


class Planes(NamedTuple):
    """36 matrices, with a row for each tile from `first` onwards and a column for each channel."""

    data: F32
    plane: int
    row: int
    first: int
    tiles: int


@inline
def _corner(image: Image, tiling: Tiling, tile: int) -> tuple[int, int, int]:
    """A tile's first row and column in the image, and the offset of that pixel."""
    line, across = divmod(tile, tiling.across)
    sample, down = divmod(line, tiling.down)
    d = tiling.dilation
    top = down // d * 4 * d + down % d - image.pad_top
    left = across // d * 4 * d + across % d - image.pad_left
    return top, left, ((sample * image.height + top) * image.width + left) * image.channels


@inline
def _available(image: Image, row: int, column: int) -> int:
    """The number of channels that a pixel has: none, outside the image."""
    return image.channels if 0 <= row < image.height and 0 <= column < image.width else 0


@inline
def _load_six(source: F32, step: int) -> Six:
    first = load(source), load(source + step), load(source + 2 * step)
    return (*first, load(source + 3 * step), load(source + 4 * step), load(source + 5 * step))


@inline
def _store_six(target: F32, step: int, values: Six) -> None:
    store(target, values[0])
    store(target + step, values[1])
    store(target + 2 * step, values[2])
    store(target + 3 * step, values[3])
    store(target + 4 * step, values[4])
    store(target + 5 * step, values[5])


@inline
def _from_inputs(d: Six) -> Six:
    even_a, odd_a = d[4] - (B * B) * d[2], d[3] - (B * B) * d[1]
    even_b, odd_b = d[4] - (A * A) * d[2], d[3] - (A * A) * d[1]
    first = (A * A * B * B) * d[0] + (d[4] - (A * A + B * B) * d[2])
    last = (A * A * B * B) * d[1] + (d[5] - (A * A + B * B) * d[3])
    return (
        first,
        even_a + A * odd_a,
        even_a - A * odd_a,
        even_b + B * odd_b,
        even_b - B * odd_b,
        last,
    )


@inline
def _to_outputs(m: Six) -> tuple[Vector, Vector, Vector, Vector]:
    even_a, odd_a, even_b, odd_b = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    third, last = (A * A) * even_a + (B * B) * even_b, A**3 * odd_a + (B**3 * odd_b + m[5])
    return m[0] + even_a + even_b, A * odd_a + B * odd_b, third, last


@inline
def _from_outputs(d0: Vector, d1: Vector, d2: Vector, d3: Vector) -> Six:
    """The transpose of `_to_outputs`."""
    even_a, odd_a = d0 + (A * A) * d2, A * d1 + A**3 * d3
    even_b, odd_b = d0 + (B * B) * d2, B * d1 + B**3 * d3
    return d0, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, d3


@inline
def _from_taps(g0: Vector, g1: Vector, g2: Vector) -> Six:
    even_a, odd_a = _AT_A * (g0 + (A * A) * g2), (_AT_A * A) * g1
    even_b, odd_b = _AT_B * (g0 + (B * B) * g2), (_AT_B * B) * g1
    return _AT_ZERO * g0, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, g2


@inline
def _to_taps(u: Six) -> tuple[Vector, Vector, Vector]:
    """The transpose of `_from_taps`."""
    even_a, even_b = _AT_A * (u[1] + u[2]), _AT_B * (u[3] + u[4])
    middle = (_AT_A * A) * (u[1] - u[2]) + (_AT_B * B) * (u[3] - u[4])
    return _AT_ZERO * u[0] + even_a + even_b, middle, (A * A) * even_a + (B * B) * even_b + u[5]


@kernel
def transform_inputs(task: Task, x: Image, tiling: Tiling, v: Planes, scratch: Private) -> None:
    half, d = own(scratch, task), tiling.dilation
    down = d * x.width * x.channels
    start, end = share(task, v.tiles, 1)
    for tile in range(start, end):
        top, left, offset = _corner(x, tiling, v.first + tile)
        for j in range(6):
            column = left + j * d
            n0, n1 = _available(x, top, column), _available(x, top + d, column)
            n2, n3 = _available(x, top + 2 * d, column), _available(x, top + 3 * d, column)
            n4, n5 = _available(x, top + 4 * d, column), _available(x, top + 5 * d, column)
            for c in range(0, x.channels, WIDTH):
                p = x.data + (offset + j * d * x.channels + c)
                pixels = (
                    load_some(p, n0 - c),
                    load_some(p + down, n1 - c),
                    load_some(p + 2 * down, n2 - c),
                    load_some(p + 3 * down, n3 - c),
                    load_some(p + 4 * down, n4 - c),
                    load_some(p + 5 * down, n5 - c),
                )
                _store_six(half + (j * v.row + c), 6 * v.row, _from_inputs(pixels))
        for i in range(6):
            for c in range(0, x.channels, WIDTH):
                line = _from_inputs(_load_six(half + (6 * i * v.row + c), v.row))
                _store_six(v.data + (6 * i * v.plane + tile * v.row + c), v.plane, line)


@inline
def _put(y: Image, at: int, value: Vector, count: int, finish: Finish) -> None:
    store_some(y.data + at, finished(value, finish, at, count), count)


@kernel
def transform_outputs(
    task: Task, m: Planes, tiling: Tiling, y: Image, finish: Finish, scratch: Private
) -> None:
    half, d = own(scratch, task), tiling.dilation
    across = d * y.channels
    start, end = share(task, m.tiles, 1)
    for tile in range(start, end):
        top, left, offset = _corner(y, tiling, m.first + tile)
        for j in range(6):
            for c in range(0, y.channels, WIDTH):
                rows = _to_outputs(
                    _load_six(m.data + (j * m.plane + tile * m.row + c), 6 * m.plane)
                )
                target = half + (j * m.row + c)
                store(target, rows[0])
                store(target + 6 * m.row, rows[1])
                store(target + 12 * m.row, rows[2])
                store(target + 18 * m.row, rows[3])
        for i in range(min(4, ceil_div(y.height - top, d))):
            row = top + i * d
            n1, n2 = _available(y, row, left + d), _available(y, row, left + 2 * d)
            n3 = _available(y, row, left + 3 * d)
            for c in range(0, y.channels, WIDTH):
                n, at = y.channels - c, offset + i * y.width * across + c
                pixels = _to_outputs(_load_six(half + (6 * i * m.row + c), m.row))
                shift = load_some(finish.shift + c, n) if is_given(finish.shift) else splat(0)
                _put(y, at, pixels[0] + shift, n, finish)
                _put(y, at + across, pixels[1] + shift, n1 - c, finish)
                _put(y, at + 2 * across, pixels[2] + shift, n2 - c, finish)
                _put(y, at + 3 * across, pixels[3] + shift, n3 - c, finish)


@kernel
def transform_gradients(task: Task, dy: Image, tiling: Tiling, m: Planes, scratch: Private) -> None:
    half, d = own(scratch, task), tiling.dilation
    down = d * dy.width * dy.channels
    start, end = share(task, m.tiles, 1)
    for tile in range(start, end):
        top, left, offset = _corner(dy, tiling, m.first + tile)
        for j in range(4):
            column = left + j * d
            n0, n1 = _available(dy, top, column), _available(dy, top + d, column)
            n2, n3 = _available(dy, top + 2 * d, column), _available(dy, top + 3 * d, column)
            for c in range(0, dy.channels, WIDTH):
                p = dy.data + (offset + j * d * dy.channels + c)
                d0, d1 = load_some(p, n0 - c), load_some(p + down, n1 - c)
                d2, d3 = load_some(p + 2 * down, n2 - c), load_some(p + 3 * down, n3 - c)
                _store_six(half + (j * m.row + c), 4 * m.row, _from_outputs(d0, d1, d2, d3))
        for i in range(6):
            for c in range(0, dy.channels, WIDTH):
                p = half + (4 * i * m.row + c)
                d0, d1, d2, d3 = load(p), load(p + m.row), load(p + 2 * m.row), load(p + 3 * m.row)
                target = m.data + (6 * i * m.plane + tile * m.row + c)
                _store_six(target, m.plane, _from_outputs(d0, d1, d2, d3))


@inline
def plane_of_filters(depth: int, columns: int) -> int:
    """The extra panel row keeps the planes from competing for the same places in the cache."""
    return packed_size(depth, columns) + PANEL


@kernel
def transform_filters(
    task: Task, w: F32, tap: int, step: int, depth: int, columns: int, u: F32, scratch: Private
) -> None:
    """From panels whose nine taps lie `tap` apart, and rows `step` apart, to 36 sets of panels."""
    half, plane = own(scratch, task), plane_of_filters(depth, columns)
    start, end = share(task, ceil_div(columns, PANEL), 1)
    for panel in range(start, end):
        for k in range(depth):
            source = w + (panel * 9 * depth * PANEL + k * step)
            for j in range(3):
                for c in range(0, PANEL, WIDTH):
                    p = source + (j * tap + c)
                    line = _from_taps(load(p), load(p + 3 * tap), load(p + 6 * tap))
                    _store_six(half + (j * PANEL + c), 3 * PANEL, line)
            for i in range(6):
                for c in range(0, PANEL, WIDTH):
                    p = half + (3 * i * PANEL + c)
                    line = _from_taps(load(p), load(p + PANEL), load(p + 2 * PANEL))
                    _store_six(u + (6 * i * plane + (panel * depth + k) * PANEL + c), plane, line)


@kernel
def restore_filters(task: Task, du: Planes, channels: int, dw: F32, scratch: Private) -> None:
    """From planes with a row for each filter, to channels-last filters."""
    half = own(scratch, task)
    start, end = share(task, du.tiles, 1)
    for f in range(start, end):
        for j in range(6):
            for c in range(0, channels, WIDTH):
                taps = _to_taps(_load_six(du.data + (j * du.plane + f * du.row + c), 6 * du.plane))
                store(half + (j * du.row + c), taps[0])
                store(half + ((6 + j) * du.row + c), taps[1])
                store(half + ((12 + j) * du.row + c), taps[2])
        for i in range(3):
            for c in range(0, channels, WIDTH):
                taps = _to_taps(_load_six(half + (6 * i * du.row + c), du.row))
                target, n = dw + ((9 * f + 3 * i) * channels + c), channels - c
                store_some(target, taps[0], n)
                store_some(target + channels, taps[1], n)
                store_some(target + 2 * channels, taps[2], n)
