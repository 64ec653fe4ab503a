"""RoIAlign for regions that are turned about their centres."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite, image_numbers
from blobgraph.ops.detection.roi_pooling import MAX_SAMPLING_RATIO
from blobgraph.ops.nn.windows import Ordered


def _neighbours(points: Array, size: int) -> list[tuple[Array, Array]]:
    """Along one axis: the cell before each point and the one after, each with its weights."""
    is_inside, points = (points >= -1) & (points <= size), points.clip(0, size - 1)
    low, fraction = points.astype(np.intp), points % 1
    return [
        (low, (1 - fraction) * is_inside),
        (np.minimum(low + 1, size - 1), fraction * is_inside),
    ]


class _Rotated(Ordered):
    spatial_scale: float = 1.0
    pooled_h: int = 1
    pooled_w: int = 1
    sampling_ratio: int = -1
    aligned: bool = False

    def pooled_spec(self, x: Spec, rois: Spec) -> Spec:
        expect_rank("The feature map", x, 4, 4)
        require(
            rois.ndim == 2 and rois.shape[1] in (5, 6),
            f"The RoIs must be rows of (image, x, y, width, height, angle), but are {rois}.",
        )
        require(
            min(self.pooled_h, self.pooled_w) > 0 and 0 < self.spatial_scale < np.inf,
            "pooled_h, pooled_w and spatial_scale must be positive.",
        )
        bins = self.pooled_h, self.pooled_w
        return x.with_shape(*self.join_shape(rois.shape[0], self.split_shape(x)[1], bins))

    def offsets(self, extent: float, bins: int) -> Result:
        """Along one side: how far the samples are from the centre, as [bins, samples]."""
        require(extent >= 0 or not self.aligned, "A RoI has a negative width or height.")
        extent = extent if self.aligned else max(extent, 1)
        samples = self.sampling_ratio if self.sampling_ratio > 0 else max(np.ceil(extent / bins), 1)
        require(
            samples <= MAX_SAMPLING_RATIO, f"A bin has over {MAX_SAMPLING_RATIO} samples a side."
        )
        count = bins * int(samples)
        return (((np.arange(count) + 0.5) / count - 0.5) * extent).reshape(bins, -1)

    def taps(self, x: Array, rois: Array) -> Iterator[tuple[int, tuple[Array, ...], Array]]:
        """A RoI's number, cells of the map as [rows, samples, columns, samples], and weights."""
        batch, _, (height, width) = self.split_shape(x)
        check_finite("RoI", rois)
        images = image_numbers(rois, 5, batch)
        for at, (*box, degrees) in enumerate(rois[:, -5:].tolist() if x.size else ()):
            middle_x, middle_y, wide, high = np.multiply(box, self.spatial_scale)
            down = self.offsets(high, self.pooled_h)[..., None, None]
            across = self.offsets(wide, self.pooled_w)
            sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
            ys = middle_y - self.aligned / 2 + down * cosine - across * sine
            xs = middle_x - self.aligned / 2 + down * sine + across * cosine
            for (rows, a), (columns, b) in product(_neighbours(ys, height), _neighbours(xs, width)):
                weights = a * b / (ys.shape[1] * ys.shape[3])
                yield at, (images[at], rows, columns), weights[..., None].astype(x.dtype)


class RoIAlignRotated(_Rotated):
    """RoIAlign, where a RoI is (image, x, y, width, height, angle), or that without the image.

    x and y are its centre, and the angle is in degrees, counter-clockwise.
    """

    gradient = via("RoIAlignRotatedGradient", "x.shape rois dy -> dx")

    def infer(self, x: Spec, rois: Spec) -> Spec:
        return self.pooled_spec(x, rois)

    def run(self, x: Floats, rois: Reals) -> Result:
        maps = np.ascontiguousarray(self.channels_last(x))
        pooled = np.zeros((len(rois), self.pooled_h, self.pooled_w, maps.shape[3]), x.dtype)
        for roi, cells, weights in self.taps(x, rois):
            pooled[roi] += (maps[cells] * weights).sum(axis=(1, 3))
        return self.in_order(pooled)


class RoIAlignRotatedGradient(_Rotated):
    def infer(self, x: Spec, rois: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.pooled_spec(x, rois).shape)
        return x

    def run(self, x: Floats, rois: Reals, dy: Floats) -> Result:
        maps = np.zeros(self.channels_last(x).shape, x.dtype)
        for roi, cells, weights in self.taps(x, rois):
            np.add.at(maps, cells, self.channels_last(dy)[roi, :, None, :, None] * weights)
        return self.in_order(maps)
