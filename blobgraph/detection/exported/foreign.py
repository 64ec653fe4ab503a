"""What the nets of a detector that another program exported say about it."""

from typing import Any

import numpy as np

from blobgraph import utils
from blobgraph.detection.config import Config
from blobgraph.detection.exported.convention import DATA, HEATMAPS, INFO, KEYPOINTS, MASKS
from blobgraph.errors import Error, require
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Predictor

# The arguments that would give other boxes or classes, each with its usual value.
_USUAL = {"rotated": 0, "legacy_plus_one": 1, "output_classes_include_bg_cls": 1}
_ASPECT_LIMIT = 2  # where a net tells only the short side of its pictures
_COARSEST_STRIDE = 128


def _last(net: caffe2_pb2.NetDef, kind: str) -> caffe2_pb2.OperatorDef | None:
    return next((op for op in reversed(net.op) if op.type == kind), None)


def _suppression(net: caffe2_pb2.NetDef) -> caffe2_pb2.OperatorDef:
    op = _last(net, "BoxWithNMSLimit")
    read = {name for each in net.op for name in each.input}
    if op is None or not {DATA, INFO} <= read:
        raise Error(
            f'It is no whole detector. That reads "{DATA}" and "{INFO}", and gives its objects '
            "with BoxWithNMSLimit."
        )
    return op


def result_blobs(net: caffe2_pb2.NetDef) -> tuple[str, ...]:
    """Those of the scores, the boxes and the classes."""
    op = _suppression(net)
    arguments = utils.ArgsToDict(op.arg)
    for name, usual in _USUAL.items():
        is_usual = arguments.get(name, usual) == usual
        require(is_usual, f"Only detectors whose BoxWithNMSLimit has {name}={usual} are taken.")
    return tuple(op.output[:3])


def _writes(net: caffe2_pb2.NetDef, blob: str) -> bool:
    return any(blob in op.output for op in net.op)


def keypoint_blob(net: caffe2_pb2.NetDef) -> str:
    """The keypoints, if the net finds them itself; or else their heat maps."""
    return KEYPOINTS if _writes(net, KEYPOINTS) else HEATMAPS


def gives_scaled_boxes(net: caffe2_pb2.NetDef) -> bool:
    op = _last(net, "BBoxTransform")
    return op is None or bool(utils.ArgsToDict(op.arg).get("apply_scale", True))


def size_step(net: caffe2_pb2.NetDef) -> int:
    """The levels of a feature pyramid fit together only if the sides are multiples of this."""
    arguments = (each for op in net.op if "RoI" in op.type for each in op.arg)
    scales = {each.f for each in arguments if each.name == "spatial_scale"}
    strides = {round(1 / scale) for scale in scales if scale >= 1 / _COARSEST_STRIDE}
    return max(strides) if len(strides) > 1 else 1


def input_settings(
    init_net: caffe2_pb2.NetDef, net: caffe2_pb2.NetDef
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings for preparing a picture that the nets tell, and examples of the others."""
    told: dict[str, Any] = {}
    untold: dict[str, Any] = {}
    values = [x for op in init_net.op if INFO in op.output for arg in op.arg for x in arg.floats]
    if len(sides := values[:2]) == 2 and min(sides) > 1:  # an example, and no mere placeholder
        told["TEST.SCALE"] = min(sides)
        told["TEST.MAX_SIZE"] = max(*sides, _ASPECT_LIMIT * min(sides))
    else:
        untold |= {"TEST.SCALE": 800, "TEST.MAX_SIZE": 1333}
    # Detectron's converter leaves the means to the caller. Other nets take plain pixels.
    if any(op.input[:1] == [DATA] and "conv1_w" in op.input for op in net.op):
        untold["PIXEL_MEANS"] = Config().pixel_means
    else:
        told["PIXEL_MEANS"] = 0, 0, 0
    return told, untold


def output_settings(predictor: Predictor, net: caffe2_pb2.NetDef) -> dict[str, Any]:
    """How many classes and keypoints there are, which a run on a blank picture shows."""
    blob = keypoint_blob(net)
    wanted = [_suppression(net).input[0], *[blob] * _writes(net, blob)]
    side = _COARSEST_STRIDE
    blank: dict[Any, Any] = {
        DATA: np.zeros((1, 3, side, side), np.float32),
        INFO: np.array([[side, side, 1]], np.float32),
    }
    scores, *keypoints = predictor.run(blank, wanted)
    settings: dict[str, Any] = {
        "MODEL.NUM_CLASSES": scores.shape[1],
        "MODEL.MASK_ON": _writes(net, MASKS),
    }
    if keypoints:
        count = keypoints[0].shape[1 if blob == HEATMAPS else 2]
        settings |= {"MODEL.KEYPOINTS_ON": True, "KRCNN.NUM_KEYPOINTS": count}
    return settings
