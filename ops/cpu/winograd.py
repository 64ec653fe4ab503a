"""3x3 convolution by Winograd's algorithm, which needs a quarter of the multiplications.

Tiles of the input become 36 planes, each plane is multiplied by its own matrix of transformed
filters, and the products become 4x4 tiles of the output. It rounds a little more than the direct
sum does, and a NaN spreads over its whole tile; BLOBGRAPH_WINOGRAD=0 turns it off.
"""

from collections.abc import Iterator
from typing import Any

from blobgraph import settings
from blobgraph.ops.convolution import Convolution
from blobgraph.ops.cpu import winograd_transforms as transforms
from blobgraph.ops.cpu.direct import direct_cycles
from blobgraph.ops.cpu.microkernel import PANEL, Left, Right, adding, cycles_to_multiply, multiply
from blobgraph.ops.cpu.packing import Matrix, pack, padded_row, panels_at
from blobgraph.ops.cpu.winograd_transforms import PLANES, Planes, Tiling, plane_of_filters
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cpu import team
from blobgraph.runtime.cpu.compiler import Task, kernel
from blobgraph.runtime.cpu.pointers import F32, nothing
from blobgraph.runtime.cpu.target import TILE_ROWS, WIDTH
from blobgraph.runtime.cpu.tasks import ceil_div, portion, private, share, task_count
from blobgraph.runtime.steps import Buffer

_PLANE_FLOATS = 1 << 20  # of all planes in flight, which should stay in the last cache
_LEAST_TILES = 128  # fewer would read the filters too often
_TRANSFORM_CYCLES = 130  # for one vector of channels of one tile
_STREAM_CYCLES = 0.9  # for one float of the filters that comes from memory
_REMAKE_CYCLES = 0.8  # for one float of the transformed filters, when they change in every run


def _tiling(conv: Convolution) -> Tiling:
    d = conv.window.dilations[0]
    down, across = (n // (4 * d) * d + min(n % (4 * d), d) for n in conv.window.positions)
    return Tiling(down, across, d)


def _tile_count(conv: Convolution) -> int:
    tiling = _tiling(conv)
    return conv.batch * tiling.down * tiling.across


def pays_off(conv: Convolution, is_steady: bool) -> bool:
    """Whether the algorithm applies, and a model of both says that it is the faster."""
    window = conv.window
    applies = window.kernel == (3, 3) and window.strides == (1, 1) and conv.groups == 1
    if not (applies and len(set(window.dilations)) == 1 and settings.winograd()):
        return False
    tiles, filters = _tile_count(conv), conv.inputs * conv.outputs
    products = PLANES * cycles_to_multiply(tiles + tiles % 2, conv.outputs, conv.inputs + 8)
    vectors = ceil_div(conv.inputs, WIDTH) + ceil_div(conv.outputs, WIDTH)
    cycles = max(products, PLANES * filters * _STREAM_CYCLES) + tiles * vectors * _TRANSFORM_CYCLES
    cycles += 0 if is_steady else PLANES * filters * _REMAKE_CYCLES
    return cycles < max(direct_cycles(conv), 9 * filters * _STREAM_CYCLES)


def _rounds(conv: Convolution) -> Iterator[tuple[int, int]]:
    """The first tile and the number of tiles, for each batch that goes through together."""
    tiles = _tile_count(conv)
    most = max(_LEAST_TILES, _PLANE_FLOATS // (PLANES * (conv.inputs + conv.outputs)))
    rounds = ceil_div(tiles, most)
    for number in range(rounds):
        start, end = portion(number, rounds, tiles, TILE_ROWS)
        yield start, end - start


def _planes(b: Builder, rows: int, channels: int) -> tuple[Buffer, int, int]:
    row = padded_row(channels)
    plane = (rows | 1) * row
    return b.scratch(PLANES * plane), plane, row


def _transform_tasks(tiles: int, channels: int) -> int:
    return task_count(tiles * channels / WIDTH * _TRANSFORM_CYCLES, tiles)


def _half_done(b: Builder, channels: int) -> tuple[Buffer, int]:
    return private(b, PLANES * padded_row(channels))


def _images(conv: Convolution, x: Buffer, y: Buffer) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    window = conv.window
    return (x, window.image, conv.inputs, window.pads), (y, window.positions, conv.outputs, 0, 0)


def _product_tasks(conv: Convolution, tiles: int) -> tuple[int, int]:
    """The number of tasks, and into how many parts that cuts each plane's product."""
    parts = ceil_div(team.SIZE, PLANES // 2)
    cycles = PLANES * cycles_to_multiply(tiles, conv.outputs, conv.inputs)
    return task_count(cycles, PLANES * parts) if parts > 1 or cycles < 1e6 else PLANES, parts


@kernel
def _multiply_planes(
    task: Task, v: Planes, u: F32, m: Planes, depth: int, columns: int, parts: int
) -> None:
    start, end = share(task, PLANES * parts, 1)
    for piece in range(start, end):
        p = piece // parts
        left, right = portion(piece % parts, parts, columns, PANEL)
        tiles = Left(v.data + p * v.plane, v.row, 1)
        filters = panels_at(u + p * plane_of_filters(depth, columns), depth, left)
        target, count = m.data + (p * m.plane + left), ceil_div(right - left, WIDTH) * WIDTH
        multiply(v.tiles, count, depth, tiles, filters, target, m.row, adding(nothing()))


class Forward:
    name = "winograd"

    def __init__(self, conv: Convolution) -> None:
        self.conv = conv

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        inputs, outputs = self.conv.inputs, self.conv.outputs
        panels = pack(b, w, Matrix(9 * inputs, outputs, is_transposed=True), scale=scale)
        return self._transformed(b, panels, tap=inputs * PANEL, step=PANEL)

    def _transformed(self, b: Builder, panels: Buffer, tap: int, step: int) -> Buffer:
        sizes = self.conv.inputs, self.conv.outputs
        size = PLANES * plane_of_filters(*sizes)
        u, tasks = b.scratch(size), task_count(size, ceil_div(self.conv.outputs, PANEL))
        half = _half_done(b, PANEL)
        b.launch(transforms.transform_filters, tasks, panels, tap, step, sizes, u, half)
        return u

    def apply(self, b: Builder, x: Buffer, u: Buffer, y: Buffer, finish: Any) -> None:
        conv, tiling, rounds = self.conv, _tiling(self.conv), list(_rounds(self.conv))
        most, (source, target) = max(count for _, count in rounds), _images(conv, x, y)
        v, m = _planes(b, most, conv.inputs), _planes(b, most, conv.outputs)
        half = _half_done(b, max(conv.inputs, conv.outputs))
        for tiles in rounds:
            tasks = _transform_tasks(tiles[1], conv.inputs)
            b.launch(transforms.transform_inputs, tasks, source, tiling, v, tiles, half)
            tasks, parts = _product_tasks(conv, tiles[1])
            b.launch(
                _multiply_planes, tasks, v, tiles, u, m, tiles, conv.inputs, conv.outputs, parts
            )
            tasks = _transform_tasks(tiles[1], conv.outputs)
            b.launch(transforms.transform_outputs, tasks, m, tiles, tiling, target, finish, half)


def reversed_convolution(conv: Convolution) -> Convolution:
    """For stride one: the convolution that gives dx from dy, with the filters turned round."""
    window = conv.window
    pads = tuple((k - 1) * d - p for k, d, p in zip(window.kernel, window.dilations, window.pads))
    turned = window._replace(image=window.positions, positions=window.image, pads=pads)
    return Convolution(conv.batch, conv.groups, conv.outputs, conv.inputs, turned)


class Backward(Forward):
    def __init__(self, conv: Convolution) -> None:
        super().__init__(reversed_convolution(conv))

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        panels = pack(b, w, Matrix(9 * self.conv.inputs, self.conv.outputs, is_transposed=False))
        return self._transformed(b, panels + 8 * PANEL, tap=-PANEL, step=9 * PANEL)


@kernel
def _correlate_planes(
    task: Task, m: Planes, v: Planes, du: Planes, channels: int, parts: int
) -> None:
    start, end = share(task, PLANES * parts, 1)
    for piece in range(start, end):
        p = piece // parts
        top, bottom = portion(piece % parts, parts, du.tiles, TILE_ROWS)
        gradients = Left(m.data + (p * m.plane + top), 1, m.row)
        inputs = Right(v.data + p * v.plane, v.row, PANEL)
        target = du.data + (p * du.plane + top * du.row)
        so_far, count = adding(target if v.first else nothing()), ceil_div(channels, WIDTH) * WIDTH
        multiply(bottom - top, count, v.tiles, gradients, inputs, target, du.row, so_far)


def weight_gradient(b: Builder, conv: Convolution, x: Buffer, dy: Buffer, dw: Buffer) -> None:
    tiling, rounds, (source, gradient) = _tiling(conv), list(_rounds(conv)), _images(conv, x, dy)
    most = max(count for _, count in rounds)
    v, m = _planes(b, most, conv.inputs), _planes(b, most, conv.outputs)
    du = _planes(b, conv.outputs, conv.inputs), 0, conv.outputs
    half = _half_done(b, max(conv.inputs, conv.outputs))
    for tiles in rounds:
        tasks = _transform_tasks(tiles[1], conv.inputs)
        b.launch(transforms.transform_inputs, tasks, source, tiling, v, tiles, half)
        tasks = _transform_tasks(tiles[1], conv.outputs)
        b.launch(transforms.transform_gradients, tasks, gradient, tiling, m, tiles, half)
        tasks, parts = _product_tasks(conv, tiles[1])
        b.launch(_correlate_planes, tasks, m, tiles, v, tiles, du, conv.inputs, parts)
    tasks = _transform_tasks(conv.outputs, conv.inputs)
    b.launch(transforms.restore_filters, tasks, du, conv.inputs, dw, half)
