"""Region proposals: making them from anchors, and sharing them among a pyramid's levels."""

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size
from blobgraph.ops.detection import geometry
from blobgraph.ops.detection.boxes import (
    BoxDecoder,
    BoxOperator,
    check_finite,
    check_image_info,
    check_scores,
    expect_rois,
)
from blobgraph.ops.detection.geometry import ROTATED, UPRIGHT
from blobgraph.ops.detection.suppression import overlaps_among, ranked_as_in_caffe2, suppress


class GenerateProposals(BoxDecoder):
    """RoIs and their scores, from scores [N, A, H, W] and deltas [N, 4A, H, W] for A anchors.

    The anchors repeat every 1 / `spatial_scale` pixels. For each image, the `pre_nms_topN` best are
    moved and cut to it. Those under `min_size` original pixels, or that overlap a better one by
    more than `nms_thresh`, are dropped, and the `post_nms_topN` best remain. Anchors of five
    numbers give rotated boxes.
    """

    outputs = "rois roi_scores"
    spatial_scale: float = 1 / 16
    pre_nms_topN: int = 6000
    post_nms_topN: int = 300
    nms_thresh: float = 0.7
    min_size: float = 16.0

    def infer(self, scores: Spec, deltas: Spec, im_info: Spec, anchors: Spec) -> None:
        require(self.spatial_scale > 0, "spatial_scale must be positive.")
        expect_rank("The scores", scores, 4, 4)
        batch, count, *grid = scores.shape
        size = ROTATED if anchors.shape[1:] == (ROTATED,) else UPRIGHT
        expect_shape("The anchors", anchors, (count, size))
        expect_shape("The deltas", deltas, (batch, count * size, *grid))
        expect_shape("im_info", im_info, (batch, 3))

    def run(self, scores: Floats, deltas: Floats, im_info: Floats, anchors: Floats) -> Arrays:
        check_finite("Anchor", anchors)
        check_image_info(im_info)
        check_scores(scores)
        rois, best = [np.zeros((0, anchors.shape[1] + 1), scores.dtype)], [scores.ravel()[:0]]
        for image, info in enumerate(im_info):
            starts, moves, box_scores = self.best_anchors(scores[image], deltas[image], anchors)
            require(not np.isnan(moves).any(), "A delta is NaN.")
            size, least = info[1::-1], self.min_size * info[2]
            boxes = self.clip(self.decode(starts, moves), size)
            centres, sizes = geometry.centres_and_sizes(boxes, self.legacy_plus_one)
            is_usable = ((sizes >= least) & (centres < size)).all(axis=1)
            overlaps = overlaps_among(boxes, self.legacy_plus_one)
            kept = suppress(overlaps, is_usable.nonzero()[0], self.nms_thresh, self.post_nms_topN)
            rois.append(np.insert(boxes[kept], 0, image, axis=1))
            best.append(box_scores[kept])
        return np.concatenate(rois), np.concatenate(best)

    def best_anchors(self, scores: Array, deltas: Array, cell: Array) -> Arrays:
        """`geometry.best_anchors`, with equal scores in Caffe2's order."""
        kinds, rows, columns = scores.shape
        best = ranked_as_in_caffe2(scores.ravel(), self.pre_nms_topN)
        kind, place = np.divmod(best, rows * columns)
        starts = geometry.anchors_at(cell, 1 / self.spatial_scale, place * kinds + kind, columns)
        moves = deltas.reshape(*cell.shape, rows * columns)[kind, :, place]
        return starts, moves, scores.ravel()[best]


class _Collecting(BoxOperator):
    rpn_min_level: int = 2
    rpn_max_level: int = 6
    rpn_post_nms_topN: int = 2000

    def collected_spec(self, *inputs: Spec) -> Spec:
        levels = self.rpn_max_level - self.rpn_min_level + 1
        require(
            levels > 0 and len(inputs) == 2 * levels,
            f"It takes the RoIs of each level from {self.rpn_min_level} to {self.rpn_max_level} "
            f"and then their scores, but was given {len(inputs)} inputs.",
        )
        for rois, scores in zip(inputs[:levels], inputs[levels:]):
            expect_rois(rois)
            expect_size("A level's scores", scores, rois.shape[0])
        count = sum(scores.size for scores in inputs[levels:])
        most = self.rpn_post_nms_topN if self.rpn_post_nms_topN > 0 else count
        # Not `smallest`: there are nearly always enough, and all later shapes are then fixed.
        return inputs[0].with_shape(min(count, most), 1 + UPRIGHT)

    def collect(self, *inputs: Array) -> Result:
        levels = len(inputs) // 2
        scores = np.concatenate(inputs[levels:], axis=None)
        check_scores(scores)
        return np.concatenate(inputs[:levels])[geometry.best_first(scores, self.rpn_post_nms_topN)]


class _Distributing(BoxOperator):
    roi_min_level: int = 2
    roi_max_level: int = 5
    roi_canonical_level: int = 4
    roi_canonical_scale: float = 224

    def check_levels(self, other_outputs: int) -> None:
        levels = self.roi_max_level - self.roi_min_level + 1
        require(self.roi_canonical_scale > 0, "roi_canonical_scale must be positive.")
        require(
            levels > 0 and len(self.output_names) == levels + other_outputs,
            f"It gives the RoIs of each level from {self.roi_min_level} to {self.roi_max_level} "
            f"and {other_outputs} more, but was given {len(self.output_names)} outputs.",
        )

    def distribute(self, rois: Array) -> Arrays:
        check_finite("RoI", rois)
        levels = range(self.roi_min_level, self.roi_max_level + 1)
        canonical = self.roi_canonical_level, self.roi_canonical_scale
        return geometry.distribute(rois, levels, *canonical, self.legacy_plus_one)


class CollectRpnProposals(_Collecting):
    """The `rpn_post_nms_topN` best RoIs of all levels and images, best first.

    The inputs are each level's RoIs, from `rpn_min_level` to `rpn_max_level`, then their scores.
    """

    outputs = "rois"

    def infer(self, *rois_then_scores: Spec) -> Specs:
        return self.collected_spec(*rois_then_scores)

    def run(self, *rois_then_scores: Floats) -> Result:
        return self.collect(*rois_then_scores)


class DistributeFpnProposals(_Distributing):
    """The RoIs of each level from `roi_min_level` to `roi_max_level`, then the way back.

    A RoI whose side is `roi_canonical_scale` goes to `roi_canonical_level`, and each doubling adds
    one. BatchPermutation by the last output puts the concatenated levels in the original order.
    """

    outputs = "levels_then_order*"

    def infer(self, rois: Spec) -> None:
        expect_rois(rois)
        self.check_levels(other_outputs=1)

    def run(self, rois: Floats) -> Arrays:
        return self.distribute(rois)


class CollectAndDistributeFpnRpnProposals(_Collecting, _Distributing):
    """The output of CollectRpnProposals, followed by those of DistributeFpnProposals on it."""

    outputs = "rois levels_then_order*"

    def infer(self, *rois_then_scores: Spec) -> None:
        self.collected_spec(*rois_then_scores)
        self.check_levels(other_outputs=2)

    def run(self, *rois_then_scores: Floats) -> Arrays:
        rois = self.collect(*rois_then_scores)
        return [rois, *self.distribute(rois)]
