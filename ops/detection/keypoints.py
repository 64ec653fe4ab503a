"""Reading keypoints off heat maps."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite

_FLAT = 1e-4  # a determinant of the curvature below which no peak can be placed
_FURTHEST_SHIFT = 1.5  # in cells


def _with_neighbours(cells: Array, size: int) -> Result:
    """Each cell between the one before and the one after, mirrored at the map's edges."""
    return np.pad(np.arange(size), 1, mode="reflect")[cells[:, None] + np.arange(3)]


def _refine(patches: Array) -> tuple[Array, Array]:
    """The (x, y) offsets and the heights of the peaks of quadratics fitted to 3 x 3 patches."""
    f = patches.transpose(1, 2, 0).astype(np.float64)
    dx, dy = (f[1, 2] - f[1, 0]) / 2, (f[2, 1] - f[0, 1]) / 2
    dxx, dyy = f[1, 0] - 2 * f[1, 1] + f[1, 2], f[0, 1] - 2 * f[1, 1] + f[2, 1]
    dxy = (f[0, 0] + f[2, 2] - f[0, 2] - f[2, 0]) / 4
    determinant = dxx * dyy - dxy * dxy
    shifts = np.stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy]) / determinant
    shifts[:, np.abs(determinant) < _FLAT] = 0
    shifts /= np.maximum(np.abs(shifts).max(axis=0) / _FURTHEST_SHIFT, 1)
    x, y = shifts
    return shifts, f[1, 1] + dx * x + dy * y + (dxx * x * x + dyy * y * y) / 2 + dxy * x * y


class HeatmapMaxKeypoint(Operator):
    """The peaks of heat maps [R, K, H, W] that cover boxes [R, 4], placed finer than a cell.

    The result is [R, 4, K]: x, y, the peak's height and, with `should_output_softmax`, the
    probability of its cell, or else zero.
    """

    outputs = "keypoints"
    should_output_softmax: bool = False
    gradient = no_gradient

    def infer(self, heatmaps: Spec, boxes: Spec) -> Spec:
        expect_rank("The heat maps", heatmaps, 4, 4)
        expect_rank("The boxes", boxes, 2, 2)
        count, kinds, height, width = heatmaps.shape
        require(height and width, "The heat maps have no cells.")
        expect_shape("The boxes", boxes, (count, max(boxes.shape[1], 4)))
        return heatmaps.with_shape(count, 4, kinds)

    def run(self, heatmaps: Floats, boxes: Floats) -> Result:
        check_finite("Box", boxes)
        count, kinds, height, width = heatmaps.shape
        maps = heatmaps.reshape(count * kinds, height * width)
        rows, columns = np.divmod(maps.argmax(axis=1), width)
        around = _with_neighbours(rows, height)[:, :, None] * width
        around = around + _with_neighbours(columns, width)[:, None, :]
        shifts, peaks = _refine(maps[np.arange(len(maps))[:, None, None], around])
        corners = np.repeat(boxes[:, :4], kinds, axis=0).T
        cell_sizes = np.maximum(corners[2:] - corners[:2], 1) / [[width], [height]]
        places = corners[:2] + (np.stack([columns, rows]) + 0.5 + shifts) * cell_sizes
        chances = np.zeros(len(maps))
        if self.should_output_softmax:
            chances = 1 / np.exp(maps - maps.max(axis=1, keepdims=True)).sum(axis=1)
        return np.stack([*places, peaks, chances]).reshape(4, count, kinds).swapaxes(0, 1)
