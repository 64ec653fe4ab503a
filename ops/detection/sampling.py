"""Drawing the RoIs that a detector's heads learn from, with their targets.

Each image gets a fixed number of rows, and sorting and indexing are spelt as sums over pairs. So
these operators are traced, and run inside a segment on any device. The pairs of a few thousand
candidates are little work beside a backbone.
"""

from typing import NamedTuple

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.compiler.expressions.functions import arange
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Flags, Floats, Indices
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import (
    NO_IMAGE,
    check_finite,
    check_image_info,
    expect_rois,
    image_numbers,
)
from blobgraph.ops.detection.geometry import UNIT_WEIGHTS, UPRIGHT, encode, intersection_over_union

_NOT_DRAWN = -1


def _numbers(count: int) -> Result:
    return arange(count, INT32)


def _rows_at(places: Array, table: Array) -> Result:
    """`table[places]`, with zeros for a place that it lacks."""
    columns = table.reshape(table.shape[0], -1).T
    is_there = places[:, None, None] == _numbers(table.shape[0])
    rows = np.where(is_there, columns, 0).sum(axis=2, dtype=table.dtype)
    return rows.reshape(places.shape[0], *table.shape[1:])


def _first_best(scores: Array) -> Result:
    """`scores.argmax(axis=1)`."""
    is_best = scores == scores.max(axis=1, keepdims=True)
    return np.where(is_best, _numbers(scores.shape[1]), scores.shape[1]).min(axis=1)


def _earlier(flags: Array) -> Result:
    """Row i has the flags that come before the i-th."""
    numbers = _numbers(flags.shape[0])
    return np.where(flags, numbers, flags.shape[0]) < numbers[:, None]


def _overlaps(images: Array, boxes: Array, objects: Array) -> Result:
    """Each box's IoU with each object, or -1 if that is not in the same image."""
    is_beside = (images[:, None] == objects[:, 0]) & (objects[:, 0] != NO_IMAGE)
    return np.where(is_beside, intersection_over_union(boxes[:, None], objects[:, 1:]), -1)


class _Candidates(NamedTuple):
    """The objects and then the proposals, in the pixels of the original images."""

    images: Array
    """Crowds count as padding."""
    boxes: Array
    lots: Array
    overlap: Array
    """With the object that each covers best."""
    match: Array
    """That object's row."""

    def tally(self, counts: Array) -> Result:
        """For each candidate, the number of those in its image that count."""
        return (counts & (self.images[:, None] == self.images)).sum(axis=1, dtype=INT32)

    def draw(self, is_eligible: Array, most: Array | int) -> Result:
        """Each one's place among the drawn ones of its image, which keep their order."""
        lots, is_eligible = self.lots, is_eligible & (self.images != NO_IMAGE)
        is_lower = is_eligible & (lots < lots[:, None])
        rank = self.tally(is_lower | (_earlier(is_eligible) & (lots == lots[:, None])))
        is_drawn = is_eligible & (rank < most)
        return np.where(is_drawn, self.tally(_earlier(is_drawn)), _NOT_DRAWN)

    def by_row(self, places: Array, images: int, rows_per_image: int) -> Result:
        """The candidate that goes into each row of the results, or -1."""
        rows = self.images.astype(INT32) * rows_per_image + places
        is_there = (_numbers(images * rows_per_image)[:, None] == rows) & (places != _NOT_DRAWN)
        return np.where(is_there, _numbers(places.shape[0]), _NOT_DRAWN).max(axis=1)

    def rois(self, chosen: Array, im_info: Array) -> tuple[Array, Array]:
        """The chosen ones as RoIs, and their boxes before scaling."""
        images = np.where(chosen == _NOT_DRAWN, NO_IMAGE, _rows_at(chosen, self.images))
        boxes = _rows_at(chosen, self.boxes)
        scaled = boxes * _rows_at(images, im_info[:, 2:])
        return np.concatenate([images[:, None], scaled], axis=1), boxes


class _Sampling(Operator):
    fg_per_image: int = 128
    fg_thresh: float = 0.5
    gradient = no_gradient

    def check(self, rois: Spec, im_info: Spec, lots: Spec, gt_boxes: Spec, is_crowd: Spec) -> None:
        require(0 < self.fg_per_image <= 1 << 20, "fg_per_image must be from 1 to 2**20.")
        require(self.fg_thresh > 0, "fg_thresh must be positive.")
        expect_rois(rois)
        expect_rois(gt_boxes, "The objects' boxes")
        expect_rank("im_info", im_info, 2, 2)
        expect_shape("im_info", im_info, (im_info.shape[0], 3))
        require(
            im_info.size > 0 and gt_boxes.size > 0,
            "It needs an image, and a row for an object. That row may be padding.",
        )
        expect_shape("is_crowd", is_crowd, gt_boxes.shape[:1])
        expect_rank("The lots", lots, 1, 1)
        require(
            lots.size >= gt_boxes.shape[0] + rois.shape[0],
            "It needs a lot for each of the objects and the RoIs.",
        )

    def candidates(
        self, rois: Array, im_info: Array, lots: Array, gt_boxes: Array, is_crowd: Array
    ) -> _Candidates:
        check_finite("RoI", rois)
        check_finite("Object", gt_boxes)
        check_image_info(im_info)
        _, lies_in = (
            image_numbers(x, UPRIGHT, im_info.shape[0], NO_IMAGE) for x in (gt_boxes, rois)
        )
        scales = _rows_at(np.maximum(lies_in, 0), im_info[:, 2:])
        images = np.concatenate([np.where(is_crowd, NO_IMAGE, gt_boxes[:, 0]), rois[:, 0]])
        boxes = np.concatenate([gt_boxes[:, 1:], rois[:, 1:] / scales])
        ious, numbers = _overlaps(images, boxes, gt_boxes), _numbers(images.shape[0])
        match = np.where(numbers < gt_boxes.shape[0], numbers, _first_best(ious))
        return _Candidates(images, boxes, lots[: images.shape[0]], ious.max(1, initial=0), match)


class SampleRois(_Sampling):
    """`rois_per_image` rows for each image, for a box head to learn from, foreground first.

    The candidates are the objects that are no crowds, and then the `rois`. `gt_boxes` has a row
    (image, x1, y1, x2, y2) for each object, in the pixels of the original image. The candidates
    with the lowest `lots` are drawn. Rows with the image -1 are padding, in the results too.

    Up to `fg_per_image` RoIs overlap an object by `fg_thresh` or more, and have its class as their
    label. The rest have an overlap from `bg_thresh_lo` up to `bg_thresh_hi`, and the label 0.
    Foreground that reaches `bbox_thresh` gets four `targets`, which are the deltas to the closest
    object that is no crowd times `weights`, and four `target_weights` of 1. `slots` are the labels,
    but at most `box_classes` - 1, for ScatterToClasses. `originals` are the RoIs before scaling.
    A mean over all rows, each times its number in `shares`, is the mean over those with a RoI.
    """

    outputs = "sampled labels targets target_weights slots originals? shares?"
    rois_per_image: int = 512
    bg_thresh_lo: float = 0.0
    bg_thresh_hi: float = 0.5
    bbox_thresh: float = 0.5
    box_classes: int = 2
    weights: tuple[float, ...] = UNIT_WEIGHTS

    def infer(
        self,
        rois: Spec,
        im_info: Spec,
        lots: Spec,
        gt_boxes: Spec,
        is_crowd: Spec,
        gt_classes: Spec,
    ) -> Specs:
        self.check(rois, im_info, lots, gt_boxes, is_crowd)
        expect_shape("The objects' classes", gt_classes, gt_boxes.shape[:1])
        require(
            self.fg_per_image <= self.rois_per_image <= 1 << 20,
            "rois_per_image must be from fg_per_image to 2**20.",
        )
        require(0 < self.box_classes < 1 << 31, "box_classes must be a positive int32.")
        require(len(self.weights) == UPRIGHT, "weights must be 4 numbers.")
        rows = im_info.shape[0] * self.rois_per_image
        labels, boxes = Spec((rows,), INT32), rois.with_shape(rows, UPRIGHT)
        sampled, shares = rois.with_shape(rows, 1 + UPRIGHT), rois.with_shape(rows)
        return sampled, labels, boxes, boxes, labels, boxes, shares

    def run(
        self,
        rois: Floats,
        im_info: Floats,
        lots: Indices,
        gt_boxes: Floats,
        is_crowd: Flags,
        gt_classes: Indices,
    ) -> Arrays:
        c = self.candidates(rois, im_info, lots, gt_boxes, is_crowd)
        in_front = c.draw(c.overlap >= self.fg_thresh, self.fg_per_image)
        is_foreground = in_front != _NOT_DRAWN
        taken = c.tally(is_foreground)
        is_far = (self.bg_thresh_lo <= c.overlap) & (c.overlap < self.bg_thresh_hi)
        behind = c.draw(is_far & ~is_foreground, self.rois_per_image - taken)
        places = np.where(behind != _NOT_DRAWN, taken + behind, in_front)
        chosen = c.by_row(places, im_info.shape[0], self.rois_per_image)

        sampled, boxes = c.rois(chosen, im_info)
        classes = np.where(is_foreground, _rows_at(c.match, gt_classes), 0)
        labels = _rows_at(chosen, classes).astype(INT32)
        ious = np.where(is_crowd, -1, _overlaps(sampled[:, 0], boxes, gt_boxes))
        is_close = _rows_at(chosen, is_foreground & (c.overlap >= self.bbox_thresh))
        regresses = (is_close & (ious.max(axis=1) >= 0))[:, None]
        deltas = encode(boxes, _rows_at(_first_best(ious), gt_boxes[:, 1:]), self.weights)
        targets, weights = (
            np.where(regresses, deltas, 0),
            np.where(regresses, np.ones_like(boxes), 0),
        )
        is_real = (chosen != _NOT_DRAWN).astype(rois.dtype)
        shares = is_real * is_real.shape[0] / np.maximum(is_real.sum(), 1)
        slots = np.minimum(labels, self.box_classes - 1)
        return sampled, labels, targets, weights, slots, boxes, shares


class SampleKeypointRois(_Sampling):
    """`fg_per_image` rows for each image: foreground RoIs that hold a keypoint of their object.

    The first five inputs, and the padding, are those of SampleRois. `gt_keypoints` [objects, 3, K]
    has the rows x, y and visibility. Each RoI has K `locations`, which are cells of a square of
    `heatmap_size` over it, and K `location_weights`, which are 1 for a labelled keypoint inside it
    and else 0.
    """

    outputs = "sampled locations location_weights"
    heatmap_size: int = 56

    def infer(
        self,
        rois: Spec,
        im_info: Spec,
        lots: Spec,
        gt_boxes: Spec,
        is_crowd: Spec,
        gt_keypoints: Spec,
    ) -> Specs:
        self.check(rois, im_info, lots, gt_boxes, is_crowd)
        require(0 < self.heatmap_size <= 4096, "heatmap_size must be from 1 to 4096.")
        expect_rank("The keypoints", gt_keypoints, 3, 3)
        rows, count = im_info.shape[0] * self.fg_per_image, gt_keypoints.shape[2]
        expect_shape("The keypoints", gt_keypoints, (gt_boxes.shape[0], 3, count))
        require(count > 0, "It needs at least one kind of keypoint.")
        weights = rois.with_shape(rows, count)
        return rois.with_shape(rows, 1 + UPRIGHT), Spec(weights.shape, INT32), weights

    def run(
        self,
        rois: Floats,
        im_info: Floats,
        lots: Indices,
        gt_boxes: Floats,
        is_crowd: Flags,
        gt_keypoints: Floats,
    ) -> Arrays:
        c, side = self.candidates(rois, im_info, lots, gt_boxes, is_crowd), self.heatmap_size
        keypoints = _rows_at(c.match, gt_keypoints)
        is_eligible = (c.overlap >= self.fg_thresh) & _is_seen(keypoints, c.boxes).any(axis=1)
        chosen = c.by_row(
            c.draw(is_eligible, self.fg_per_image), im_info.shape[0], self.fg_per_image
        )

        sampled, boxes = c.rois(chosen, im_info)
        keypoints = _rows_at(_rows_at(chosen, c.match), gt_keypoints)
        is_seen = _is_seen(keypoints, boxes) & (chosen != _NOT_DRAWN)[:, None]
        low, high = boxes[:, :2, None], boxes[:, 2:, None]
        cells = np.floor((keypoints[:, :2] - low) * (side / np.maximum(high - low, 1e-6)))
        cells = np.minimum(cells, side - 1)
        locations = np.where(is_seen, side * cells[:, 1] + cells[:, 0], 0).astype(INT32)
        return sampled, locations, is_seen.astype(rois.dtype)


def _is_seen(keypoints: Array, boxes: Array) -> Result:
    """Which of each box's keypoints are labelled, and lie inside it."""
    points, low, high = keypoints[:, :2], boxes[:, :2, None], boxes[:, 2:, None]
    return (keypoints[:, 2] > 0) & ((low <= points) & (points <= high)).all(axis=1)
