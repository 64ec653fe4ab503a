"""A tiny model, and a tiny data set with the troubles that real ones have."""

import json

import numpy as np

from blobgraph import core
from blobgraph.detection import build_model, load_config
from blobgraph.experiments.pictures import write_picture
from blobgraph.workspace import Workspace
from tests.support import ROOT

RECIPE = ROOT / "examples/pennfudan_mask_rcnn.yaml"
TINY = {
    "MODEL.NUM_CLASSES": 3,
    "MODEL.KEYPOINTS_ON": True,
    "FPN.DIM": 8,
    "FAST_RCNN.MLP_HEAD_DIM": 16,
    "MRCNN.DIM_REDUCED": 8,
    "KRCNN.NUM_KEYPOINTS": 3,
    "KRCNN.NUM_STACKED_CONVS": 1,
    "KRCNN.CONV_HEAD_DIM": 8,
    "KRCNN.USE_DECONV_OUTPUT": True,
    "KRCNN.UP_SCALE": 2,
    "KRCNN.HEATMAP_SIZE": 28,
    "SOLVER.BASE_LR": 1e-5,
    "SOLVER.MAX_ITER": 3,
    "TRAIN.WEIGHTS": "",
    "TRAIN.SCALES": (40, 48),
    "TRAIN.MAX_SIZE": 64,
    "TRAIN.FREEZE_AT": 5,
    "TRAIN.BATCH_SIZE_PER_IM": 16,
    "TRAIN.RPN_PRE_NMS_TOP_N": 30,
    "TEST.SCALE": 48,
    "TEST.MAX_SIZE": 64,
    "TEST.RPN_PRE_NMS_TOP_N": 10,
    "TEST.DETECTIONS_PER_IM": 5,
}
_NO_HEADS = {"MODEL.MASK_ON": False, "MODEL.KEYPOINTS_ON": False}
RPN_ONLY = _NO_HEADS | {"MODEL.RPN_ONLY": True}
RETINANET = _NO_HEADS | {
    "MODEL.TYPE": "retinanet",
    "MODEL.FASTER_RCNN": False,
    "RETINANET.RETINANET_ON": True,
    "RETINANET.NUM_CONVS": 1,
    "FPN.RPN_MIN_LEVEL": 3,
    "FPN.RPN_MAX_LEVEL": 7,
    "FPN.EXTRA_CONV_LEVELS": True,
}
C4 = {
    "MODEL.CONV_BODY": "ResNet.add_ResNet18_conv4_body",
    "MODEL.KEYPOINTS_ON": False,
    "FPN.FPN_ON": False,
    "RPN.SIZES": (16, 32),
    "FAST_RCNN.ROI_BOX_HEAD": "ResNet.add_ResNet_roi_conv5_head",
    "FAST_RCNN.ROI_XFORM_RESOLUTION": 14,
    "MRCNN.ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v0upshare",
    "MRCNN.RESOLUTION": 14,
    "TRAIN.BATCH_SIZE_PER_IM": 4,
    "TEST.RPN_POST_NMS_TOP_N": 4,
}
GROUP_NORM = {
    "MODEL.KEYPOINTS_ON": False,
    "RESNETS.STEM_FUNC": "basic_gn_stem",
    "RESNETS.TRANS_FUNC": "bottleneck_gn_transformation",
    "RESNETS.SHORTCUT_FUNC": "basic_gn_shortcut",
    "FPN.USE_GN": True,
    "FAST_RCNN.ROI_BOX_HEAD": "fast_rcnn_heads.add_roi_Xconv1fc_gn_head",
    "FAST_RCNN.CONV_HEAD_DIM": 8,
    "FAST_RCNN.NUM_STACKED_CONVS": 1,
    "MRCNN.ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs_gn",
    "GROUP_NORM.NUM_GROUPS": 2,
}
FAST = {"MODEL.FASTER_RCNN": False, "FPN.MULTILEVEL_RPN": False}
CATEGORIES = [
    {"id": 7, "name": "block", "keypoints": ["top", "left_foot", "right_foot"]},
    {"id": 3, "name": "slab"},
]
HEIGHT, WIDTH = 60, 80


def tiny_config(labels=None, **changes):
    """`TRAIN__SCALES=...` changes TRAIN.SCALES."""
    data = {"TRAIN.DATASETS": labels, "TEST.DATASETS": labels} if labels else {}
    return load_config(RECIPE, TINY | data | {k.replace("__", "."): v for k, v in changes.items()})


def targets_from(config, given):
    """All that the training net computes from these blobs alone, and those blobs."""
    ws, net, known = Workspace(), core.Net("targets"), {f"gpu_0/{name}" for name in given}
    for name, array in given.items():
        ws.FeedBlob(f"gpu_0/{name}", array)
    model = build_model(config, is_training=True)
    for op in model.net.Proto().op:
        if known.issuperset(op.input):
            net.Proto().op.append(op)
            known.update(op.output)
    ws.RunNetOnce(net)
    return {name.removeprefix("gpu_0/"): ws.FetchBlob(name) for name in known}


def run_lengths_of(x, y, width, height):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[y : y + height, x : x + width] = True
    edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False, append=not mask[-1, -1]))
    return {"size": [HEIGHT, WIDTH], "counts": np.diff(edges, prepend=0).tolist()}


def annotations():
    polygon = {"bbox": [10, 8, 30, 40], "segmentation": [[10, 8, 40, 8, 40, 48, 10, 48]]}
    feet = {"keypoints": [25, 9, 2, 11, 46, 2, 0, 0, 0]}
    bitmap = {"bbox": [44, 20, 24, 30], "segmentation": run_lengths_of(44, 20, 24, 30)}
    crowd = {"bbox": [50, 0, 20, 12], "segmentation": run_lengths_of(50, 0, 20, 12), "iscrowd": 1}
    records = [
        (0, 7, polygon | feet),
        (0, 3, bitmap),
        (0, 3, crowd),
        (1, 7, {"bbox": [60, -5, 40, 50], "keypoints": [70, 2, 2, 62, 40, 1, 78, 40, 2]}),
        (1, 3, {"bbox": [5, 5, 0, 9]}),
        (2, 7, polygon | feet),
        (3, 3, crowd),
    ]
    return [
        {"id": number, "image_id": image, "category_id": category, **rest}
        for number, (image, category, rest) in enumerate(records)
    ]


def write_dataset(folder, change=lambda content: None):
    """Five images: of these one is grey, one has only a crowd, and one has nothing."""
    images = []
    for number in range(5):
        name, rng = f"{number}.png", np.random.default_rng(number)
        write_picture(folder / name, rng.integers(100, 130, (HEIGHT, WIDTH, 1 if number else 3)))
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
    content = {"images": images, "annotations": annotations(), "categories": CATEGORIES}
    change(content)
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"
