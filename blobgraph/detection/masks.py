"""Converting masks between an image and the small square of a RoI."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any

import numpy as np

from blobgraph.errors import import_extra
from blobgraph.experiments import opencv
from blobgraph.experiments.coco import Segmentation
from blobgraph.ops import Array


def coco_masks() -> ModuleType:
    return import_extra("pycocotools.mask", "detection", "Working with masks")


class Shape(ABC):
    """The labelled outline of an object."""

    bounds: Array

    @staticmethod
    def of(segmentation: Segmentation | None, width: int, flipped: bool) -> "Shape | None":
        if isinstance(segmentation, dict):
            runs, size = segmentation["counts"], segmentation["size"]
            pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size, order="F")
            return _Bitmap(pixels[:, ::-1] if flipped else pixels) if pixels.any() else None
        polygons = [np.array(polygon).reshape(-1, 2) for polygon in segmentation or ()]
        if flipped:
            polygons = [points * (-1, 1) + (width - 1, 0) for points in polygons]
        return _Polygons([points.astype(np.float32) for points in polygons]) if polygons else None

    @abstractmethod
    def within(self, box: Array, side: int) -> Array:
        """Which cells of a square grid over the box belong to the object."""


class _Polygons(Shape):
    def __init__(self, polygons: list[Array]) -> None:
        self._polygons, points = polygons, np.concatenate(polygons)
        self.bounds = np.concatenate([points.min(axis=0), points.max(axis=0)])

    def within(self, box: Array, side: int) -> Array:
        masks, size = coco_masks(), np.maximum(box[2:] - box[:2], 1)
        moved = [((points - box[:2]) * side / size).ravel().tolist() for points in self._polygons]
        cells: Array = masks.decode(masks.merge(masks.frPyObjects(moved, side, side)))
        return cells


class _Bitmap(Shape):
    def __init__(self, pixels: Array) -> None:
        self._pixels = pixels
        columns, rows = (np.flatnonzero(pixels.any(axis=axis)) for axis in (0, 1))
        self.bounds = np.array([columns[0], rows[0], columns[-1], rows[-1]], np.float32)

    def within(self, box: Array, side: int) -> Array:
        centres = box[:2] + (np.arange(side)[:, None] + 0.5) / side * (box[2:] - box[:2] + 1)
        height, width = self._pixels.shape
        columns, rows = np.clip(centres.astype(int), 0, (width - 1, height - 1)).T
        cells: Array = self._pixels[np.ix_(rows, columns)]
        return cells


def of_own_class(squares: Array, classes: Array) -> Array:
    """[n, 1, side, side] from [n, classes, side, side]. A single square serves all classes."""
    return squares[np.arange(len(squares)), np.minimum(classes, squares.shape[1] - 1), None]


def paste_all(
    squares: Array, boxes: Array, classes: Array, size: tuple[int, ...], threshold: float
) -> Array:
    """For each box, the mask of its class in an image of this (height, width)."""
    pasted = np.zeros((len(boxes), *size), bool)
    for mask, (square,), box in zip(pasted, of_own_class(squares, classes), boxes):
        paste(mask, square, box, threshold)
    return pasted


def paste(mask: Array, probabilities: Array, box: Array, threshold: float) -> None:
    """Write a square of probabilities, which covers the box, into the mask of a whole image."""
    side, (height, width) = len(probabilities), mask.shape
    # A border of zeros lets the mask fade at the box's edge, so the box grows by as much.
    centre, half = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2 * ((side + 2) / side)
    low, high = (centre - half).astype(int), (centre + half).astype(int)
    size = np.maximum(high - low + 1, 1)
    patch = opencv().resize(np.pad(probabilities, 1), tuple(size.tolist())) > threshold
    (x1, y1), (x2, y2) = np.clip([low, low + size], 0, (width, height))
    mask[y1:y2, x1:x2] = patch[y1 - low[1] : y2 - low[1], x1 - low[0] : x2 - low[0]]


def run_lengths(mask: Array) -> dict[str, Any]:
    """The mask as COCO's results hold it."""
    encoded = coco_masks().encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(mask.shape), "counts": encoded["counts"].decode("ascii")}
