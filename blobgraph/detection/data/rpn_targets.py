"""The region proposal network's training targets, for the anchors that are sampled."""

import math
from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import encode
from blobgraph.detection.config import Config
from blobgraph.detection.data.anchors import Anchors, match
from blobgraph.detection.geometry import Blobs, Grid, grids
from blobgraph.ops import Array

KINDS = "labels_int32", "bbox_targets", "bbox_inside_weights", "bbox_outside_weights"
SAMPLED_NAMES = ["rpn_sampled_places_int32", *(f"rpn_sampled_{kind}" for kind in KINDS)]
"""The anchors that count, as rows (level, image, anchor, y, x), and their rows of each kind."""


def wide_side(config: Config, grid: Grid) -> int:
    """The side of a level's square of cells that holds the largest training image."""
    stride = config.fpn.coarsest_stride
    return math.ceil(stride * math.ceil(config.train.max_size / stride) / grid.stride)


class AnchorField:
    """The anchors of all levels, over a square that holds the largest training image."""

    def __init__(self, config: Config) -> None:
        self._train, all_grids = config.train, grids(config)
        self._anchors = Anchors(all_grids, [[wide_side(config, grid)] * 2 for grid in all_grids])

    def sample(
        self, image: int, size: Sequence[int], objects: Array, rng: np.random.Generator
    ) -> Blobs:
        """The targets of an image of this (height, width), whose objects are in the net's pixels.

        Every image gets as many rows, so that shapes stay. Those that are left have the level -1.
        """
        inside = self._inside(*size)
        anchors = self._anchors.boxes[inside]
        labels, positives, matches = self._label(anchors, objects, rng)
        counted = np.flatnonzero(labels >= 0)
        rows = min(self._train.rpn_batch_size_per_im, len(self._anchors.boxes))
        used = slice(len(counted))
        places, own_labels = np.full((rows, 5), -1, np.int32), np.full((rows, 1), -1, np.int32)
        deltas, inside_weights, outside_weights = np.zeros((3, rows, 4), np.float32)
        places[used] = self._anchors.places(image, inside[counted])
        own_labels[used, 0] = labels[counted]
        deltas[np.searchsorted(counted, positives)] = encode(anchors[positives], objects[matches])
        inside_weights[:], outside_weights[used] = own_labels == 1, 1 / max(len(counted), 1)
        return dict(
            zip(SAMPLED_NAMES, (places, own_labels, deltas, inside_weights, outside_weights))
        )

    def _inside(self, height: float, width: float) -> Array:
        slack, (x1, y1, x2, y2) = self._train.rpn_straddle_thresh, self._anchors.boxes.T
        if slack < 0:
            return np.arange(len(x1))
        fits = (x1 >= -slack) & (y1 >= -slack) & (x2 < width + slack) & (y2 < height + slack)
        return np.flatnonzero(fits)

    def _label(
        self, anchors: Array, objects: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Each anchor's label; the anchors that regress; and the object of each of those."""
        train = self._train
        best, positives, matches = match(anchors, objects, train.rpn_positive_overlap)
        most = int(train.rpn_fg_fraction * train.rpn_batch_size_per_im)
        if len(positives) > most:
            drawn = rng.choice(len(positives), most, replace=False)
            positives, matches = positives[drawn], matches[drawn]
        negatives = np.flatnonzero(best < train.rpn_negative_overlap)
        if len(negatives) > (room := train.rpn_batch_size_per_im - len(positives)):
            negatives = rng.choice(negatives, room)
        labels = np.full(len(anchors), -1, np.int32)
        labels[positives], labels[negatives] = 1, 0
        return labels, positives, matches
