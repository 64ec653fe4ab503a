"""R-FCN's pooling, in which each bin of a region has channels of its own."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import INT32, Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite, image_numbers, rounded_away


class _PositionSensitive(Operator):
    spatial_scale: float = 1.0
    group_size: int = 1
    output_dim: int = 1

    @property
    def bins(self) -> Shape:
        return self.output_dim, self.group_size, self.group_size

    def pooled_shape(self, x: Shaped, rois: Shaped) -> Shape:
        require(
            min(self.spatial_scale, *self.bins) > 0,
            "spatial_scale, group_size and output_dim must be positive.",
        )
        expect_rank("The feature map", x, 4, 4)
        expect_rank("The RoIs", rois, 2, 2)
        expect_shape("The RoIs", rois, (rois.shape[0], 5))
        channels = self.output_dim * self.group_size**2
        require(x.shape[1] == channels, f"The map needs {channels} channels, not {x.shape[1]}.")
        return rois.shape[0], *self.bins

    def spans(self, first: float, last: float, size: int) -> list[slice]:
        """Each bin's cells along one axis."""
        start, end = np.array([first, last + 1], np.float32) * np.float32(self.spatial_scale)
        step = max(end - start, np.float32(0.1)) / np.float32(self.group_size)
        edges = np.arange(self.group_size + 1, dtype=np.float32) * step + start
        edges = np.nan_to_num(edges).clip(0, size)
        return list(map(slice, np.floor(edges[:-1]).astype(int), np.ceil(edges[1:]).astype(int)))

    def windows(self, x: Array, rois: Array) -> Iterator[tuple[Any, Any]]:
        """For each bin that holds cells, its index in the result and theirs in the map."""
        check_finite("RoI", rois)
        images, size = image_numbers(rois, 4, len(x)), self.group_size
        for roi, (x1, y1, x2, y2) in enumerate(rounded_away(rois[:, 1:]).tolist()):
            rows, columns = self.spans(y1, y2, x.shape[2]), self.spans(x1, x2, x.shape[3])
            for i, j in np.ndindex(size, size):
                cells = images[roi], slice(i * size + j, None, size * size), rows[i], columns[j]
                if x[cells].size:
                    yield (roi, slice(None), i, j), cells


class PSRoIPool(_PositionSensitive):
    """Each RoI, rounded and times `spatial_scale`, as `output_dim` grids of g by g means.

    g is `group_size`. Bin (c, i, j) reads the channel (c·g + i)·g + j, as `channels` also says.
    """

    outputs = "y channels"

    def infer(self, x: Spec, rois: Spec) -> Specs:
        shape = self.pooled_shape(x, rois)
        return x.with_shape(*shape), Spec(shape, INT32)

    def run(self, x: Floats, rois: Reals) -> Arrays:
        pooled = np.zeros(self.pooled_shape(x, rois), x.dtype)
        for at, cells in self.windows(x, rois):
            pooled[at] = x[cells].mean(axis=(1, 2))
        return pooled, np.resize(np.arange(x.shape[1], dtype=INT32), pooled.shape)

    gradient = via("PSRoIPoolGradient", "x.shape rois channels dy -> dx")


class PSRoIPoolGradient(_PositionSensitive):
    def infer(self, x: Spec, rois: Spec, channels: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.pooled_shape(x, rois))
        return x

    def run(self, x: Floats, rois: Reals, channels: Indices, dy: Floats) -> Result:
        dx = np.zeros_like(x)
        for at, cells in self.windows(x, rois):
            dx[cells] += dy[at][:, None, None] / dx[cells][0].size
        return dx
