"""Non-maximum suppression as ONNX defines it."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT64, Array, Result
from blobgraph.ops.common import expect_rank, expect_shape, expect_size


class NonMaxSuppression(Operator):
    """The image, the class and the box of each one that greedy suppression keeps.

    `boxes` is [images, boxes, 4], as two opposite corners or with `center_point_box` as a centre
    and sizes. `scores` is [images, classes, boxes]. Each class keeps at most `limit` boxes, whose
    scores exceed `least_score` and whose overlaps do not exceed `most_overlap`.
    """

    center_point_box: bool = False

    def run(
        self,
        boxes: Floats,
        scores: Floats,
        limit: Indices,
        most_overlap: Floats,
        least_score: Floats,
    ) -> Result:
        expect_rank("The scores", scores, 3, 3)
        expect_shape("The boxes", boxes, (len(scores), scores.shape[2], 4))
        for setting in limit, most_overlap, least_score:
            expect_size("Each input after the scores", setting, 1)
        require(np.isfinite(boxes).all(), "The boxes must be finite.")
        a, b = boxes[..., :2], boxes[..., 2:]
        a, b = (a - b / 2, a + b / 2) if self.center_point_box else (a, b)
        low, high, kept = np.minimum(a, b), np.maximum(a, b), []
        for image, label in np.ndindex(scores.shape[:2]):
            left = np.argsort(-scores[image, label], kind="stable")
            left = left[scores[image, label, left] > least_score.item()]
            for _ in range(min(limit.item(), len(left))):
                if not left.size:
                    break
                kept.append((image, label, left[0]))
                is_covered = _overlaps(low[image, left], high[image, left]) > most_overlap.item()
                left = left[1:][~is_covered[1:]]
        return np.array(kept, INT64).reshape(-1, 3)

    gradient = no_gradient


def _overlaps(low: Array, high: Array) -> Result:
    """Of each box with the first: their intersection over their union."""
    areas = (high - low).prod(1)
    shared = (np.minimum(high, high[0]) - np.maximum(low, low[0])).clip(0).prod(1)
    return shared / (areas + areas[0] - shared)
