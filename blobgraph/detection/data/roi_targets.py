"""Choosing the RoIs that the heads learn from, and their boxes, masks and keypoints."""

from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import encode, overlaps
from blobgraph.detection.config import Config
from blobgraph.detection.data.roidb import Entry
from blobgraph.detection.geometry import Blobs, as_rois
from blobgraph.detection.masks import Shape
from blobgraph.experiments import generator
from blobgraph.ops import Array


def target_names(config: Config) -> list[str]:
    """The blobs that `sample_rois` makes."""
    names = ["rois", "labels_int32", "bbox_targets", "bbox_inside_weights", "bbox_outside_weights"]
    if config.model.mask_on:
        names += ["mask_rois", "roi_has_mask_int32", "masks_int32"]
    if config.model.keypoints_on:
        names += ["keypoint_rois", "keypoint_locations_int32", "keypoint_weights"]
        names += ["keypoint_loss_normalizer"]
    return names


def sample_rois(rois: Array, entries: Sequence[Entry], scales: Array, config: Config) -> Blobs:
    """The heads' inputs and targets for a minibatch, given its proposals."""
    by_image = []
    for image, (entry, scale) in enumerate(zip(entries, scales)):
        blobs = _Candidates(entry, rois[rois[:, 0] == image, 1:] / scale, config).sample()
        by_image.append(
            {n: as_rois(x * scale, image) if n.endswith("rois") else x for n, x in blobs.items()}
        )
    blobs = {name: np.concatenate([part[name] for part in by_image]) for name in by_image[0]}
    if config.model.keypoints_on:
        train = config.train
        most = len(entries) * train.batch_size_per_im * train.fg_fraction
        share = blobs["keypoint_weights"].sum() / (most * config.krcnn.num_keypoints)
        blobs["keypoint_loss_normalizer"] = np.array(share, np.float32)
    return blobs


class _Candidates:
    """An image's own boxes and its proposals, each matched with the object that it covers best."""

    def __init__(self, entry: Entry, proposals: Array, config: Config) -> None:
        self.entry, self.config = entry, config
        self.rng = generator(config.rng_seed, "rois", entry.sample)
        self.objects = np.flatnonzero(~entry.is_crowd)
        self.boxes = np.concatenate([entry.boxes[self.objects], proposals])
        self.ious = overlaps(self.boxes, entry.boxes)
        self.overlap, self.match = self.ious.max(axis=1), self.ious.argmax(axis=1)
        self.match[: len(self.objects)] = self.objects
        self.most_foreground = round(config.train.fg_fraction * config.train.batch_size_per_im)

    def sample(self) -> Blobs:
        train = self.config.train
        foreground = self._draw(self.overlap >= train.fg_thresh, self.most_foreground)
        is_background = (train.bg_thresh_lo <= self.overlap) & (self.overlap < train.bg_thresh_hi)
        background = self._draw(is_background, train.batch_size_per_im - len(foreground))
        blobs = self._box_targets(foreground, background)
        if self.config.model.mask_on:
            blobs |= self._mask_targets(blobs["rois"], blobs["labels_int32"])
        if self.config.model.keypoints_on:
            blobs |= self._keypoint_targets()
        return blobs

    def _draw(self, is_eligible: Array, count: int) -> Array:
        eligible = np.flatnonzero(is_eligible)
        return np.sort(self.rng.choice(eligible, min(count, len(eligible)), replace=False))

    def _box_targets(self, foreground: Array, background: Array) -> Blobs:
        model, chosen = self.config.model, np.concatenate([foreground, background])
        labels = np.zeros(len(chosen), np.int32)
        labels[: len(foreground)] = self.entry.gt_classes[self.match[foreground]]
        rows = np.flatnonzero(self.overlap[foreground] >= self.config.train.bbox_thresh)
        goals = self.objects[self.ious[chosen[rows]][:, self.objects].argmax(axis=1)]
        slots = np.minimum(labels[rows], model.box_classes - 1)
        targets, weights = np.zeros((2, len(chosen), model.box_classes, 4), np.float32)
        targets[rows, slots] = encode(
            self.boxes[chosen[rows]], self.entry.boxes[goals], model.bbox_reg_weights
        )
        weights[rows, slots] = 1
        shape = len(chosen), 4 * model.box_classes
        return {
            "rois": self.boxes[chosen],
            "labels_int32": labels,
            "bbox_targets": targets.reshape(shape),
            "bbox_inside_weights": weights.reshape(shape),
            "bbox_outside_weights": weights.reshape(shape),
        }

    def _mask_targets(self, boxes: Array, labels: Array) -> Blobs:
        """The masks to learn. The loss ignores -1: other classes, and objects without a mask."""
        entry, side, classes = self.entry, self.config.mrcnn.resolution, self.config.mask_classes
        shapes = [Shape.of(entry.segms[i], entry.width, entry.flipped) for i in self.objects]
        bounds = [s.bounds if s else entry.boxes[i] for s, i in zip(shapes, self.objects)]
        rows = np.flatnonzero(labels)
        masks = np.full((len(rows), classes, side * side), -1, np.int32)
        nearest = overlaps(boxes[rows], np.array(bounds, np.float32)).argmax(axis=1)
        for mask, row, index in zip(masks, rows, nearest):
            if shape := shapes[index]:
                mask[min(labels[row], classes - 1)] = shape.within(boxes[row], side).ravel()
        return {
            "mask_rois": boxes[rows],
            "roi_has_mask_int32": (labels > 0).astype(np.int32),
            "masks_int32": masks.reshape(len(rows), classes * side * side),
        }

    def _keypoint_targets(self) -> Blobs:
        side, keypoints = self.config.krcnn.heatmap_size, self.entry.gt_keypoints[self.match]
        points, low, high = keypoints[:, :2], self.boxes[:, :2, None], self.boxes[:, 2:, None]
        is_seen = (keypoints[:, 2] > 0) & ((low <= points) & (points <= high)).all(axis=1)
        is_eligible = (self.overlap >= self.config.train.fg_thresh) & is_seen.any(axis=1)
        chosen = self._draw(is_eligible, self.most_foreground)
        cells_per_pixel = side / np.maximum(high - low, 1e-6)
        cells = np.floor((points.astype(np.float32) - low) * cells_per_pixel)[chosen]
        columns, rows = np.minimum(cells, side - 1).transpose(1, 0, 2)
        locations = np.where(is_seen[chosen], side * rows + columns, 0)
        return {
            "keypoint_rois": self.boxes[chosen],
            "keypoint_locations_int32": locations.astype(np.int32).reshape(-1, 1),
            "keypoint_weights": is_seen[chosen].astype(np.float32).reshape(-1, 1),
        }
