"""The points of an anchor-free head, and their training targets.

They have the shapes of anchors, with one in each cell.
"""

import numpy as np

from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.model.anchors import BACKGROUND, IGNORED, TARGET, Targets, some_of
from blobgraph.tracking.settings import Settings

_LEAST_SIDE = 1e-6  # distances may underflow, and the shape of a box is a quotient


def point_grid(stride: int, side: int) -> Array:
    """[2, 1, side, side]: x and y, counted from the middle of the crop."""
    offsets = (np.arange(side, dtype=float) - side // 2) * stride
    return np.stack(np.meshgrid(offsets, offsets))[:, None]


def decode_distances(distances: Array, points: Array) -> Array:
    """The centres and sizes of the boxes whose left, top, right and bottom are so far away."""
    before, after = distances[:2], distances[2:]
    return np.concatenate([points + (after - before) / 2, np.maximum(before + after, _LEAST_SIDE)])


class PointTargets:
    """Labels the points of a search picture by two ellipses, as SiamBAN does.

    Those within half of the box's own ellipse are the target, and those outside it background.
    """

    def __init__(self, settings: Settings) -> None:
        self._train = train = settings.train
        self._points = point_grid(settings.point.stride, train.output_size) + train.search_size // 2

    def positive(self, box: Box, random: np.random.Generator) -> Targets:
        """For a pair that shows one object twice."""
        train, radii = self._train, self._radii(box)
        labels = np.full(radii.shape, IGNORED)
        labels.flat[some_of(radii < 0.5, train.pos_num, random)] = TARGET
        labels.flat[some_of(radii > 1, train.total_num - train.pos_num, random)] = BACKGROUND
        first, last = box.corners()[::2, :, None, None, None]
        distances = np.concatenate([self._points - first, last - self._points])
        is_target = (labels == TARGET).astype(np.float32)
        return Targets(labels, distances.astype(np.float32) * is_target, is_target)

    def negative(self, box: Box, random: np.random.Generator) -> Targets:
        """For a search picture that has another object at `box`, which is the thing to reject."""
        radii = self._radii(box)
        labels = np.full(radii.shape, IGNORED)
        labels.flat[some_of(radii < 0.5, self._train.neg_num, random)] = BACKGROUND
        return Targets(labels, np.zeros((4, *radii.shape), "f"), np.zeros(radii.shape, "f"))

    def _radii(self, box: Box) -> Array:
        """How far out each point lies, where the ellipse that fills the box is at 1."""
        center, size = np.reshape([box.center, box[2:]], (2, 2, 1, 1, 1))
        return np.asarray(np.hypot(*((self._points - center) / (size / 2))))
