"""The region proposal network's training targets for each anchor."""

import math

import numpy as np

from blobgraph.boxes import anchors_at, encode, overlaps
from blobgraph.detection.config import Config
from blobgraph.detection.geometry import Blobs, cell_anchors
from blobgraph.ops import Array

KINDS = "labels_int32", "bbox_targets", "bbox_inside_weights", "bbox_outside_weights"


def rpn_blob_names(config: Config) -> list[str]:
    return [f"rpn_{kind}_wide_fpn{level}" for level in config.fpn.rpn_levels for kind in KINDS]


class AnchorField:
    """The anchors of all levels, over a square that holds the largest training image."""

    def __init__(self, config: Config) -> None:
        self._train, fpn = config.train, config.fpn
        side = fpn.coarsest_stride * math.ceil(config.train.max_size / fpn.coarsest_stride)
        self._sides = {level: math.ceil(side / 2**level) for level in fpn.rpn_levels}
        self._per_cell = len(fpn.rpn_aspect_ratios)
        by_level = [
            anchors_at(cell_anchors(fpn, level), 2**level, np.arange(n * n * self._per_cell), n)
            for level, n in self._sides.items()
        ]
        self._starts = np.cumsum([0, *map(len, by_level)])
        self._anchors = np.concatenate(by_level)

    def blank_blobs(self, images: int) -> Blobs:
        """The wide blobs of a minibatch in which no anchor counts yet."""
        blobs: Blobs = {}
        for level, side in self._sides.items():
            labels, *others = (f"rpn_{kind}_wide_fpn{level}" for kind in KINDS)
            blobs[labels] = np.full((images, self._per_cell, side, side), -1, np.int32)
            for name in others:
                blobs[name] = np.zeros((images, 4 * self._per_cell, side, side), np.float32)
        return blobs

    def fill(self, blobs: Blobs, image: int, objects: Array, rng: np.random.Generator) -> None:
        """Write the targets of one image, whose objects' boxes are in the net's pixels."""
        inside = self._inside(*blobs["im_info"][image, :2])
        anchors = self._anchors[inside]
        labels, positives, matches = self._label(anchors, objects, rng)
        counted = np.flatnonzero(labels >= 0)
        deltas = encode(anchors[positives], objects[matches])
        chosen = counted, positives, np.flatnonzero(labels == 1), counted
        values: list[Array | float] = [labels[counted, None], deltas, 1, 1 / max(len(counted), 1)]
        for kind, indices, value in zip(KINDS, chosen, values):
            self._scatter(blobs, kind, image, inside[indices], value)

    def _inside(self, height: float, width: float) -> Array:
        slack, (x1, y1, x2, y2) = self._train.rpn_straddle_thresh, self._anchors.T
        if slack < 0:
            return np.arange(len(x1))
        fits = (x1 >= -slack) & (y1 >= -slack) & (x2 < width + slack) & (y2 < height + slack)
        return np.flatnonzero(fits)

    def _label(
        self, anchors: Array, objects: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Each anchor's label; the anchors that regress; and the object of each of those."""
        train, ious = self._train, overlaps(objects, anchors)
        best, best_of_object = ious.max(axis=0, initial=0), ious.max(axis=1, initial=0)[:, None]
        is_closest = ((ious == best_of_object) & (best_of_object > 0)).any(axis=0)
        positives = np.flatnonzero(is_closest | (best >= train.rpn_positive_overlap))
        most = int(train.rpn_fg_fraction * train.rpn_batch_size_per_im)
        if len(positives) > most:
            positives = rng.choice(positives, most, replace=False)
        negatives = np.flatnonzero(best < train.rpn_negative_overlap)
        if len(negatives) > (room := train.rpn_batch_size_per_im - len(positives)):
            negatives = rng.choice(negatives, room)
        labels = np.full(len(anchors), -1, np.int32)
        labels[positives], labels[negatives] = 1, 0
        return labels, positives, ious[:, positives].argmax(axis=0) if len(objects) else positives

    def _scatter(
        self, blobs: Blobs, kind: str, image: int, indices: Array, values: Array | float
    ) -> None:
        for (level, side), start, end in zip(self._sides.items(), self._starts, self._starts[1:]):
            is_here = (start <= indices) & (indices < end)
            cell, anchor = np.divmod(indices[is_here] - start, self._per_cell)
            maps = blobs[f"rpn_{kind}_wide_fpn{level}"][image].reshape(self._per_cell, -1, side**2)
            maps[anchor, :, cell] = values[is_here] if isinstance(values, np.ndarray) else values
