"""Drawing the RoIs that a detector's heads learn from, with their targets."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.schema import Flags, Floats, Indices
from blobgraph.graph.spec import INT32, Array, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection.boxes import check_finite, check_image_info, expect_rois, image_numbers
from blobgraph.ops.detection.geometry import UNIT_WEIGHTS, UPRIGHT, encode, intersection_over_union
from blobgraph.ops.detection.padded_proposals import NO_IMAGE

Matcher: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def best_matches(boxes: Array, objects: Array) -> tuple[Array, Array]:
    """Each box's greatest overlap with an object, and the first object that has it; or zeros."""
    ious = intersection_over_union(boxes[:, None], objects)
    first = ious.argmax(axis=1) if len(objects) else np.zeros(len(boxes), np.intp)
    return ious.max(axis=1, initial=0), first


class _Candidates(NamedTuple):
    """An image's own boxes and then its proposals, in the pixels of the original."""

    image: int
    scale: Array
    boxes: Array
    own: int
    """How many of the boxes are those of its objects."""
    overlap: Array
    match: Array
    """The object that each box covers best, as a row of `gt_boxes`, if its overlap is positive."""
    rng: np.random.Generator

    def draw(self, eligible: Array, count: int) -> Array:
        return np.sort(self.rng.choice(eligible, min(count, len(eligible)), replace=False))

    def as_rois(self, boxes: Array) -> Array:
        return np.hstack([np.full((len(boxes), 1), self.image, boxes.dtype), boxes * self.scale])


class _Sampling(Operator):
    fg_per_image: int = 128
    fg_thresh: float = 0.5
    gradient = no_gradient

    def check(self, rois: Spec, im_info: Spec, seeds: Spec, gt_boxes: Spec, is_crowd: Spec) -> None:
        require(self.fg_per_image > 0, "fg_per_image must be positive.")
        require(self.fg_thresh > 0, "fg_thresh must be positive.")
        expect_rois(rois)
        expect_rois(gt_boxes, "The objects' boxes")
        expect_rank("The seeds", seeds, 1, 1)
        require(seeds.size > 0, "It needs at least one image.")
        expect_shape("im_info", im_info, (seeds.size, 3))
        expect_shape("is_crowd", is_crowd, gt_boxes.shape[:1])

    def candidates(
        self,
        match: Matcher,
        rois: Array,
        im_info: Array,
        seeds: Array,
        gt_boxes: Array,
        is_crowd: Array,
    ) -> Iterator[_Candidates]:
        check_finite("RoI", rois)
        check_finite("Object", gt_boxes)
        check_image_info(im_info)
        require(seeds.min() >= 0, f"The seed {seeds.min()} is negative.")
        rois = rois.compress(rois[:, 0] != NO_IMAGE, axis=0)
        lies_in, belongs_to = (image_numbers(x, UPRIGHT, len(seeds)) for x in (rois, gt_boxes))
        for image, (seed, scale) in enumerate(zip(seeds.tolist(), im_info[:, 2])):
            objects = np.flatnonzero(belongs_to == image)
            own = objects[~is_crowd[objects]]
            proposals = rois.compress(lies_in == image, axis=0)[:, 1:] / scale
            boxes = np.concatenate([gt_boxes[own, 1:], proposals])
            overlap, best = match(boxes, gt_boxes[objects, 1:])
            best = objects[best] if len(objects) else best
            best[: len(own)] = own
            rng = np.random.default_rng(seed)
            yield _Candidates(image, scale, boxes, len(own), overlap, best, rng)


def _joined(by_image: list[Arrays]) -> tuple[Array, ...]:
    return tuple(map(np.concatenate, zip(*by_image)))


class SampleRois(_Sampling):
    """Up to `rois_per_image` RoIs of each image for a box head to learn from, foreground first.

    The candidates are the `rois`, without padding, and the objects that are no crowds. `gt_boxes`
    has a row (image, x1, y1, x2, y2) for each object, in the pixels of the original image. What is
    drawn for an image follows from its number in `seeds`.

    Up to `fg_per_image` RoIs overlap an object by `fg_thresh` or more, and have its class as their
    label. The rest have an overlap from `bg_thresh_lo` up to `bg_thresh_hi`, and the label 0.
    Foreground that reaches `bbox_thresh` gets four `targets`, which are the deltas to the closest
    object that is no crowd times `weights`, and four `target_weights` of 1. `slots` are the labels,
    but at most `box_classes` - 1, for ScatterToClasses. `originals` are the RoIs before scaling.
    """

    outputs = "sampled labels targets target_weights slots originals?"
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
        seeds: Spec,
        gt_boxes: Spec,
        is_crowd: Spec,
        gt_classes: Spec,
    ) -> None:
        self.check(rois, im_info, seeds, gt_boxes, is_crowd)
        expect_shape("The objects' classes", gt_classes, gt_boxes.shape[:1])
        require(self.rois_per_image >= self.fg_per_image, "fg_per_image exceeds rois_per_image.")
        require(0 < self.box_classes < 1 << 31, "box_classes must be a positive int32.")
        require(len(self.weights) == UPRIGHT, "weights must be 4 numbers.")

    def run(
        self,
        rois: Floats,
        im_info: Floats,
        seeds: Indices,
        gt_boxes: Floats,
        is_crowd: Flags,
        gt_classes: Indices,
    ) -> Arrays:
        return self.sample(best_matches, rois, im_info, seeds, gt_boxes, is_crowd, gt_classes)

    def sample(self, match: Matcher, *inputs: Array) -> tuple[Array, ...]:
        *scene, classes = inputs
        return _joined([self._from(c, match, classes) for c in self.candidates(match, *scene)])

    def _from(self, c: _Candidates, match: Matcher, classes: Array) -> Arrays:
        foreground = c.draw(np.flatnonzero(c.overlap >= self.fg_thresh), self.fg_per_image)
        is_background = (self.bg_thresh_lo <= c.overlap) & (c.overlap < self.bg_thresh_hi)
        background = c.draw(np.flatnonzero(is_background), self.rois_per_image - len(foreground))
        boxes = c.boxes.take(np.concatenate([foreground, background]), axis=0)
        labels = np.zeros(len(boxes), INT32)
        labels[: len(foreground)] = classes[c.match[foreground]]
        rows = np.flatnonzero((c.overlap[foreground] >= self.bbox_thresh) & (c.own > 0))
        _, goals = match(boxes[rows], c.boxes[: c.own])
        targets, weights = np.zeros((2, len(boxes), UPRIGHT), boxes.dtype)
        targets[rows], weights[rows] = encode(boxes[rows], c.boxes[goals], self.weights), 1
        slots = np.minimum(labels, self.box_classes - 1)
        return c.as_rois(boxes), labels, targets, weights, slots, boxes


class SampleKeypointRois(_Sampling):
    """Up to `fg_per_image` foreground RoIs of each image that hold a keypoint of their object.

    The first five inputs are those of SampleRois. `gt_keypoints` [objects, 3, K] has the rows x, y
    and visibility. Each RoI has K `locations`, which are cells of a square of `heatmap_size` over
    it, and K `location_weights`, which are 1 for a labelled keypoint inside it and else 0.
    """

    outputs = "sampled locations location_weights"
    heatmap_size: int = 56

    def infer(
        self,
        rois: Spec,
        im_info: Spec,
        seeds: Spec,
        gt_boxes: Spec,
        is_crowd: Spec,
        gt_keypoints: Spec,
    ) -> None:
        self.check(rois, im_info, seeds, gt_boxes, is_crowd)
        require(0 < self.heatmap_size <= 4096, "heatmap_size must be from 1 to 4096.")
        expect_rank("The keypoints", gt_keypoints, 3, 3)
        expect_shape("The keypoints", gt_keypoints, (gt_boxes.shape[0], 3, gt_keypoints.shape[2]))

    def run(
        self,
        rois: Floats,
        im_info: Floats,
        seeds: Indices,
        gt_boxes: Floats,
        is_crowd: Flags,
        gt_keypoints: Floats,
    ) -> Arrays:
        return self.sample(best_matches, rois, im_info, seeds, gt_boxes, is_crowd, gt_keypoints)

    def sample(self, match: Matcher, *inputs: Array) -> tuple[Array, ...]:
        *scene, keypoints = inputs
        return _joined([self._from(c, keypoints) for c in self.candidates(match, *scene)])

    def _from(self, c: _Candidates, keypoints: Array) -> Arrays:
        side, foreground = self.heatmap_size, np.flatnonzero(c.overlap >= self.fg_thresh)
        boxes, keypoints = c.boxes[foreground], keypoints[c.match[foreground]]
        points, low, high = keypoints[:, :2], boxes[:, :2, None], boxes[:, 2:, None]
        is_seen = (keypoints[:, 2] > 0) & ((low <= points) & (points <= high)).all(axis=1)
        chosen = c.draw(np.flatnonzero(is_seen.any(axis=1)), self.fg_per_image)
        cells = np.floor((points - low) * (side / np.maximum(high - low, 1e-6)))[chosen]
        columns, rows = np.minimum(cells, side - 1).transpose(1, 0, 2)
        locations = np.where(is_seen[chosen], side * rows + columns, 0).astype(INT32)
        weights = is_seen[chosen].astype(boxes.dtype)
        return c.as_rois(boxes[chosen]), locations.reshape(-1, 1), weights.reshape(-1, 1)
