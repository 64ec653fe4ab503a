"""Test-time augmentation: the views of a picture, and how their masks and heatmaps are merged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.boxes import clip
from blobgraph.detection.config import Test
from blobgraph.detection.geometry import areas, mirrored
from blobgraph.detection.refinements import Augmentation
from blobgraph.experiments import opencv
from blobgraph.ops import Array

_LEAST_PROBABILITY = 1e-20


class View(NamedTuple):
    """A picture is stretched sideways, then perhaps mirrored, and then scaled for the net."""

    side: int
    max_size: int
    is_flipped: bool = False
    stretch: float = 1.0

    def width(self, picture: Array) -> int:
        return max(round(int(picture.shape[1]) * self.stretch), 1)

    def of(self, picture: Array) -> Array:
        """The picture as this view shows it, but for the scaling."""
        if self.stretch != 1:
            picture = opencv().resize(picture, (self.width(picture), len(picture)))
        return picture[:, ::-1] if self.is_flipped else picture

    def show(self, boxes: Array, picture: Array) -> Array:
        """Where the picture's boxes lie in `of(picture)`."""
        boxes = boxes * self._factors
        return mirrored(boxes, self.width(picture)) if self.is_flipped else boxes

    def undo(self, boxes: Array, picture: Array) -> Array:
        """The reverse of `show`, for boxes that are first cut to what the view shows."""
        boxes = clip(boxes, (self.width(picture), len(picture)))
        boxes = mirrored(boxes, self.width(picture)) if self.is_flipped else boxes
        return np.asarray(boxes / self._factors)

    @property
    def _factors(self) -> Array:
        return np.array([self.stretch, 1] * 2, np.float32)


def views(test: Test, aug: Augmentation) -> list[View]:
    """The plain view, and then those that the augmentation adds."""
    plain = View(test.scale, test.max_size)
    if not aug.enabled:
        return [plain]
    kinds = [(plain, aug.h_flip)]
    kinds += [(View(side, aug.max_size), aug.scale_h_flip) for side in aug.scales]
    kinds += [(plain._replace(stretch=x), aug.aspect_ratio_h_flip) for x in aug.aspect_ratios]
    return [
        view._replace(is_flipped=is_flipped)
        for view, flips in kinds
        for is_flipped in (False, True)[: 1 + flips]
    ]


def merge_masks(squares: Sequence[Array], test: Test) -> Array:
    """One square of probabilities for each box, from those of each view."""
    stack = np.array(squares)
    if len(stack) == 1 or test.mask_aug.heur == "SOFT_MAX":
        return np.asarray(stack.max(axis=0))
    if test.mask_aug.heur == "SOFT_AVG":
        return np.asarray(stack.mean(axis=0))
    yes, no = (np.log(np.maximum(p, _LEAST_PROBABILITY)) for p in (stack, 1 - stack))
    return np.asarray(1 / (1 + np.exp((no - yes).mean(axis=0))))


def merge_heatmaps(heatmaps: Sequence[Array], boxes: Array, test: Test) -> Array:
    """One set of maps for each box, from those of each of `views(test, test.kps_aug)`."""
    aug, stack = test.kps_aug, np.array(heatmaps)
    counts = np.ones(stack.shape[:2], bool)
    if aug.scale_size_dep:  # a small object is not seen well when shrunk, nor a large one enlarged
        sides = np.array([[view.side] for view in views(test, aug)])
        counts = np.where(areas(boxes) < aug.area_th, sides >= test.scale, sides <= test.scale)
    where = counts[..., None, None, None]
    if aug.heur == "HM_MAX":
        return np.asarray(stack.max(axis=0, where=where, initial=-np.inf))
    return np.asarray(stack.mean(axis=0, where=where))
