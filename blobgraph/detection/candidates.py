"""All the boxes that may be objects, from every view of a picture."""

from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import clip
from blobgraph.detection import decoding
from blobgraph.detection.config import Config
from blobgraph.detection.decoding import BoxHeadOutput
from blobgraph.detection.model.inference import Nets
from blobgraph.detection.suppression import Candidates
from blobgraph.detection.views import View, views
from blobgraph.ops import Array


def find_candidates(nets: Nets, picture: Array, proposals: Array | None) -> Candidates:
    """They are in the picture's pixels, and cut to it."""
    config, aug = nets.config, nets.config.test.bbox_aug
    plain, *others = views(config.test, aug)
    in_turn = *others, plain  # the mask and keypoint heads begin with the plain view's features
    if config.has_roi_heads:
        seen = [(view, _box_head(nets, picture, view, proposals)) for view in in_turn]
        groups = [[one] for one in seen] if aug.is_union else [seen]
        found = Candidates.joined([_from_rois(picture, group, config) for group in groups])
    else:
        found = Candidates.joined([_from_anchors(nets, picture, view) for view in in_turn])
    return found._replace(boxes=clip(found.boxes, picture.shape[1::-1]))


def _from_anchors(nets: Nets, picture: Array, view: View) -> Candidates:
    outputs, scale = nets.run(picture, view, None)
    is_rpn = nets.config.model.rpn_only
    decode = decoding.best_proposals if is_rpn else decoding.retinanet_candidates
    found = decode(outputs, nets.config)
    return found._replace(boxes=view.undo(found.boxes / scale, picture))


def _box_head(nets: Nets, picture: Array, view: View, proposals: Array | None) -> BoxHeadOutput:
    shown = None if proposals is None else view.show(proposals, picture)
    (rois, probabilities, deltas), scale = nets.run(picture, view, shown)
    rows = np.flatnonzero(rois[:, 0] >= 0)  # without padding
    if proposals is not None and (grain := nets.config.dedup_boxes) > 0:
        # As in Detectron, the first of the RoIs that cover the same cells stands for them all.
        cells = np.round(rois * grain)
        _, first, which = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        rows = first[which.ravel()]
    return BoxHeadOutput(rois[rows, 1:] / scale, probabilities[rows], deltas[rows])


def _from_rois(
    picture: Array, seen: Sequence[tuple[View, BoxHeadOutput]], config: Config
) -> Candidates:
    """From one view, or from several of the same RoIs, of which the last is the plain one."""
    aug = config.test.bbox_aug
    scoring, placing = (seen if x == "AVG" else seen[-1:] for x in (aug.score_heur, aug.coord_heur))
    probabilities = np.mean([output.probabilities for _, output in scoring], axis=0)
    rows, classes = decoding.likely(probabilities, config.test.score_thresh)
    boxes = [view.undo(output.boxes(rows, classes, config), picture) for view, output in placing]
    return Candidates(np.mean(boxes, axis=0), probabilities[rows, classes], classes)
