"""RoIAlign and its gradient, on channels-last maps.

Bilinear sampling is separable, so each bin is a short list of rows times a short list of columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F32, Raw, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, share, task_count
from blobgraph.backends.cpu.vectors import load, load_some, splat, store, store_some
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.cpu.sparse.rows import add_scaled, clear
from blobgraph.ops.cpu.sparse.templates import CpuTemplates
from blobgraph.ops.detection.roi_pooling import MAX_COORDINATE, MAX_SAMPLING_RATIO
from blobgraph.ops.templates.roi_align import ALIGNING, alignments, maps_of
from blobgraph.sizes import smallest

_BLOCK = 4 * WIDTH  # channels whose sums stay in registers
_CYCLES_EACH = 2  # for a pooled value


class Side(NamedTuple):
    size: int
    bins: int
    record: int
    """The floats that describe a bin: its number of taps, then each tap's cell and weight."""


class Regions(NamedTuple):
    rois: F32
    number: int
    columns: int
    is_wanted: Raw
    scale: float
    sampling_ratio: int
    aligned: int
    images: int
    channels: int
    y: Side
    x: Side


@inline
def _is_passed_over(r: Regions, roi: int) -> bool:
    return is_given(r.is_wanted) and r.is_wanted[roi] == 0


@inline
def _corner(r: Regions, roi: int, which: int) -> Any:
    return r.rois[(roi + 1) * r.columns - 4 + which] * np.float32(r.scale)


@inline
def _image_start(r: Regions, roi: int) -> int:
    image = int(r.rois[roi * r.columns]) if r.columns == 5 else 0
    return image * r.y.size * r.x.size * r.channels


@kernel
def _check(task: Task, r: Regions) -> bool:
    for roi in range(r.number):
        if _is_passed_over(r, roi):
            continue
        image = r.rois[roi * r.columns] if r.columns == 5 else 0.0
        if not (0 <= image < r.images and image == int(image)):
            return False
        for axis in range(2):
            start, end = _corner(r, roi, axis), _corner(r, roi, axis + 2)
            is_near = abs(start) <= MAX_COORDINATE and abs(end) <= MAX_COORDINATE
            if not is_near or (r.aligned and end - np.float32(0.5) < start - np.float32(0.5)):
                return False
    return True


@inline
def _add_tap(record: F32, cell: int, weight: float) -> None:
    """Add a cell's weight. Samples come in order, so a repeated cell is among the last two."""
    taps = int(record[0])
    for tap in range(max(taps - 2, 0), taps):
        if record[1 + 2 * tap] == cell:
            record[2 + 2 * tap] += weight
            return
    record[0], record[1 + 2 * taps], record[2 + 2 * taps] = taps + 1, cell, weight


@routine
def _list_taps(r: Regions, roi: int, axis: int, side: Side, records: F32) -> int:
    """List each bin's taps on one axis. It rounds like the plain `run`, to pick equal samples."""
    single, shift = np.float32, np.float32(0.5 * r.aligned)
    start = _corner(r, roi, axis) - shift
    extent = max(_corner(r, roi, axis + 2) - shift - start, single(1 - r.aligned))
    step = extent / single(side.bins)
    samples = r.sampling_ratio if r.sampling_ratio > 0 else max(int(step) + (step > int(step)), 1)
    for at in range(side.bins):
        record = records + at * side.record
        record[0] = 0
        for sample in range(samples):
            point = start + single(at) * step + single(sample + 0.5) * step / single(samples)
            if -1 <= point <= side.size:
                inside = min(max(point, 0.0), side.size - 1)
                low = int(inside)
                _add_tap(record, low, (1 + low - inside) / samples)
                _add_tap(record, min(low + 1, side.size - 1), (inside - low) / samples)
    return 0


@inline
def _taps_of(r: Regions, roi: int, scratch: F32) -> tuple[F32, F32]:
    columns = scratch + r.y.bins * r.y.record
    _list_taps(r, roi, 1, r.y, scratch)
    _list_taps(r, roi, 0, r.x, columns)
    return scratch, columns


@inline
def _tap(r: Regions, rows: F32, i: int, columns: F32, j: int) -> tuple[int, float]:
    """Where a pixel starts in its image, and its weight."""
    pixel = int(rows[1 + 2 * i]) * r.x.size + int(columns[1 + 2 * j])
    return pixel * r.channels, rows[2 + 2 * i] * columns[2 + 2 * j]


@inline
def _pool_bin(r: Regions, image: F32, rows: F32, columns: F32, y: F32) -> None:
    in_blocks = r.channels // _BLOCK * _BLOCK
    for c in range(0, in_blocks, _BLOCK):
        first = second = third = fourth = splat(0)
        for i in range(int(rows[0])):
            for j in range(int(columns[0])):
                at, weight = _tap(r, rows, i, columns, j)
                pixel = image + (at + c)
                first += load(pixel) * weight
                second += load(pixel + WIDTH) * weight
                third += load(pixel + 2 * WIDTH) * weight
                fourth += load(pixel + 3 * WIDTH) * weight
        store(y + c, first)
        store(y + (c + WIDTH), second)
        store(y + (c + 2 * WIDTH), third)
        store(y + (c + 3 * WIDTH), fourth)
    for c in range(in_blocks, r.channels, WIDTH):
        total = splat(0)
        for i in range(int(rows[0])):
            for j in range(int(columns[0])):
                at, weight = _tap(r, rows, i, columns, j)
                total += load_some(image + (at + c), r.channels - c) * weight
        store_some(y + c, total, r.channels - c)


@kernel
def _align(task: Task, r: Regions, x: F32, y: F32, scratch: ThreadScratch) -> None:
    start, end = share(task, r.number, 1)
    for roi in range(start, end):
        if _is_passed_over(r, roi):
            continue
        rows, columns = _taps_of(r, roi, scratch_of(scratch, task))
        image = x + _image_start(r, roi)
        for i in range(r.y.bins):
            for j in range(r.x.bins):
                target = y + ((roi * r.y.bins + i) * r.x.bins + j) * r.channels
                _pool_bin(r, image, rows + i * r.y.record, columns + j * r.x.record, target)


@inline
def _spread_bin(r: Regions, image: F32, rows: F32, columns: F32, dy: F32, channels: int) -> None:
    for i in range(int(rows[0])):
        for j in range(int(columns[0])):
            at, weight = _tap(r, rows, i, columns, j)
            add_scaled(image + at, dy, weight, channels)


@kernel
def _align_back(task: Task, r: Regions, dy: F32, dx: F32, scratch: ThreadScratch) -> None:
    """RoIs overlap, so each task takes all of them, for some of the channels."""
    start, end = share(task, r.channels, CACHE_LINE)
    for pixel in range(r.images * r.y.size * r.x.size):
        clear(dx + (pixel * r.channels + start), end - start)
    for roi in range(r.number):
        if _is_passed_over(r, roi):
            continue
        rows, columns = _taps_of(r, roi, scratch_of(scratch, task))
        image = dx + (_image_start(r, roi) + start)
        for i in range(r.y.bins):
            for j in range(r.x.bins):
                source = dy + (((roi * r.y.bins + i) * r.x.bins + j) * r.channels + start)
                taps = rows + i * r.y.record, columns + j * r.x.record
                _spread_bin(r, image, *taps, source, end - start)


def _is_usual(node: Node[Any]) -> bool:
    sizes = (size for x in maps_of(node) for size in x.shape)
    is_countable = all(0 < size <= MAX_COORDINATE for size in sizes)  # cells are listed as floats
    return all_float32(node) and is_countable and node.op.sampling_ratio <= MAX_SAMPLING_RATIO


@tuned("cpu", *ALIGNING, when=_is_usual, takes_empty=True)
def roi_align(b: Builder, node: Node[Any]) -> None:
    op = node.op
    most = 2 * op.sampling_ratio if op.sampling_ratio > 0 else MAX_COORDINATE
    for a in alignments(CpuTemplates(b), node):
        (images, channels, height, width), count = a.maps, a.rois.shape[0]
        sizes = (height, op.pooled_h), (width, op.pooled_w)
        sides = tuple(Side(size, bins, 1 + 2 * smallest(size, most)) for size, bins in sizes)
        sampling = a.scale, op.sampling_ratio, op.aligned
        regions = b.read(a.rois), a.rois.shape, a.is_wanted, sampling, images, channels, sides
        b.launch(_check, 1, regions)
        cycles = count * op.pooled_h * op.pooled_w * channels * _CYCLES_EACH
        if a.is_gradient:
            shares = min(channels // CACHE_LINE, thread_pool.SIZE)
            tasks = task_count(cycles + math.prod(a.maps) / 4, shares)
        else:
            tasks = task_count(cycles, count)
        scratch = thread_scratch(b, sum(side.bins * side.record for side in sides))
        kernel = _align_back if a.is_gradient else _align
        b.launch(kernel, tasks, regions, a.source, a.target, scratch)
