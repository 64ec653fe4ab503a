"""Pooling whole cells of regions of interest. The bins' edges round as in the plain `run`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from blobgraph.backends.interface import Buffer, Layout, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Shape, dense_strides
from blobgraph.ops.detection.boxes import rounded_away
from blobgraph.ops.detection.position_sensitive import PSRoIPool, PSRoIPoolGradient
from blobgraph.ops.detection.roi_pooling import MAX_COORDINATE, RoIPool, RoIPoolGradient
from blobgraph.ops.templates.interface import Axis, Bins, Maps, Rows, Templates, is_index
from blobgraph.ops.templates.registry import gives_floats, templated

_Edge: TypeAlias = Callable[[Callable[[Any], Any], Any, Any, Any, int], Any]
"""From a way to round, a RoI's two ends, an edge's number and that of the bins, to that edge."""

_MOST_CELLS = 1 << 24  # cells and bins are numbered in float32


def _images(t: Templates, rois: Value, count: int, is_usable: Callable[[Any], Any]) -> Buffer:
    """Check the RoIs, of which `is_usable` tests each corner, and give their images."""
    (regions, columns), table = rois.shape, t.b.read(rois)
    t.check(is_usable, (regions, 4), View(table + (columns - 4), (columns, 1)))
    if columns == 4:
        return t.b.table(np.zeros(regions, INT32))
    numbers = View(table, (columns,))
    t.check(partial(is_index, end=count), (regions,), numbers)
    return t.compute(lambda number: number.astype(INT32), (regions,), numbers)


def _bins(t: Templates, rois: Value, images: Buffer, maps: Maps, grid: Shape, edge: _Edge) -> Bins:
    (regions, columns), table = rois.shape, t.b.read(rois)

    def spans(column: int, bins: int, size: int) -> Buffer:
        def bound(is_end: Any, at: Any, first: Any, last: Any) -> Any:
            start = edge(np.floor, first, last, at, bins)
            end = edge(np.ceil, first, last, at + 1, bins)
            cell: Any = np.where(is_end, end, start)
            return np.where(cell > 0, np.minimum(cell, size), 0).astype(INT32)

        sides = View(t.b.table(np.array([False, True])), (1, 0, 0))
        numbers = View(t.b.table(np.arange(bins, dtype=FLOAT32)), (0, 0, 1))
        ends = (View(table + (columns - 4 + at), (0, columns, 0)) for at in (column, column + 2))
        return t.compute(bound, (2, regions, bins), sides, numbers, *ends)

    down, across = grid
    return Bins(
        regions, down, across, images, spans(1, down, maps.height), spans(0, across, maps.width)
    )


def _maps(node: Node[Any]) -> Maps:
    return Maps(*(node.inputs[0].shape[node.op.order.index(axis)] for axis in "NCHW"))


def _near_images(t: Templates, node: Node[Any]) -> Buffer:
    scale, images = node.op.spatial_scale, _maps(node).images
    return _images(t, node.inputs[1], images, lambda corner: abs(corner * scale) <= MAX_COORDINATE)


def _has_few_cells(node: Node[Any]) -> bool:
    areas = _maps(node).height * _maps(node).width, node.op.pooled_h * node.op.pooled_w
    return gives_floats(node) and max(areas) <= _MOST_CELLS


@templated(RoIPool, when=_has_few_cells)
def roi_pool(t: Templates, b: Builder, node: Node[RoIPool]) -> None:
    op, (x, rois), (y, *argmax), maps = node.op, node.inputs, node.outputs, _maps(node)

    def edge(rounded: Callable[[Any], Any], first: Any, last: Any, at: Any, bins: int) -> Any:
        first, last = (rounded_away(end * op.spatial_scale) for end in (first, last))
        return first + rounded(at * (np.maximum(last - first + 1, 1).astype(FLOAT32) / bins))

    bins = _bins(t, rois, _near_images(t, node), maps, (op.pooled_h, op.pooled_w), edge)
    layout, cells = Layout.CHANNELS_LAST if op.order == "NCHW" else Layout.PLAIN, b.scratch(y.size)
    t.bin_maxima(b.read(x, layout), maps, bins, b.write(y, layout), cells)
    if argmax and argmax[0].is_needed:
        t.compute(np.positive, y.shape, View(cells, layout.strides(y.spec)), y=b.write(argmax[0]))


@templated(RoIPoolGradient)
def roi_pool_gradient(t: Templates, b: Builder, node: Node[RoIPoolGradient]) -> None:
    """Empty bins go to one more group, which is left out."""
    op, (x, _, argmax, dy), (dx,), maps = node.op, node.inputs, node.outputs, _maps(node)
    strides = dict(zip(op.order, dense_strides(x.shape)))
    images = View(_near_images(t, node), (1, 0, 0, 0))
    cells = View(b.read(argmax), dense_strides(dy.shape))
    t.check(
        lambda cell: (cell >= -1) & (cell.astype(INT64) < maps.height * maps.width), dy.shape, cells
    )

    def position(offset: Any, image: Any, cell: Any) -> Any:
        inside = offset + image.astype(INT64) * strides["N"] + cell.astype(INT64) * strides["W"]
        return np.where(cell < 0, x.size, inside)

    offsets = b.table(strides["C"] * np.arange(maps.channels, dtype=INT64))
    channels = View(offsets, tuple(int(axis == "C") for axis in op.order))
    rows = Rows(t.compute(position, dy.shape, channels, images, cells), dy.size)
    groups = t.group(rows, x.size + 1)._replace(number=x.size)
    t.reduce(b.read(dy), Axis(1, dy.size, 1), groups, b.write(dx))


@templated(PSRoIPool, PSRoIPoolGradient)
def position_sensitive(t: Templates, b: Builder, node: Node[PSRoIPool | PSRoIPoolGradient]) -> None:
    op, (x, rois, *others), (result, *channels) = node.op, node.inputs, node.outputs

    def edge(rounded: Callable[[Any], Any], first: Any, last: Any, at: Any, bins: int) -> Any:
        ends = rounded_away(first), rounded_away(last) + 1
        start, end = (each.astype(FLOAT32) * op.spatial_scale for each in ends)
        return rounded(at * (np.maximum(end - start, 0.1) / bins) + start)

    maps = Maps(*x.shape)
    bins = _bins(t, rois, _images(t, rois, maps.images, np.isfinite), maps, op.bins[1:], edge)
    if others:
        t.spread_bin_means(b.read(others[-1]), maps, bins, b.write(result))
        return
    t.bin_means(b.read(x), maps, bins, b.write(result))
    if channels[0].is_needed:
        numbers = View(b.table(np.arange(maps.channels, dtype=INT32)), (0, 1))
        t.compute(np.positive, (bins.regions, maps.channels), numbers, y=b.write(channels[0]))
