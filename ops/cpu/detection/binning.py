"""The templates for maxima and means over boxes of cells."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import equal, is_nan, load_some, splat, store_some, where
from blobgraph.ops.cpu.sparse.rows import clear
from blobgraph.ops.templates.interface import Maps


class Bins(NamedTuple):
    regions: int
    down: int
    across: int
    images: I32
    rows: I32
    columns: I32


@inline
def _box(bins: Bins, region: int, number: int) -> tuple[int, int, int, int]:
    """A bin's top, bottom, left and right. The number wraps around."""
    rows = bins.rows + (region * bins.down + number // bins.across % bins.down)
    columns = bins.columns + (region * bins.across + number % bins.across)
    return rows[0], rows[bins.regions * bins.down], columns[0], columns[bins.regions * bins.across]


@kernel
def maxima(task: Task, x: F32, maps: Maps, bins: Bins, y: F32, cells: F32) -> None:
    each, channels = bins.down * bins.across, maps.channels
    start, end = share(task, bins.regions * each, 1)
    for at in range(start, end):
        top, bottom, left, right = _box(bins, at // each, at)
        image = x + bins.images[at // each] * maps.height * maps.width * channels
        for c in range(0, channels, WIDTH):
            best, found = splat(0), splat(-1)
            for row in range(top, bottom):
                for cell in range(row * maps.width + left, row * maps.width + right):
                    value = load_some(image + (cell * channels + c), channels - c)
                    wins = (found < 0) | (value > best) | (is_nan(value) & equal(best, best))
                    best, found = where(wins, value, best), where(wins, splat(cell), found)
            store_some(y + (at * channels + c), best, channels - c)
            store_some(cells + (at * channels + c), found, channels - c)


@kernel
def means(task: Task, x: F32, maps: Maps, bins: Bins, y: F32) -> None:
    start, end = share(task, maps.channels, 1)
    for c in range(start, end):
        for region in range(bins.regions):
            top, bottom, left, right = _box(bins, region, c)
            plane = x + (bins.images[region] * maps.channels + c) * maps.height * maps.width
            total, count = 0.0, 0
            for row in range(top, bottom):
                for column in range(left, right):
                    total, count = total + plane[row * maps.width + column], count + 1
            y[region * maps.channels + c] = total / max(count, 1)


@kernel
def spread_means(task: Task, dy: F32, maps: Maps, bins: Bins, dx: F32) -> None:
    """Regions overlap, so each task takes all of them, for some of the channels."""
    (start, end), area = share(task, maps.channels, 1), maps.height * maps.width
    for c in range(start, end):
        for image in range(maps.images):
            clear(dx + (image * maps.channels + c) * area, area)
        for region in range(bins.regions):
            top, bottom, left, right = _box(bins, region, c)
            plane = dx + (bins.images[region] * maps.channels + c) * area
            part = dy[region * maps.channels + c] / max((bottom - top) * (right - left), 1)
            for row in range(top, bottom):
                for column in range(left, right):
                    plane[row * maps.width + column] += part
