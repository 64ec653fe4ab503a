"""Proposals in a fixed number of rows, so that making them does not end a segment.

A row that holds no RoI is padding: its image is -1, its box is zeros, and its score is -inf.
"""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import FLOAT32, Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.detection import geometry
from blobgraph.ops.detection.boxes import NO_IMAGE, check_finite, check_image_info, expect_rois
from blobgraph.ops.detection.geometry import LARGEST_GROWTH, UPRIGHT
from blobgraph.ops.detection.overlaps import keep_greedily
from blobgraph.sizes import smallest


class GeneratePaddedProposals(Operator):
    """Detectron's proposals, from scores [N, A, H, W] and deltas [N, 4A, H, W], with padding.

    `anchors` lists the corners of the A anchors of the top left cell, which repeat every `stride`
    pixels. Each image gets a row for each of its `pre_nms_topN` best anchors, which is moved and
    cut to the image. A box is dropped if it or its score is NaN, if it is under `min_size` original
    pixels, if it overlaps a better one by `nms_thresh` or more, or if `post_nms_topN` better ones
    remain. Its row then has the image -1 and the score -inf; see UnpadRois.
    """

    outputs = "rois roi_scores"
    anchors: tuple[float, ...]
    stride: float = 16.0
    pre_nms_topN: int = 6000
    post_nms_topN: int = 300
    nms_thresh: float = 0.7
    min_size: float = 0.0
    largest_growth: float = LARGEST_GROWTH
    gradient = no_gradient

    @property
    def cell(self) -> Array:
        return np.array(self.anchors, FLOAT32).reshape(-1, UPRIGHT)

    def rows_per_image(self, anchors: int) -> int:
        return smallest(self.pre_nms_topN, anchors) if self.pre_nms_topN > 0 else anchors

    def is_large(self, start: Result, end: Result, scale: Result) -> Result:
        """Whether a side of a box is long enough. One that is NaN is not."""
        return (end - start) / scale + 1 >= max(self.min_size, 1)

    def infer(self, scores: Spec, deltas: Spec, im_info: Spec) -> Specs:
        expect_rank("The scores", scores, 4, 4)
        batch, kinds, height, width = scores.shape
        require(
            kinds > 0 and len(self.anchors) == kinds * UPRIGHT,
            f"The scores are for {kinds} anchors, so `anchors` must have four numbers for each, "
            f"not {len(self.anchors)} in all.",
        )
        check_finite("Anchor", self.cell)
        require(0 < self.stride < np.inf, "stride must be positive.")
        require(self.nms_thresh > 0, "nms_thresh must be positive.")
        expect_shape("The deltas", deltas, (batch, kinds * UPRIGHT, height, width))
        expect_shape("im_info", im_info, (batch, 3))
        rows = batch * self.rows_per_image(kinds * height * width)
        return scores.with_shape(rows, 1 + UPRIGHT), scores.with_shape(rows, 1)

    def run(self, scores: Floats, deltas: Floats, im_info: Floats) -> Arrays:
        check_image_info(im_info)
        count = self.rows_per_image(scores.shape[1] * scores.shape[2] * scores.shape[3])
        rois = np.zeros((len(scores), count, 1 + UPRIGHT), scores.dtype)
        rois[..., 0], best = NO_IMAGE, np.full((len(scores), count), -np.inf, scores.dtype)
        for image, (height, width, scale) in enumerate(im_info):
            starts, moves, found = geometry.best_anchors(
                scores[image], deltas[image], self.cell, self.stride, count
            )
            boxes = geometry.decode(starts, moves, largest_growth=self.largest_growth)
            boxes = geometry.clip(boxes, (width, height))
            is_large = self.is_large(boxes[:, :2], boxes[:, 2:], scale).all(axis=1)
            rows = np.flatnonzero(is_large & (found > -np.inf))
            rows = rows[keep_greedily(boxes[rows], self.nms_thresh, self.post_nms_topN)]
            rois[image, rows] = np.insert(boxes[rows], 0, image, axis=1)
            best[image, rows] = found[rows]
        return rois.reshape(-1, 1 + UPRIGHT), best.reshape(-1, 1)


class UnpadRois(Operator):
    """The RoIs whose image is not -1, and the same rows of each further input."""

    outputs = "rois others*"
    gradient = no_gradient

    def infer(self, padded: Spec, *beside: Spec) -> None:
        expect_rois(padded)
        require(
            len(self.output_names) == len(self.input_names), "It gives an output for each input."
        )
        for name, rows in zip(self.input_names[1:], beside):
            require(rows.shape[:1] == padded.shape[:1], f'"{name}" needs a row for each RoI.')

    def run(self, padded: Floats, *beside: Array) -> Arrays:
        rows = np.flatnonzero(padded[:, 0] != NO_IMAGE)
        return [x.take(rows, axis=0) for x in (padded, *beside)]
