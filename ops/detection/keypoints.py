"""Reading keypoints off heat maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite

_FLAT = 1e-4  # a determinant of the curvature below which no peak can be placed
_FURTHEST_SHIFT = 1.5  # in cells

NEIGHBOURS = np.indices((3, 3)).reshape(2, 9) - 1
"""The steps down, and the steps across, to each cell of a 3 x 3 patch."""


def neighbour(cell: Any, down: Any, across: Any, height: int, width: int) -> Any:
    """The cell that lies these steps from another, mirrored at the map's edges."""

    def mirrored(at: Any, last: int) -> Any:
        return np.maximum(last - abs(last - abs(at)), 0)

    row, column = cell // width + down, cell % width + across
    return mirrored(row, height - 1) * width + mirrored(column, width - 1)


def _refine(patch: Sequence[Any]) -> tuple[Any, Any, Any]:
    """The x and y offsets and the height of the peak of a quadratic fitted to a 3 x 3 patch."""
    f = dict(zip(np.ndindex(3, 3), (value.astype(np.float64) for value in patch)))
    dx, dy = (f[1, 2] - f[1, 0]) / 2, (f[2, 1] - f[0, 1]) / 2
    dxx, dyy = f[1, 0] - 2 * f[1, 1] + f[1, 2], f[0, 1] - 2 * f[1, 1] + f[2, 1]
    dxy = (f[0, 0] + f[2, 2] - f[0, 2] - f[2, 0]) / 4
    determinant, shifts = dxx * dyy - dxy * dxy, (dxy * dy - dyy * dx, dxy * dx - dxx * dy)
    x, y = (np.where(abs(determinant) < _FLAT, 0, shift / determinant) for shift in shifts)
    excess = np.maximum(np.maximum(abs(x), abs(y)) / _FURTHEST_SHIFT, 1)
    x, y = x / excess, y / excess
    return x, y, f[1, 1] + dx * x + dy * y + (dxx * x * x + dyy * y * y) / 2 + dxy * x * y


def keypoint(
    cell: Any, box: Sequence[Any], patch: Sequence[Any], height: int, width: int
) -> tuple[Any, Any, Any]:
    """The x, y and height of the peak in the patch around a cell, of a map that covers the box."""

    def place(at: Any, shift: Any, low: Any, high: Any, cells: int) -> Any:
        return low + (at + 0.5 + shift) * (np.maximum(high - low, 1).astype(np.float64) / cells)

    (left, top, right, bottom), (x, y, peak) = box, _refine(patch)
    return (
        place(cell % width, x, left, right, width),
        place(cell // width, y, top, bottom, height),
        peak,
    )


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
        cells = maps.argmax(axis=1)
        around = neighbour(cells[:, None], NEIGHBOURS[0], NEIGHBOURS[1], height, width)
        corners, patches = np.repeat(boxes[:, :4], kinds, 0), np.take_along_axis(maps, around, 1)
        found = keypoint(cells, list(corners.T), list(patches.T), height, width)
        chances = np.zeros(len(maps))
        if self.should_output_softmax:
            chances = 1 / np.exp(maps - maps.max(axis=1, keepdims=True)).sum(axis=1)
        return np.stack([*found, chances]).reshape(4, count, kinds).swapaxes(0, 1)
