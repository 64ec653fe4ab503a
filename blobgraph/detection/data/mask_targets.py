"""The masks that the mask head learns. Drawing outlines needs pycocotools, so this is Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.boxes import overlaps
from blobgraph.detection.config import Config
from blobgraph.detection.data.roidb import Entry, unpack
from blobgraph.detection.masks import Shape
from blobgraph.ops import Array


class MaskTargets:
    """A Python operator that gives each foreground RoI one mask, and the class that it is for."""

    inputs = "rois", "sampled_boxes", "labels_int32", "roidb"
    outputs = "mask_rois", "roi_has_mask_int32", "sampled_masks_int32", "sampled_mask_slots_int32"

    def __init__(self, config: Config, step: int = 1) -> None:
        """It pads the RoIs to a multiple of `step`, with rows that the loss ignores."""
        self._side, self._classes = config.mrcnn.resolution, config.mask_classes
        self._step = step

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        rois, boxes, labels, roidb = (tensor.data for tensor in inputs)
        has_mask = labels > 0
        masks = [
            self._masks(entry, boxes[has_mask & (rois[:, 0] == image)])
            for image, entry in enumerate(unpack(roidb))
        ]
        slots = np.minimum(labels[has_mask], self._classes - 1)
        spare = 0, -len(slots) % self._step
        mask_rois, targets = (
            np.pad(rows, [spare, (0, 0)], constant_values=-1)
            for rows in (rois[has_mask], np.concatenate(masks))
        )
        results = mask_rois, has_mask.astype(np.int32), targets, np.pad(slots, spare)
        for output, result in zip(outputs, results, strict=True):
            output.feed(result)

    def _masks(self, entry: Entry, boxes: Array) -> Array:
        """Where the nearest object has no mask, it is -1, which the loss ignores."""
        objects = np.flatnonzero(~entry.is_crowd)
        shapes = [Shape.of(entry.segms[i], entry.width, entry.flipped) for i in objects]
        bounds = [s.bounds if s else entry.boxes[i] for s, i in zip(shapes, objects)]
        masks = np.full((len(boxes), self._side**2), -1, np.int32)
        nearest = overlaps(boxes, np.array(bounds, np.float32)).argmax(axis=1)
        for mask, box, index in zip(masks, boxes, nearest):
            if shape := shapes[index]:
                mask[:] = shape.within(box, self._side).ravel()
        return masks
