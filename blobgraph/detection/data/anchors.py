"""The anchors of all levels in one list, and the objects that they stand for."""

from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import anchors_at, overlaps
from blobgraph.detection.geometry import Grid
from blobgraph.ops import Array


class Anchors:
    """Those of maps with these (rows, columns). They count by level, row, column and kind."""

    def __init__(self, grids: Sequence[Grid], shapes: Sequence[Sequence[int]]) -> None:
        self._levels, self._shapes = np.array([grid.level for grid in grids]), np.array(shapes)
        self._kinds = len(grids[0].anchors)
        by_level = [
            anchors_at(grid.anchors, grid.stride, np.arange(rows * columns * self._kinds), columns)
            for grid, (rows, columns) in zip(grids, shapes)
        ]
        self._starts = np.cumsum([0, *map(len, by_level)])
        self.boxes = np.concatenate(by_level)

    def places(self, image: int, indices: Array) -> Array:
        """The rows (level, image, kind, y, x) of these anchors."""
        at = np.searchsorted(self._starts, indices, side="right") - 1
        cell, kind = np.divmod(indices - self._starts[at], self._kinds)
        y, x = np.divmod(cell, self._shapes[at, 1])
        return np.stack([self._levels[at], np.full_like(at, image), kind, y, x], axis=1)

    def as_maps(self, values: Array) -> list[Array]:
        """For each level, [images, kinds, rows, columns] from [images, anchors]."""
        return [
            part.reshape(len(values), *shape, self._kinds).transpose(0, 3, 1, 2).copy()
            for part, shape in zip(np.split(values, self._starts[1:-1], axis=1), self._shapes)
        ]


def match(anchors: Array, objects: Array, enough: float) -> tuple[Array, Array, Array]:
    """Each anchor's best IoU; the positive anchors; and the object of each of those.

    An anchor is positive if its IoU is `enough`, or if no other is closer to some object.
    """
    ious = overlaps(objects, anchors)
    best, best_of_object = ious.max(axis=0, initial=0), ious.max(axis=1, initial=0)[:, None]
    is_closest = ((ious == best_of_object) & (best_of_object > 0)).any(axis=0)
    positives = np.flatnonzero(is_closest | (best >= enough))
    return best, positives, ious[:, positives].argmax(axis=0) if len(objects) else positives
