"""The operators that turn a model's outputs into its final boxes, for each family."""

from typing import Any

from blobgraph.detection.config import Config, Test
from blobgraph.detection.exported.convention import BOXES, CLASSES, INFO, SCORES
from blobgraph.detection.exported.retinanet import best_anchors
from blobgraph.detection.exported.translation import PortableNet, just_below
from blobgraph.detection.geometry import grids
from blobgraph.detection.suppression import LOWEST_SOFT_SCORE

# An im_info with which BBoxTransform cuts off nothing that counts.
_ENDLESS_PICTURE = [[1e6, 1e6, 1]]


def add_final_boxes(portable: PortableNet, config: Config) -> None:
    """Write the blobs SCORES, BOXES and CLASSES."""
    rule: dict[str, Any]
    if config.retinanet.retinanet_on:
        scores, boxes = _retinanet_candidates(portable, config)
        rule = _suppression(config.test) | {"score_thresh": 0.0, "cls_agnostic_bbox_reg": 1}
    elif config.model.rpn_only:
        scores, boxes = _proposals(portable, config)
        rule = {"nms": 1.0, "score_thresh": -1.0, "cls_agnostic_bbox_reg": 1}
        rule["detections_per_im"] = config.test.rpn_post_nms_top_n
    else:
        scores, boxes = "cls_prob", _box_head_boxes(portable, config)
        is_agnostic = int(config.model.cls_agnostic_bbox_reg)
        rule = _suppression(config.test) | {"cls_agnostic_bbox_reg": is_agnostic}
    portable.net.BoxWithNMSLimit([scores, boxes], [SCORES, BOXES, CLASSES], **rule)


def _suppression(test: Test) -> dict[str, Any]:
    rule: dict[str, Any] = {
        "score_thresh": float(test.score_thresh),
        "detections_per_im": test.detections_per_im,
    }
    if not test.soft_nms.enabled:
        return rule | {"nms": just_below(test.nms)}
    return rule | {
        "nms": float(test.nms),
        "soft_nms_enabled": 1,
        "soft_nms_method": test.soft_nms.method,
        "soft_nms_sigma": float(test.soft_nms.sigma),
        "soft_nms_min_score_thres": LOWEST_SOFT_SCORE,
    }


def _moved(portable: PortableNet, inputs: list[Any], name: str, config: Config, **more: Any) -> Any:
    """BBoxTransform, unless the config asks to leave the boxes where they are."""
    boxes, deltas, info = inputs
    if not config.test.bbox_reg:
        deltas = portable.net.Scale(deltas, f"{deltas}_ignored", scale=0.0)
    return portable.net.BBoxTransform([boxes, deltas, info], name, apply_scale=0, **more)


def _in_picture(portable: PortableNet, scaled: Any) -> Any:
    """The boxes in the picture's own pixels, and cut to it."""
    still = portable.net.ConstantFill(scaled, "no_deltas", value=0.0)
    return portable.net.BBoxTransform([scaled, still, INFO], "pred_bbox", apply_scale=0)


def _box_head_boxes(portable: PortableNet, config: Config) -> Any:
    deltas: Any = "bbox_pred"
    if config.model.cls_agnostic_bbox_reg:
        deltas = portable.net.Slice(deltas, "bbox_pred_foreground", starts=[0, 4], ends=[-1, -1])
    weights = list(map(float, config.model.bbox_reg_weights))
    return _moved(portable, ["rois", deltas, INFO], "pred_bbox", config, weights=weights)


def _proposals(portable: PortableNet, config: Config) -> tuple[Any, Any]:
    """Those of all levels, as candidates of one class."""
    net, suffixes = portable.net, [grid.suffix for grid in grids(config)]
    rois, scores = (
        portable.joined([name + suffix for suffix in suffixes], f"all_{name}", axis=0)
        for name in ("rpn_rois", "rpn_roi_probs")
    )
    column = net.ExpandDims(scores, "objectness", dims=[1])
    boxes = net.Slice(rois, "proposals", starts=[0, 1], ends=[-1, -1])
    return portable.joined([column, column], "cls_prob", axis=1), _in_picture(portable, boxes)


def _retinanet_candidates(portable: PortableNet, config: Config) -> tuple[Any, Any]:
    """As in Detectron, the anchors are moved before they are scaled back."""
    scores, anchors, deltas = best_anchors(portable, config)
    inputs = [anchors, deltas, portable.constant("endless_im_info", _ENDLESS_PICTURE)]
    return scores, _in_picture(portable, _moved(portable, inputs, "retnet_boxes", config))
