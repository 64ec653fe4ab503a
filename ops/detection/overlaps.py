"""Overlaps and non-maximum suppression of upright boxes, whose corners are inclusive."""

import numpy as np
from numpy.typing import ArrayLike

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import BOOL, Array, Spec
from blobgraph.ops.common import expect_shape
from blobgraph.ops.detection.boxes import check_finite, check_scores
from blobgraph.ops.detection.geometry import UPRIGHT, best_first, intersection_over_union
from blobgraph.ops.detection.suppression import SoftMethod, soften
from blobgraph.proto.caffe2_pb2 import DeviceOption
from blobgraph.runtime.calls import apply


def _count_boxes(role: str, boxes: Spec) -> int:
    require(boxes.shape[1:] == (UPRIGHT,), f"{role} must have a row (x1, y1, x2, y2) for each box.")
    return boxes.shape[0]


class BoxOverlaps(Operator):
    """The intersection over union of each box of `a`, in rows, with each box of `b`."""

    gradient = no_gradient

    def infer(self, a: Spec, b: Spec) -> Spec:
        return a.with_shape(_count_boxes("a", a), _count_boxes("b", b))

    def run(self, a: Floats, b: Floats) -> Array:
        check_finite("Box", a)
        check_finite("Box", b)
        return intersection_over_union(a[:, None], b)


def keep_greedily(boxes: Array, threshold: float, limit: int, groups: Array | None = None) -> Array:
    is_kept, left = np.zeros(len(boxes), bool), np.arange(len(boxes))
    for _ in range(limit if limit > 0 else len(boxes)):
        if not len(left):
            break
        best, left = left[0], left[1:]
        is_kept[best] = True
        is_close = intersection_over_union(boxes[best], boxes[left]) >= threshold
        left = left[~(is_close if groups is None else is_close & (groups[left] == groups[best]))]
    return is_kept


class SuppressBoxes(Operator):
    """Greedy non-maximum suppression: which of the boxes, given from best to worst, are kept.

    A box is dropped if it overlaps a kept one of its group by `threshold` or more, or if `limit`
    is positive and that many are kept already.
    """

    outputs = "is_kept"
    threshold: float = 0.5
    limit: int = 0
    gradient = no_gradient

    def infer(self, boxes: Spec, groups: Spec | None = None) -> Spec:
        count = _count_boxes("The boxes", boxes)
        if groups is not None:
            expect_shape("The groups", groups, (count,))
        return Spec((count,), BOOL)

    def run(self, boxes: Floats, groups: Indices | None = None) -> Array:
        check_finite("Box", boxes)
        return keep_greedily(boxes, self.threshold, self.limit, groups)


def overlaps(a: ArrayLike, b: ArrayLike, device_option: DeviceOption | None = None) -> Array:
    """The intersection over union of each box of `a`, in rows, with each box of `b`."""
    inputs = {"a": np.asarray(a, np.float32), "b": np.asarray(b, np.float32)}
    return apply("BoxOverlaps", inputs, device_option)


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float,
    *,
    groups: ArrayLike | None = None,
    limit: int = 0,
    device_option: DeviceOption | None = None,
) -> Array:
    """The positions, in rising order, of the boxes that `SuppressBoxes` keeps."""
    inputs, scores = {"boxes": np.asarray(boxes, np.float32)}, np.asarray(scores, np.float64)
    if groups is not None:
        inputs["groups"] = np.asarray(groups, np.int32)
    for name, array in inputs.items():
        require(array.shape[:1] == scores.shape, f"The {name} and the scores differ in number.")
    check_scores(scores)
    order = best_first(scores)
    inputs = {name: array[order] for name, array in inputs.items()}
    arguments = {"threshold": float(threshold), "limit": int(limit)}
    return np.sort(order[apply("SuppressBoxes", inputs, device_option, **arguments)])


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    threshold: float,
    *,
    method: SoftMethod = "linear",
    sigma: float = 0.5,
    min_score: float = 0.001,
) -> Array:
    """The scores after Soft-NMS. A box whose score is then under `min_score` counts as dropped.

    From the best box down, each multiplies the scores of the rest: by 1 - IoU where the IoU is
    over `threshold` ("linear"), or by exp(-IoU² / `sigma`) ("gaussian").
    """
    ious, lowered = overlaps(boxes, boxes), np.array(scores, np.float32)
    require(lowered.shape == ious.shape[:1], "The boxes and the scores differ in number.")
    require(method in ("linear", "gaussian"), f'method is "linear" or "gaussian", not {method!r}.')
    require(sigma > 0, f"sigma must be positive, not {sigma}.")
    check_scores(lowered)
    rows, rule = np.arange(len(lowered)), (method, threshold, sigma, min_score)
    soften(lambda one, others: ious[one][others], rows, lowered, *rule)
    return lowered
