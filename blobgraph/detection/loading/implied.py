"""The settings that the names and shapes of an R-CNN's weights imply, and those they leave open."""

import math
import re
from collections.abc import Mapping
from typing import Any

from blobgraph.detection.config import Config
from blobgraph.errors import Error, require
from blobgraph.ops import Array

Settings = dict[str, Any]
Shapes = Mapping[str, tuple[int, ...]]

_DEPTHS = {(2, 2): 18, (6, 2): 34, (6, 3): 50, (23, 3): 101, (36, 3): 152}
"""By the blocks in stage 4, and the convolutions in a block."""

# Any values work with any weights. These are the ones of Detectron's baselines.
_CHOICES = {"TEST.NMS": 0.5, "TEST.RPN_PRE_NMS_TOP_N": 1000, "TEST.RPN_POST_NMS_TOP_N": 1000}


def implied_settings(weights: Mapping[str, Array]) -> tuple[Settings, Settings]:
    """What the weights tell, and what they cannot, each with its value in Detectron's baselines."""
    shapes = {name: array.shape for name, array in weights.items()}
    require(
        any(name.startswith(("fpn_", "conv_rpn", "cls_score")) for name in shapes),
        "It holds no detector. If it is a backbone, `detect train` can start from it.",
    )
    try:
        parts = [part(shapes) for part in (_body, _box_head, _mask_head, _keypoint_head)]
    except (LookupError, ArithmeticError, ValueError):
        raise Error(
            "It records no config, and shapes tell only that of a Faster, Mask or Keypoint "
            "R-CNN with a feature pyramid. Give the model's YAML file with --config."
        ) from None
    told, untold = ({key: x for part in side for key, x in part.items()} for side in zip(*parts))
    return _CHOICES | told, untold


def _numbers(shapes: Shapes, pattern: str) -> list[int]:
    return sorted(int(found[1]) for name in shapes if (found := re.fullmatch(pattern, name)))


def _body(shapes: Shapes) -> tuple[Settings, Settings]:
    blocks = len(_numbers(shapes, r"res4_(\d+)_branch2a_bn_s"))
    depth = _DEPTHS[blocks, 2 + ("res2_0_branch2c_w" in shapes)]
    inner, width, *_ = shapes["res2_0_branch2b_w"]
    (lowest,), usual = _numbers(shapes, r"conv_rpn_fpn(\d)_w"), Config()
    told = {
        "MODEL.FASTER_RCNN": True,
        "MODEL.CONV_BODY": f"FPN.add_fpn_ResNet{depth}_conv5_body",
        "RESNETS.NUM_GROUPS": inner // width,
        "RESNETS.WIDTH_PER_GROUP": width,
        **dict.fromkeys(["FPN.FPN_ON", "FPN.MULTILEVEL_ROIS", "FPN.MULTILEVEL_RPN"], True),
        "FPN.DIM": shapes[f"conv_rpn_fpn{lowest}_w"][0],
        "FPN.RPN_MIN_LEVEL": lowest,
    }
    untold: Settings = {
        "TEST.SCALE": 800,
        "TEST.MAX_SIZE": 1333,
        "PIXEL_MEANS": usual.pixel_means,
        "FPN.RPN_ANCHOR_START_SIZE": usual.fpn.rpn_anchor_start_size,
        "FPN.RPN_ASPECT_RATIOS": usual.fpn.rpn_aspect_ratios,
        "FPN.RPN_MAX_LEVEL": usual.fpn.rpn_max_level,
        "FPN.ROI_CANONICAL_SCALE": usual.fpn.roi_canonical_scale,
    }
    return told, untold | ({"RESNETS.STRIDE_1X1": inner == width} if depth >= 50 else {})


def _pooling(section: str, **others: Any) -> Settings:
    usual = {"ROI_XFORM_METHOD": "RoIAlign", "ROI_XFORM_SAMPLING_RATIO": 2} | others
    return {f"{section}.{key}": value for key, value in usual.items()}


def _box_head(shapes: Shapes) -> tuple[Settings, Settings]:
    (classes, width), (_, features) = shapes["cls_score_w"], shapes["fc6_w"]
    (level,) = _numbers(shapes, r"conv_rpn_fpn(\d)_w")
    told = {
        "MODEL.NUM_CLASSES": classes,
        "MODEL.CLS_AGNOSTIC_BBOX_REG": shapes["bbox_pred_w"][0] != 4 * classes,
        "FAST_RCNN.MLP_HEAD_DIM": width,
        "FAST_RCNN.ROI_XFORM_RESOLUTION": math.isqrt(
            features // shapes[f"conv_rpn_fpn{level}_w"][0]
        ),
    }
    return told, {"MODEL.BBOX_REG_WEIGHTS": Config().model.bbox_reg_weights} | _pooling("FAST_RCNN")


def _mask_head(shapes: Shapes) -> tuple[Settings, Settings]:
    if "mask_fcn_logits_w" not in shapes:
        return {}, {}
    kinds, width, *_ = shapes["mask_fcn_logits_w"]
    ending = {2: "", 4: "4convs"}[len(_numbers(shapes, r"_\[mask\]_fcn(\d)_w"))]
    told = {
        "MODEL.MASK_ON": True,
        "MRCNN.ROI_MASK_HEAD": f"mask_rcnn_heads.mask_rcnn_fcn_head_v1up{ending}",
        "MRCNN.DIM_REDUCED": width,
        "MRCNN.CLS_SPECIFIC_MASK": kinds > 1,
    }
    return told, _pooling("MRCNN", ROI_XFORM_RESOLUTION=14, RESOLUTION=28, DILATION=1)


def _keypoint_head(shapes: Shapes) -> tuple[Settings, Settings]:
    if "conv_fcn1_w" not in shapes:
        return {}, {}
    name = "kps_score_lowres" if "kps_score_lowres_w" in shapes else "kps_score"
    width, _, _, kernel = shapes["conv_fcn1_w"]
    last_kernel = shapes[f"{name}_w"][-1]
    factor = 1 if name == "kps_score" else shapes.get("kps_score_w", (4,))[-1] // 2
    told = {
        "MODEL.KEYPOINTS_ON": True,
        "KRCNN.NUM_KEYPOINTS": shapes[f"{name}_b"][0],
        "KRCNN.NUM_STACKED_CONVS": len(_numbers(shapes, r"conv_fcn(\d+)_w")),
        "KRCNN.CONV_HEAD_DIM": width,
        "KRCNN.CONV_HEAD_KERNEL": kernel,
        "KRCNN.UP_SCALE": factor,
        "KRCNN.USE_DECONV_OUTPUT": last_kernel > 1,
        **({"KRCNN.DECONV_KERNEL": last_kernel} if last_kernel > 1 else {}),
    }
    side = 14 * factor * (1 + (last_kernel > 1))
    untold = _pooling("KRCNN", ROI_XFORM_RESOLUTION=14, HEATMAP_SIZE=side)
    if "kps_score_w" not in shapes:  # a constant, which a file may leave out
        untold["KRCNN.UP_SCALE"] = told.pop("KRCNN.UP_SCALE")
    return told, untold
