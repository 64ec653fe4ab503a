"""Boxes, and moving them by predicted deltas.

An upright box is (x1, y1, x2, y2). A rotated one is (centre x, centre y, width, height, angle),
with the angle in degrees, anticlockwise. `im_info` has a row (height, width, scale) for each image.
"""

from collections.abc import Sequence

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, holds, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection import geometry
from blobgraph.ops.detection.geometry import ROTATED, UNIT_WEIGHTS, UPRIGHT
from blobgraph.proto.dtypes import widened

NO_IMAGE = -1
"""The image of a row that holds no RoI, but is padding."""


def rounded_away(corners: Array) -> Array:
    """The nearest whole numbers. Halves go away from zero."""
    whole: Array = np.trunc(corners + np.where(corners < 0, -0.5, 0.5))
    return whole


def check_finite(role: str, rows: Array) -> None:
    if not holds(is_finite := np.isfinite(rows)):
        at = np.argwhere(~is_finite)[0, 0]
        raise Error(f"{role} {at}, {rows[at].tolist()}, is not finite.")


def expect_rois(rois: Shaped, role: str = "The RoIs") -> None:
    expect_rank(role, rois, 2, 2)
    expect_shape(role, rois, (rois.shape[0], 1 + UPRIGHT))


def check_scores(scores: Array) -> None:
    require(not np.isnan(scores).any(), "A score is NaN.")


def image_numbers(rois: Array, box_size: int, images: int, lowest: int = 0) -> Array:
    """The image of each RoI: its first column if it has one beside its box, or else 0."""
    numbers = rois[:, 0] if rois.shape[1] > box_size else np.zeros(len(rois))
    is_valid = (numbers >= lowest) & (numbers < images) & (np.floor(numbers) == numbers)
    if not holds(is_valid):
        at = is_valid.argmin()
        raise Error(f"RoI {at} is said to lie in image {numbers[at]:g} of a batch of {images}.")
    return numbers.astype(np.intp)


def check_image_info(im_info: Array) -> None:
    if not holds(is_valid := (np.isfinite(im_info) & (im_info > 0)).all(axis=1)):
        row = im_info[is_valid.argmin()].tolist()
        raise Error(f"im_info must hold a positive height, width and scale, but has {row}.")


class BoxOperator(Operator, abstract=True):
    """With `legacy_plus_one`, corners are inclusive, so that a width is x2 - x1 + 1."""

    legacy_plus_one: bool = True
    gradient = no_gradient


class BoxDecoder(BoxOperator, abstract=True):
    angle_bound_on: bool = True
    angle_bound_lo: int = -90
    angle_bound_hi: int = 90
    clip_angle_thresh: float = 1.0

    def decode(self, boxes: Array, deltas: Array, weights: Sequence[float] = UNIT_WEIGHTS) -> Array:
        moved = geometry.decode(boxes, deltas, weights, inclusive=self.legacy_plus_one)
        if boxes.shape[-1] == ROTATED and self.angle_bound_on:
            return np.concatenate([moved[..., :4], self._bounded(moved[..., 4:])], axis=-1)
        return moved

    def _bounded(self, angles: Array) -> Result:
        low, high = self.angle_bound_lo, self.angle_bound_hi
        period = high - low
        require(period > 0 and period % 180 == 0, "The angle's bounds must be 180 or 360 apart.")
        turns = np.ceil(np.maximum(low - angles, 0) / period)
        return angles + period * (turns - np.ceil(np.maximum(angles - high, 0) / period))

    def clip(self, boxes: Array, image_sizes: Array) -> Result:
        """Cut boxes to a (width, height). Rotated ones are cut only if they are nearly upright."""
        inclusive = self.legacy_plus_one
        if boxes.shape[-1] == UPRIGHT:
            return geometry.clip(boxes, image_sizes, inclusive)
        centres, reach, angles = boxes[..., :2], (boxes[..., 2:4] - inclusive) / 2, boxes[..., 4:]
        cut = self.clip(np.concatenate([centres - reach, centres + reach], axis=-1), image_sizes)
        sizes = geometry.sizes_of(cut, inclusive)
        cut = np.concatenate([(cut[..., :2] + cut[..., 2:]) / 2, sizes, angles], axis=-1)
        return np.where(np.abs(angles) <= self.clip_angle_thresh, cut, boxes)


class BBoxTransform(BoxDecoder):
    """Each RoI moved by each class's deltas, divided by `weights`, and cut to its image.

    A RoI is a box, after its image's number if there are several. The boxes are in the pixels of
    the scaled image with `apply_scale`, and else in those of the original. `batch_splits` counts
    each image's RoIs.
    """

    outputs = "boxes batch_splits?"
    weights: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    apply_scale: bool = True
    rotated: bool = False

    def infer(self, rois: Spec, deltas: Spec, im_info: Spec) -> Specs:
        size = ROTATED if self.rotated else UPRIGHT
        for role, spec in (("The RoIs", rois), ("The deltas", deltas), ("im_info", im_info)):
            expect_rank(role, spec, 2, 2)
        require(rois.shape[1] in (size, size + 1), f"A RoI must have {size} or {size + 1} numbers.")
        require(
            deltas.shape[0] == rois.shape[0] and deltas.shape[1] % size == 0,
            f"The deltas must have a row for each RoI, with {size} numbers for each class.",
        )
        expect_shape("im_info", im_info, (im_info.shape[0], 3))
        require(len(self.weights) == 4 and all(self.weights), "weights must be 4 nonzero numbers.")
        return deltas, Spec(im_info.shape[:1], widened(deltas.dtype))

    def run(self, rois: Floats, deltas: Floats, im_info: Floats) -> Arrays:
        size = ROTATED if self.rotated else UPRIGHT
        check_finite("RoI", rois)
        check_image_info(im_info)
        lies_in = image_numbers(rois, size, len(im_info))[:, None] == np.arange(len(im_info))
        infos = np.where(lies_in[..., None], im_info, 0).sum(axis=1, keepdims=True)
        scales = np.where(np.arange(size) < UPRIGHT, infos[..., 2:], 1)  # an angle has no scale
        boxes = rois[:, None, -size:] / scales
        by_class = deltas.reshape(len(rois), deltas.shape[1] // size, size)
        original_sizes = np.floor(infos[..., 1::-1] / infos[..., 2:] + 0.5)
        moved = self.clip(self.decode(boxes, by_class, self.weights), original_sizes)
        moved = moved * scales if self.apply_scale else moved
        return moved.reshape(deltas.shape), lies_in.sum(axis=0)
