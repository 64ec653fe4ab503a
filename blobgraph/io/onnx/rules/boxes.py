"""Moving, suppressing and sorting upright boxes. Each is x1, y1, x2, y2 along the last axis."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import INT32, INT64, Shaped, Spec
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.rules.indexing import ends_of, scattered
from blobgraph.io.onnx.rules.regions import images_and_boxes
from blobgraph.io.onnx.terms import END, Operand, Size, Term, constant, count_to, integers, joined

_LARGEST_GROWTH = math.log(1000 / 16)
_UPRIGHT_ONLY = "not for rotated boxes"


def _corner_and_size(op: Any, boxes: Term) -> tuple[Term, Term]:
    corner = boxes.sliced(-1, 0, 2)
    return corner, boxes.sliced(-1, 2) - corner + int(op.legacy_plus_one)


def _moved(op: Any, boxes: Term, deltas: Term, image_sizes: Term) -> Term:
    """The boxes moved by the deltas and clipped to the images, whose sizes are (height, width)."""
    (corner, size), extra = _corner_and_size(op, boxes), int(op.legacy_plus_one)
    centre = corner + size / 2 + deltas.sliced(-1, 0, 2) * size
    reach = size * deltas.sliced(-1, 2).op("Min", _LARGEST_GROWTH).op("Exp") / 2
    limits = image_sizes.op("Gather", [1, 0, 1, 0], axis=-1) - extra
    return joined([centre - reach, centre + reach - extra], -1).op("Min", limits).op("Max", 0)


def _best(scores: Term, most: int) -> list[Term]:
    """The highest along the last axis, or all if `most` is not positive; and their positions."""
    count = scores.op("Shape", start=-1)
    return scores.ops("TopK", [scores.dtype, INT64], count.op("Min", most) if most > 0 else count)


def _survivors(op: Any, boxes: Term, scores: Term, least: float, overlap: float, most: int) -> Term:
    """Of boxes [lists, count, 4], pairs of a list and a position: by list, and then best first."""
    corner, size = _corner_and_size(op, boxes)
    spans = joined([corner, corner + size.op("Max", 0)], -1)
    limits = [most if most > 0 else END >> 32], min(max(overlap, 0), 1), least
    (kept,) = spans.ops("NonMaxSuppression", [INT64], scores.widened(1), *limits)
    return kept.op("Gather", [0, 2], axis=1)


def _tally(ids: Term, count: Size) -> Term:
    return ids.widened(1).op("Equal", count_to(count)).cast(INT64).reduced("Sum", [0])


@converts("BBoxTransform")
def transform(op: Any, rois: Operand, deltas: Operand, im_info: Operand) -> list[Term]:
    require(not op.rotated, _UPRIGHT_ONLY)
    images, boxes = images_and_boxes(rois)
    infos = im_info.op("Gather", images).widened(1)
    scales, weights = infos.sliced(2, 2), constant(np.array(op.weights, rois.dtype))
    by_class = deltas.reshaped(rois.sizes[0], deltas.sizes[1] // 4, 4) / weights
    moved = _moved(op, boxes.widened(1) / scales, by_class, (infos / scales + 0.5).op("Floor"))
    moved = moved * (scales if op.apply_scale else 1)
    return [moved.reshaped(*deltas.sizes), _tally(images, im_info.sizes[0])]


@converts(
    "GenerateProposals",
    guess=lambda op, some, x, *_: [Spec((some, 5), x.dtype), Spec((some,), x.dtype)],
)
def propose(
    op: Any, scores: Operand, deltas: Operand, im_info: Operand, anchors: Operand
) -> list[Term]:
    require(anchors.fixed(1) == (4,), _UPRIGHT_ONLY)
    (batch, _, height, width), (kinds,) = scores.sizes, scores.fixed(1)
    count = height * width * kinds
    best, at = _best(scores.transposed(0, 2, 3, 1).reshaped(batch, count), op.pre_nms_topN)
    cells = joined(
        [(at // kinds).op("Mod", width).widened(2), (at // (kinds * width)).widened(2)] * 2, 2
    )
    placed = anchors.op("Gather", at.op("Mod", kinds)) + cells.cast(anchors.dtype) * (
        1 / op.spatial_scale
    )
    moves = deltas.transposed(0, 2, 3, 1).reshaped(batch, count, 4)
    infos = im_info.widened(1)
    boxes = _moved(op, placed, moves.op("GatherND", at.widened(2), batch_dims=1), infos)
    corner, size = _corner_and_size(op, boxes)
    is_inside = (corner + size / 2).op("Less", infos.op("Gather", [1, 0], axis=2))
    is_usable = size.op("GreaterOrEqual", infos.sliced(2, 2) * op.min_size).op("And", is_inside)
    # Ranks stand in for the scores, which may tie or be negative.
    ranks = (count - count_to(at.op("Shape", start=1))).cast(scores.dtype)
    ranks = ranks.where(is_usable.at(2, 0).op("And", is_usable.at(2, 1)), 0)
    kept = _survivors(op, boxes, ranks, 0.5, op.nms_thresh, op.post_nms_topN)
    rois = joined([kept.sliced(1, 0, 1).cast(scores.dtype), boxes.op("GatherND", kept)], 1)
    return [rois, best.op("GatherND", kept)]


def _detections(
    op: Any, some: int, scores: Shaped, _: Shaped, splits: Shaped | None = None
) -> list[Spec]:
    images = 1 if splits is None else splits.size
    floats = (Spec(shape, scores.dtype) for shape in [(some,), (some, 4), (some,), (images,)])
    return [*floats, Spec((some,), INT32), Spec((images, scores.shape[1]), INT32)]


@converts("BoxWithNMSLimit", guess=_detections)
def detect(
    op: Any, scores: Operand, boxes: Operand, batch_splits: Operand | None = None
) -> list[Term]:
    """Each class of each image is a list for ONNX, in which other images' rows score too low."""
    require(not op.rotated, _UPRIGHT_ONLY)
    require(not op.soft_nms_enabled, "not for soft suppression")
    rows, (classes,), first = scores.sizes[0], scores.fixed(1), int(op.input_boxes_include_bg_cls)
    splits = integers([rows]) if batch_splits is None else batch_splits.as_vector().cast(INT64)
    ends, images, kinds = ends_of(splits), splits.op("Shape"), classes - 1
    starts = ends - splits
    is_own = count_to(rows).op("GreaterOrEqual", starts.widened(1, 2))
    is_own = is_own.op("And", count_to(rows).op("Less", ends.widened(1, 2)))
    columns = scores.reshaped(rows, classes).sliced(1, first, first + kinds).transposed(1, 0)
    lists = columns.where(is_own, -np.inf).reshaped(images * kinds, rows)
    shapes = boxes.reshaped(rows, *op.box_layout(classes)).transposed(1, 0, 2)
    shapes = shapes if op.cls_agnostic_bbox_reg else shapes.sliced(0, first)
    shapes = shapes.op("Expand", [images, kinds, rows, 4]).reshaped(images * kinds, rows, 4)
    found = _survivors(op, shapes, lists, op.score_thresh, op.nms, op.detections_per_im)

    is_in_image = count_to(images).widened(1).op("Equal", found.at(1, 0) // kinds)
    top, at = _best(lists.op("GatherND", found).where(is_in_image, -np.inf), op.detections_per_im)
    votes = top.op("Greater", -np.inf).cast(INT64).op("Reshape", [-1])
    is_kept = scattered(votes, at.op("Reshape", [-1]), [found.op("Shape", end=1)])
    found = found.op("Gather", is_kept.op("NonZero").op("Squeeze", [0]))
    image, kind = found.at(1, 0) // kinds, found.at(1, 0).op("Mod", kinds)
    return [
        lists.op("GatherND", found),
        shapes.op("GatherND", found),
        kind + int(op.output_classes_include_bg_cls),
        _tally(image, images),
        found.at(1, 1) - starts.op("Gather", image),
        _tally(image * classes + kind + 1, images * classes).reshaped(images, classes),
    ]


def _collected(op: Any, some: int, first: Shaped, *_: Shaped) -> list[Spec]:
    return [Spec((some, 5), first.dtype)]


@converts("CollectRpnProposals", guess=_collected, is_capped=True)
def collect(op: Any, *inputs: Operand) -> Term:
    levels = len(inputs) // 2
    scores = joined([each.as_vector() for each in inputs[levels:]], 0)
    return joined(inputs[:levels], 0).op("Gather", _best(scores, op.rpn_post_nms_topN)[1])


def _levels(op: Any) -> range:
    return range(op.roi_min_level, op.roi_max_level + 1)


def _shared_out(op: Any, some: int, rois: Shaped) -> Sequence[Spec]:
    """Stand-in shapes for the levels. Their rows add up to the RoIs', so they can be joined."""
    count, whole = len(_levels(op)), rois.shape[0]
    others = [some // count] * (count - 1)
    rows = [whole - sum(others) if whole >= some else some, *others]
    return [*(Spec((n, 5), rois.dtype) for n in rows), Spec((whole,), INT32)]


@converts("DistributeFpnProposals", guess=_shared_out)
def distribute(op: Any, rois: Term) -> list[Term]:
    size = _corner_and_size(op, rois.sliced(1, 1))[1]
    ratios = (size.at(1, 0) * size.at(1, 1)).op("Max", 0).op("Sqrt") / op.roi_canonical_scale + 1e-6
    levels = sum(
        (
            ratios.op("GreaterOrEqual", 2.0 ** (n - op.roi_canonical_level)).cast(INT64)
            for n in _levels(op)[1:]
        ),
        constant(np.array(op.roi_min_level, INT64)).op("Expand", ratios.op("Shape")),
    )
    picks = [levels.op("Equal", level).op("NonZero").op("Squeeze", [0]) for level in _levels(op)]
    count = ratios.op("Shape")
    return [
        *(rois.op("Gather", each) for each in picks),
        scattered(count_to(count), joined(picks, 0), [count]),
    ]


def _collected_and_shared_out(op: Any, some: int, *inputs: Shaped) -> Sequence[Spec]:
    (rois,) = _collected(op, some, *inputs)
    return [rois, *_shared_out(op, some, rois)]


@converts("CollectAndDistributeFpnRpnProposals", guess=_collected_and_shared_out)
def collect_and_distribute(op: Any, *inputs: Operand) -> list[Term]:
    rois = collect(op, *inputs)
    return [rois, *distribute(op, rois)]
