"""Pooling regions of interest (RoIs) of a feature map to a fixed size.

A RoI is a row (image, x1, y1, x2, y2), or only its corners if it lies in the first image.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import INT32, Array, Result, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite, image_numbers, rounded_away
from blobgraph.ops.nn.windows import Ordered

MAX_COORDINATE = 1 << 22
MAX_SAMPLING_RATIO = 1 << 10


class _Pooling(Ordered):
    """Works with the channels last, where a region's rows are contiguous."""

    spatial_scale: float = 1.0
    pooled_h: int = 1
    pooled_w: int = 1

    def pooled_spec(self, x: Shaped, rois: Shaped) -> Spec:
        expect_rank("The feature map", x, 4, 4)
        require(
            rois.ndim == 2 and rois.shape[1] in (4, 5),
            f"The RoIs must be rows of (image, x1, y1, x2, y2), not of shape {list(rois.shape)}.",
        )
        require(
            min(self.pooled_h, self.pooled_w) > 0 and self.spatial_scale > 0,
            "pooled_h, pooled_w and spatial_scale must be positive.",
        )
        _, channels, _ = self.split_shape(x)
        bins = (self.pooled_h, self.pooled_w)
        return Spec(self.join_shape(rois.shape[0], channels, bins), x.dtype)

    def regions(self, rois: Array, images: int) -> tuple[Array, Array]:
        """Each RoI's image, and its corners on the feature map."""
        check_finite("RoI", rois)
        corners = rois[:, -4:].astype(np.promote_types(rois.dtype, np.float32)) * self.spatial_scale
        if (is_far := (np.abs(corners) > MAX_COORDINATE).any(axis=1)).any():
            at = is_far.argmax()
            raise Error(f"RoI {at}, {rois[at].tolist()}, is over {MAX_COORDINATE} cells away.")
        return image_numbers(rois, 4, images), corners


class _Window(NamedTuple):
    """The part of a map that a RoI samples, and each bin's weights for its rows and columns."""

    roi: int
    place: tuple[int, slice, slice]
    row_weights: Array
    column_weights: Array


class Aligning(_Pooling, abstract=True):
    sampling_ratio: int = -1
    aligned: bool = False

    def windows(self, x: Array, rois: Array) -> Iterator[_Window]:
        """Bilinear sampling is separable, so pooling is a matrix product along each axis."""
        require(
            self.sampling_ratio <= MAX_SAMPLING_RATIO,
            f"sampling_ratio={self.sampling_ratio} is past the limit of {MAX_SAMPLING_RATIO}.",
        )
        batch, height, width, _ = self.channels_last(x).shape
        images, corners = self.regions(rois, batch)
        corners = corners - 0.5 * self.aligned
        extents = corners[:, 2:] - corners[:, :2]
        if not self.aligned:
            extents = np.maximum(extents, 1)
        elif (extents < 0).any():
            at = extents.min(axis=1).argmin()
            raise Error(f"RoI {at}, {rois[at].tolist()}, ends before it starts.")
        for roi in range(len(rois) if x.size else 0):
            rows, down = self.weights(corners[roi, 1], extents[roi, 1], self.pooled_h, height)
            columns, across = self.weights(corners[roi, 0], extents[roi, 0], self.pooled_w, width)
            if down.size and across.size:
                place = images[roi], rows, columns
                yield _Window(roi, place, down.astype(x.dtype), across.astype(x.dtype))

    def weights(self, start: Result, extent: Result, bins: int, size: int) -> tuple[slice, Array]:
        """Along one axis: the cells that are sampled, and a [bins, cells] matrix of weights."""
        step = extent / start.dtype.type(bins)
        samples = self.sampling_ratio if self.sampling_ratio > 0 else max(int(np.ceil(step)), 1)
        owner, within = np.divmod(np.arange(bins * samples), samples)
        points = start + owner.astype(step.dtype) * step
        points += (within.astype(step.dtype) + 0.5) * step / samples
        is_inside = (points >= -1) & (points <= size)
        if not is_inside.any():
            return slice(0), np.zeros((bins, 0))
        owner, points = owner[is_inside], np.minimum(np.maximum(points[is_inside], 0), size - 1)
        low = points.astype(np.intp)
        high, fraction = np.minimum(low + 1, size - 1), points - low
        first, end = low.min(), high.max() + 1
        offsets, total = owner * (end - first) - first, bins * (end - first)
        weights = np.bincount(offsets + low, 1 - fraction, total)
        weights += np.bincount(offsets + high, fraction, total)
        return slice(first, end), weights.reshape(bins, -1) / samples

    def pool(self, x: Array, rois: Array) -> Result:
        maps = np.ascontiguousarray(self.channels_last(x))
        pooled = np.zeros((len(rois), self.pooled_h, self.pooled_w, maps.shape[3]), x.dtype)
        for roi, place, down, across in self.windows(x, rois):
            window = maps[place]
            strips = down @ window.reshape(len(window), -1)
            pooled[roi] = across @ strips.reshape(self.pooled_h, *window.shape[1:])
        return self.in_order(pooled)

    def spread(self, x: Array, rois: Array, dy: Array) -> Result:
        pooled = np.ascontiguousarray(self.channels_last(dy))
        maps = np.zeros(self.channels_last(x).shape, x.dtype)
        for roi, place, down, across in self.windows(x, rois):
            strips = (across.T @ pooled[roi]).reshape(self.pooled_h, -1)
            maps[place] += (down.T @ strips).reshape(maps[place].shape)
        return self.in_order(maps)


class RoIAlign(Aligning):
    """Each RoI, times `spatial_scale`, as `pooled_h` by `pooled_w` means of bilinear samples.

    A bin has `sampling_ratio` samples each way, or by default one for each cell that it spans.
    Samples more than a cell outside the map are zero. With `aligned`, cell centres lie at
    half-integers, and a RoI may be smaller than a cell.
    """

    gradient = via("RoIAlignGradient", "x.shape rois dy -> dx")

    def infer(self, x: Spec, rois: Spec) -> Spec:
        return self.pooled_spec(x, rois)

    def run(self, x: Floats, rois: Reals) -> Result:
        return self.pool(x, rois)


class RoIAlignGradient(Aligning):
    def infer(self, x: Spec, rois: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.pooled_spec(x, rois).shape)
        return x

    def run(self, x: Floats, rois: Reals, dy: Floats) -> Result:
        return self.spread(x, rois, dy)


def _bin_cells(first: int, last: int, bins: int, size: int) -> tuple[Array, Array]:
    """Along one axis: the bins that hold cells, and those cells, padded by repeating the last."""
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / bins)
    starts = np.maximum(np.floor(edges[:-1]).astype(np.intp) + first, 0)
    ends = np.minimum(np.ceil(edges[1:]).astype(np.intp) + first, size)
    filled = np.flatnonzero(starts < ends)
    cells = starts[filled, None] + np.arange((ends - starts).max())
    return filled, np.minimum(cells, ends[filled, None] - 1)


class RoIPool(_Pooling):
    """Each RoI, times `spatial_scale` and rounded, as `pooled_h` by `pooled_w` maxima.

    `argmax`, which the gradient needs, holds row * width + column. An empty bin gives 0 and -1.
    """

    outputs = "y argmax?"
    is_test: bool = False

    def infer(self, x: Spec, rois: Spec) -> Specs:
        pooled = self.pooled_spec(x, rois)
        return pooled, Spec(pooled.shape, INT32)

    def run(self, x: Floats, rois: Reals) -> Arrays:
        maps = np.ascontiguousarray(self.channels_last(x))
        batch, height, width, channels = maps.shape
        maps = maps.reshape(batch, height * width, channels)
        images, corners = self.regions(rois, batch)
        rounded = rounded_away(corners).astype(int)
        pooled = np.zeros((len(rois), self.pooled_h, self.pooled_w, channels), x.dtype)
        argmax = np.full(pooled.shape, -1, INT32)
        for roi, (x1, y1, x2, y2) in enumerate(rounded.tolist()):
            down, rows = _bin_cells(y1, y2, self.pooled_h, height)
            across, columns = _bin_cells(x1, x2, self.pooled_w, width)
            if not (rows.size and columns.size):
                continue
            cells = rows[:, None, :, None] * width + columns[:, None, :]
            cells = cells.reshape(len(down), len(across), -1)
            values, bins = maps[images[roi]][cells], (roi, down[:, None], across)
            pooled[bins] = values.max(axis=2)
            if len(self.output_names) > 1:
                argmax[bins] = np.take_along_axis(cells, values.argmax(axis=2), axis=2)
        return self.in_order(pooled), self.in_order(argmax)

    def gradient(self, g: Backward) -> None:
        require(len(self.output_names) > 1, "Its gradient needs the second output, argmax.")
        g.emit(f"{self.definition.type}Gradient", "x.shape rois argmax dy -> dx")


class RoIPoolGradient(_Pooling):
    def infer(self, x: Spec, rois: Spec, argmax: Spec, dy: Spec) -> Spec:
        for role, spec in (("argmax", argmax), ("dy", dy)):
            expect_shape(role, spec, self.pooled_spec(x, rois).shape)
        return x

    def run(self, x: Floats, rois: Reals, argmax: Indices, dy: Floats) -> Result:
        batch, height, width, channels = shape = self.channels_last(x).shape
        check_indices("The argmax", argmax, height * width, -1)
        cells, images = self.channels_last(argmax), self.regions(rois, batch)[0]
        first_cells = images[:, None, None, None] * (height * width)
        targets = (first_cells + cells) * channels + np.arange(channels)
        maps = np.zeros(x.size, x.dtype)
        np.add.at(maps, targets[cells >= 0], self.channels_last(dy)[cells >= 0])
        return self.in_order(maps.reshape(shape))


class RoIPoolF(RoIPool):
    """Detectron's name for RoIPool."""


class RoIPoolFGradient(RoIPoolGradient):
    pass
