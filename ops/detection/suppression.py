"""Non-maximum suppression: of boxes that overlap, only the best is kept."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.interrupts import import_whole
from blobgraph.ops.detection.boxes import BoxOperator, check_finite, check_scores
from blobgraph.ops.detection.geometry import (
    ROTATED,
    UPRIGHT,
    best_first,
    columns_of,
    iou_of_columns,
    share_of_union,
)
from blobgraph.ops.sparse.lengths import check_lengths, starts_of

Overlaps = Callable[[Array, Array], Array]
"""The intersection over union of pairs of a list's boxes, given by positions that broadcast."""
SoftMethod = Literal["linear", "gaussian"]

_BLOCK = 96  # boxes that `suppress` compares with each other at once


def ranked_as_in_caffe2(scores: Array, count: int = 0) -> Array:
    """`best_first` for scores that are no NaNs, but equal ones come in Caffe2's order."""
    order = best_first(scores, count + 1 if count > 0 else 0)
    if not (scores[order[1:]] == scores[order[:-1]]).any():
        return order[: count if count > 0 else None]
    tied: Array = import_whole("blobgraph.ops.cpu.detection.ties").ranked(scores, count)
    return tied


def overlaps_among(boxes: Array, legacy_plus_one: bool) -> Overlaps:
    if boxes.shape[1] == ROTATED:
        return partial(_rotated_overlaps, boxes.astype(np.float64))
    columns = columns_of(boxes, legacy_plus_one)
    return lambda one, others: iou_of_columns(
        [column[one] for column in columns], [column[others] for column in columns], legacy_plus_one
    )


def _rotated_overlaps(boxes: Array, one: Array, others: Array) -> Array:
    """Clamps the other box's outline into the one box. The area inside it is their intersection."""
    one, others = np.broadcast_arrays(one, others)
    box, rest = (boxes[positions.ravel()].T[..., None] for positions in (one, others))
    # Points are complex numbers, in the frame in which `box` is upright and centred.
    corners = np.array([-1, 1, 1, -1]) * rest[2] / 2 + np.array([-1j, -1j, 1j, 1j]) * rest[3] / 2
    corners = corners * np.exp(-1j * np.radians(rest[4])) + rest[0] + 1j * rest[1]
    corners = (corners - (box[0] + 1j * box[1])) * np.exp(1j * np.radians(box[4]))
    starts, sides = corners[..., None], (np.roll(corners, -1, axis=1) - corners)[..., None]
    x_limits, y_limits = box[2:4, ..., None] * [-0.5, 0.5]
    crossings = (x_limits - starts.real) / sides.real, (y_limits - starts.imag) / sides.imag
    stops = np.concatenate([np.zeros(starts.shape), *crossings], axis=2)
    stops = np.sort(np.nan_to_num(stops).clip(0, 1), axis=2)
    points = (starts + stops * sides).reshape(others.size, 4 * stops.shape[2])
    x, y = points.real.clip(-box[2] / 2, box[2] / 2), points.imag.clip(-box[3] / 2, box[3] / 2)
    shared = np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2
    areas = box[2] * box[3] + rest[2] * rest[3]
    return share_of_union(shared, areas.ravel()).reshape(others.shape)


def suppress(overlaps: Overlaps, order: Array, threshold: float, most: int = 0) -> Array:
    """Of boxes from best to worst, those that overlap no kept one by more than the threshold."""
    kept: list[int] = []
    for start in range(0, len(order), _BLOCK):
        block = order[start : start + _BLOCK]
        if kept:
            block = block[(overlaps(np.array(kept)[:, None], block) <= threshold).all(axis=0)]
        are_apart, stays = overlaps(block[:, None], block) <= threshold, np.ones(len(block), bool)
        for at, position in enumerate(block.tolist()):
            if stays[at]:
                kept.append(position)
                stays &= are_apart[at]
        if 0 < most <= len(kept):
            return np.array(kept[:most], np.intp)
    return np.array(kept, np.intp)


def soften(
    overlaps: Overlaps,
    rows: Array,
    scores: Array,
    method: SoftMethod,
    threshold: float,
    sigma: float,
    min_score: float,
) -> Array:
    """Soft-NMS (Bodla et al., 2017): lowers the scores in place, and returns the rows it keeps."""
    kept, left = [], scores[rows]
    while len(rows):
        at = left.argmax()
        kept.append(best := rows[at])
        shared = overlaps(best, rows)
        shared[at] = 0
        if method == "linear":
            left *= np.where(shared > threshold, 1 - shared, 1)
        else:
            left *= np.exp(shared * shared / -sigma)
        scores[rows] = left
        stays = left >= min_score
        stays[at] = False
        rows, left = rows[stays], left[stays]
    return np.array(kept, np.intp)


class BoxWithNMSLimit(BoxOperator):
    """Each image's best detections, by class and then by score.

    `scores` has a column for each class, background first, and `boxes` a box for each class, or
    one for all with `cls_agnostic_bbox_reg`. Without `input_boxes_include_bg_cls`, the background
    has no box, and the last column of scores. `batch_splits` counts each image's rows.

    Boxes that score over `score_thresh` are suppressed at an overlap over `nms`, or have their
    scores lowered with `soft_nms_enabled`. The `detections_per_im` best remain. `keeps` gives
    their rows within their image, and `keeps_size` their number for each image and class.
    """

    outputs = "best_scores best_boxes classes best_splits? keeps? keeps_size?"
    counting_outputs = (2, 3)
    score_thresh: float = 0.05
    nms: float = 0.3
    detections_per_im: int = 100
    soft_nms_enabled: bool = False
    soft_nms_method: SoftMethod = "linear"
    soft_nms_sigma: float = 0.5
    soft_nms_min_score_thres: float = 0.001
    rotated: bool = False
    cls_agnostic_bbox_reg: bool = False
    input_boxes_include_bg_cls: bool = True
    output_classes_include_bg_cls: bool = True

    def box_layout(self, classes: int) -> tuple[int, int]:
        """How many boxes a row has, and how many numbers each of those."""
        count = 1 if self.cls_agnostic_bbox_reg else classes - 1 + self.input_boxes_include_bg_cls
        return count, ROTATED if self.rotated else UPRIGHT

    def infer(self, scores: Spec, boxes: Spec, batch_splits: Spec | None = None) -> None:
        for role, spec in (("scores", scores), ("boxes", boxes)):
            is_matrix = spec.ndim >= 2 and set(spec.shape[2:]) <= {1}
            require(is_matrix, f"The {role} must be a matrix, not of shape {list(spec.shape)}.")
        require(scores.shape[1], "The scores must have a column for each class.")
        require(self.soft_nms_sigma > 0, "soft_nms_sigma must be positive.")
        count, size = self.box_layout(scores.shape[1])
        wanted = scores.shape[0], count * size
        require(boxes.shape[:2] == wanted, f"The boxes must have the shape {list(wanted)}.")

    def run(self, scores: Floats, boxes: Floats, batch_splits: Reals | None = None) -> Arrays:
        rows, classes = scores.shape[:2]
        check_scores(scores)
        check_finite("The row of boxes", boxes)
        splits = np.array([rows]) if batch_splits is None else batch_splits.ravel()
        require((splits % 1 == 0).all(), "batch_splits must hold whole numbers.")
        check_lengths(splits, rows)
        splits, first = splits.astype(np.intp), int(self.input_boxes_include_bg_cls)
        scores = scores.reshape(rows, classes)[:, first : first + classes - 1].copy()
        boxes = boxes.reshape(rows, *self.box_layout(classes))
        boxes = boxes if self.cls_agnostic_bbox_reg else boxes[:, first:]
        boxes = np.broadcast_to(boxes, (*scores.shape, boxes.shape[2]))

        starts, found = starts_of(splits), [np.zeros((0, 3), np.intp)]
        for image, part in enumerate(map(slice, starts, starts + splits)):
            found.append(np.insert(self.detect(scores[part], boxes[part]), 0, image, axis=1))
        images, keeps, kinds = np.concatenate(found).T
        sizes = np.zeros((len(splits), classes), INT32)
        np.add.at(sizes, (images, kinds + 1), 1)
        at = starts[images] + keeps, kinds
        labels = (kinds + self.output_classes_include_bg_cls).astype(scores.dtype)
        counts = sizes.sum(axis=1).astype(scores.dtype)
        return scores[at], boxes[at], labels, counts, keeps.astype(INT32), sizes

    def detect(self, scores: Array, boxes: Array) -> Result:
        """One image's detections, as pairs of a row and a column of `scores`."""
        found = [np.zeros((0, 2), np.intp)]
        for kind in np.flatnonzero((scores > self.score_thresh).any(axis=0)):
            column = scores[:, kind]
            rows = np.flatnonzero(column > self.score_thresh)
            overlaps = overlaps_among(boxes[:, kind], self.legacy_plus_one)
            if self.soft_nms_enabled:
                rule = self.soft_nms_method, self.nms, self.soft_nms_sigma
                kept = soften(overlaps, rows, column, *rule, self.soft_nms_min_score_thres)
            else:
                order = rows[ranked_as_in_caffe2(column[rows])]
                kept = suppress(overlaps, order, self.nms, self.detections_per_im)
            found.append(np.stack([kept, np.full(len(kept), kind)], axis=1))
        pairs = np.concatenate(found)
        if not 0 < self.detections_per_im < len(pairs):
            return pairs
        best = pairs[ranked_as_in_caffe2(scores[tuple(pairs.T)])[: self.detections_per_im]]
        return best[np.argsort(best[:, 1], kind="stable")]
