"""From the heads' outputs to boxes and keypoints."""

import numpy as np

from blobgraph.boxes import clip, decode, nms, soft_nms
from blobgraph.detection.config import Config
from blobgraph.experiments import opencv
from blobgraph.ops import Array

_LOWEST_SOFT_SCORE = 1e-4


def final_boxes(
    proposals: Array, probabilities: Array, deltas: Array, size: tuple[int, ...], config: Config
) -> tuple[Array, Array, Array]:
    """Boxes, scores and classes, given proposals in an image of this (height, width)."""
    model, test = config.model, config.test
    classes, rows = np.nonzero(probabilities.T[1:] > test.score_thresh)
    classes = (classes + 1).astype(np.int32)
    boxes, scores = proposals[rows], probabilities[rows, classes]
    if test.bbox_reg:
        slots = np.minimum(classes, model.box_classes - 1)
        moves = deltas.reshape(len(deltas), model.box_classes, 4)[rows, slots]
        boxes = decode(boxes, moves, model.bbox_reg_weights, config.bbox_xform_clip)
    boxes = clip(boxes, size[::-1])
    if (soft := test.soft_nms).enabled:
        for members in (classes == number for number in np.unique(classes)):
            scores[members] = soft_nms(
                boxes[members],
                scores[members],
                test.nms,
                method=soft.method,
                sigma=soft.sigma,
                min_score=_LOWEST_SOFT_SCORE,
            )
        kept = np.flatnonzero(scores >= _LOWEST_SOFT_SCORE)
    else:
        kept = nms(boxes, scores, test.nms, groups=classes)
    if 0 < test.detections_per_im < len(kept):
        kept = kept[scores[kept] >= np.sort(scores[kept])[-test.detections_per_im]]
    return boxes[kept], scores[kept], classes[kept]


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
