"""Each family learns two small pictures by heart, from random weights."""

import json

import cv2
import numpy as np
import pytest

from blobgraph.detection import Detector, evaluate, train
from blobgraph.experiments.coco import read_coco
from blobgraph.io import write_pickle, write_weights
from tests.detection.lively import lively_weights
from tests.detection.support import C4, FAST, GROUP_NORM, RETINANET, RPN_ONLY, tiny_config
from tests.support import slow

pytestmark = slow
SIDE, PICTURES = 64, 2
COLOURS = {1: (230, 60, 30), 2: (20, 90, 240)}
COMMON = {
    "MODEL.KEYPOINTS_ON": False,
    "FPN.DIM": 32,
    "FAST_RCNN.MLP_HEAD_DIM": 64,
    "MRCNN.DIM_REDUCED": 16,
    "MRCNN.CLS_SPECIFIC_MASK": True,
    "SOLVER.BASE_LR": 0.01,
    "SOLVER.LR_POLICY": "cosine_decay",
    "SOLVER.MAX_ITER": 200,
    "SOLVER.WARM_UP_ITERS": 20,
    "TRAIN.SCALES": SIDE,
    "TRAIN.USE_FLIPPED": False,
    "TRAIN.RPN_BATCH_SIZE_PER_IM": 32,
    "TRAIN.RPN_STRADDLE_THRESH": -1,
    "TEST.SCALE": SIDE,
}
FEW_ROIS = {"TRAIN.IMS_PER_BATCH": 1, "TRAIN.FG_FRACTION": 0.5}
FAMILIES = {
    "c4": C4 | FEW_ROIS | {"SOLVER.BASE_LR": 0.005, "RPN.SIZES": (28,)},
    "gn": GROUP_NORM | {"TRAIN.FREEZE_AT": 0, "FAST_RCNN.CONV_HEAD_DIM": 16},
    "rpn": RPN_ONLY | {"TEST.RPN_POST_NMS_TOP_N": 4},
    "fast": FAST,
    "retinanet": RETINANET | {"RETINANET.ANCHOR_SCALE": 2.5},
}


@pytest.fixture(scope="module")
def triangles(tmp_path_factory):
    """Each picture has two, of either colour. A mask that fills the box would overlap by half."""
    folder, rng = tmp_path_factory.mktemp("triangles"), np.random.default_rng(0)
    images, labels, proposals = [], [], []
    for image in range(PICTURES):
        picture, boxes = rng.integers(100, 130, (SIDE, SIDE, 3), np.uint8), []
        for left, category in zip((0, 32), rng.permutation(list(COLOURS)).tolist()):
            x, y, w, h = rng.integers((left, 0, 20, 20), (left + 5, 24, 28, 40)).tolist()
            corners = [x, y, x + w, y + h, x, y + h]
            cv2.fillPoly(picture, [np.reshape(corners, (3, 2))], COLOURS[category])
            label = {"bbox": [x, y, w, h], "segmentation": [corners], "category_id": category}
            labels.append(label | {"id": len(labels), "image_id": image})
            boxes += [np.add([x, y, x + w, y + h], rng.uniform(-n, n, (8, 4))) for n in (4, 10)]
        cv2.imwrite(str(folder / f"{image}.png"), picture)
        images.append({"id": image, "file_name": f"{image}.png", "width": SIDE, "height": SIDE})
        proposals.append(np.concatenate(boxes))
    categories = [{"id": number, "name": f"colour {number}"} for number in COLOURS]
    content = {"images": images, "annotations": labels, "categories": categories}
    (folder / "labels.json").write_text(json.dumps(content))
    write_pickle({"ids": list(range(PICTURES)), "boxes": proposals}, folder / "proposals.pkl")
    return folder / "labels.json"


@pytest.mark.parametrize("family", FAMILIES)
def test_it_learns(family, triangles, tmp_path):
    changes, start = COMMON | FAMILIES[family], tmp_path / "backbone.pkl"
    if family == "fast":
        for stage in "TRAIN", "TEST":
            changes[f"{stage}.PROPOSAL_FILES"] = triangles.with_name("proposals.pkl")
    config = tiny_config(triangles, TRAIN__WEIGHTS=start, **changes)
    weights = lively_weights(config)
    write_weights({n: x for n, x in weights.items() if n.startswith(("conv1", "res"))}, start)
    scores = evaluate(Detector(config, train(config, tmp_path / "run")), read_coco(triangles))
    if config.model.rpn_only:
        assert scores["proposal"]["AR@100"] > 0.6
        return
    for kind in ["box", *["mask"] * config.model.mask_on]:
        assert scores[kind]["AP50"] > 0.9 and scores[kind]["AP75"] > 0.4, scores
