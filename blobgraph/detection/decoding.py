"""From the nets' outputs to boxes and keypoints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.boxes import anchors_at, best_first, decode
from blobgraph.detection.config import Config
from blobgraph.detection.geometry import grids
from blobgraph.detection.suppression import Candidates
from blobgraph.experiments import opencv
from blobgraph.ops import Array


class BoxHeadOutput(NamedTuple):
    """A row for each RoI."""

    proposals: Array
    probabilities: Array
    deltas: Array

    def boxes(self, rows: Array, classes: Array, config: Config) -> Array:
        """Where these RoIs move to, if they are of these classes."""
        model, starts = config.model, self.proposals[rows]
        if not config.test.bbox_reg:
            return starts
        slots = np.minimum(classes, model.box_classes - 1)
        moves = self.deltas.reshape(len(self.deltas), model.box_classes, 4)[rows, slots]
        return decode(starts, moves, model.bbox_reg_weights, config.bbox_xform_clip)


def likely(probabilities: Array, threshold: float) -> tuple[Array, Array]:
    """The rows and classes of the probabilities above it, but for the background's."""
    classes, rows = np.nonzero(probabilities.T[1:] > threshold)
    return rows, (classes + 1).astype(np.int32)


def retinanet_candidates(outputs: Sequence[Array], config: Config) -> Candidates:
    """The best anchors of each level, moved by their deltas. They are in the net's pixels."""
    head, all_grids, parts = config.retinanet, grids(config), []
    for grid, probabilities, deltas in zip(all_grids, outputs, outputs[len(all_grids) :]):
        kinds, columns = len(grid.anchors), deltas.shape[3]
        cells, flat = deltas.shape[2] * columns, probabilities.ravel()
        # As in Detectron, the coarsest level has no threshold, so that each image gets a box.
        above = np.flatnonzero(flat > (0 if grid is all_grids[-1] else head.inference_th))
        best = above[best_first(flat[above], head.pre_nms_top_n)]
        kind, slot, cell = np.unravel_index(best, (kinds, config.model.num_classes - 1, cells))
        boxes = anchors_at(grid.anchors, grid.stride, cell * kinds + kind, columns)
        if config.test.bbox_reg:
            moves = deltas.reshape(kinds, 4, cells)[kind, :, cell]
            boxes = decode(boxes, moves, largest_growth=config.bbox_xform_clip)
        parts.append(Candidates(boxes, flat[best], (slot + 1).astype(np.int32)))
    return Candidates.joined(parts)


def best_proposals(outputs: Sequence[Array], config: Config) -> Candidates:
    """Those of all levels of an RPN, best first and in the net's pixels. All have the class 1."""
    levels = len(outputs) // 2
    rois, scores = np.concatenate(outputs[:levels]), np.concatenate(outputs[levels:]).ravel()
    best = best_first(scores, config.test.rpn_post_nms_top_n)
    best = best[rois[best, 0] >= 0]  # without padding
    return Candidates(rois[best, 1:], scores[best], np.ones(len(best), np.int32))


def find_all_keypoints(heatmaps: Array, boxes: Array, min_size: int) -> Array:
    """`find_keypoints` for each box."""
    found = [find_keypoints(*pair, min_size) for pair in zip(heatmaps, boxes)]
    return np.array(found, np.float32).reshape(len(boxes), 4, heatmaps.shape[1])


def find_keypoints(heatmaps: Array, box: Array, min_size: int) -> Array:
    """The rows x, y, logit and probability: each map's peak, once it is as large as the box."""
    cv2, size = opencv(), np.maximum(box[2:] - box[:2], 1)
    cells = np.maximum(np.ceil(size), min_size).astype(int)
    found = np.empty((4, len(heatmaps)), np.float32)
    for column, heatmap in zip(found.T, heatmaps):
        logits = cv2.resize(heatmap, tuple(cells.tolist()), interpolation=cv2.INTER_CUBIC)
        y, x = np.unravel_index(logits.argmax(), logits.shape)
        column[:2] = box[:2] + (np.array([x, y]) + 0.5) * size / cells
        column[2:] = logits[y, x], 1 / np.exp(logits - logits[y, x]).sum()
    return found
