"""Average recall, the measure of proposals: how many objects they cover, and how closely."""

from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import intersection_over_union
from blobgraph.detection.data.proposal_files import tidy
from blobgraph.detection.data.roidb import objects_of
from blobgraph.experiments.coco import Dataset
from blobgraph.ops import Array

_THRESHOLDS = np.arange(50, 100, 5) / 100
_AREAS = {"": (0, np.inf), "s": (0, 32**2), "m": (32**2, 96**2), "l": (96**2, np.inf)}
_MEASURES = ("", 100), *((size, 1000) for size in _AREAS)


def average_recall(proposals: Sequence[Array], dataset: Dataset) -> dict[str, float]:
    """Given each image's boxes, best first. "ARs@1000" is for small objects, and the best 1000.

    The recall is averaged over overlaps from 0.5 to 0.95. It is -1 where no object counts.
    Proposals that Fast R-CNN would drop take up none of the places.
    """
    covers: dict[tuple[str, int], list[float]] = {measure: [] for measure in _MEASURES}
    for boxes, image in zip(proposals, dataset.images, strict=True):
        labels, objects = objects_of(image)
        sizes = np.array([np.nan if label.is_crowd else label.area for label in labels])
        boxes = tidy(boxes, image.width, image.height)
        ious = intersection_over_union(objects[:, None].astype(np.float64), boxes)
        for size, limit in _MEASURES:
            low, high = _AREAS[size]
            covers[size, limit] += _covers(ious[(low <= sizes) & (sizes <= high), :limit])
    return {
        f"AR{size}@{limit}": float((np.c_[found] >= _THRESHOLDS).mean()) if found else -1.0
        for (size, limit), found in covers.items()
    }


def _covers(ious: Array) -> list[float]:
    """Each object's overlap with a proposal of its own. The closest pairs are made first."""
    covers, left = [0.0] * len(ious), ious.copy()
    for _ in range(min(left.shape)):
        row, column = np.unravel_index(left.argmax(), left.shape)
        covers[row] = float(left[row, column])
        left[row], left[:, column] = -1, -1
    return covers
