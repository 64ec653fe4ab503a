"""An exported detector finds what ours does: on ONNX Runtime, on real Caffe2, and here again."""

import json
import runpy

import cv2
import numpy as np
import onnx
import pytest

from blobgraph.cli import main
from blobgraph.detection import Detections, Detector, export, load_config, load_detector
from blobgraph.detection.decoding import find_all_keypoints
from blobgraph.detection.masks import paste_all
from blobgraph.errors import Error
from tests.detection.lively import assert_same_objects, lively_detector, scene
from tests.detection.test_reference import FOLDER, file_of
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.onnx_export.support import open_model
from tests.support import needs_shared, slow

# One is shrunk and the other enlarged. The third has fewer proposals than the model may take.
PICTURES = [scene(150, 211), scene(77, 50, seed=1), scene(9, 400, seed=2)]
BOXES_ONLY = {"MODEL__MASK_ON": False, "MODEL__KEYPOINTS_ON": False}
C4 = {
    "MODEL": {"CONV_BODY": "ResNet.add_ResNet18_conv4_body", "KEYPOINTS_ON": False},
    "FPN__FPN_ON": False,
    "RPN__SIZES": (24, 48),
    "FAST_RCNN__ROI_BOX_HEAD": "ResNet.add_ResNet_roi_conv5_head",
    "MRCNN__ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v0upshare",
    "MRCNN__ROI_XFORM_RESOLUTION": 7,
    "MRCNN__RESOLUTION": 14,
    "TRAIN__FREEZE_AT": 2,
    "TEST__RPN_POST_NMS_TOP_N": 8,
}
GROUP_NORM = {
    "GROUP_NORM__NUM_GROUPS": 2,
    "RESNETS__STEM_FUNC": "basic_gn_stem",
    "FPN__USE_GN": True,
    "FAST_RCNN": {"ROI_BOX_HEAD": "fast_rcnn_heads.add_roi_Xconv1fc_gn_head", "CONV_HEAD_DIM": 8},
    "MRCNN__ROI_MASK_HEAD": "mask_rcnn_heads.mask_rcnn_fcn_head_v1up4convs_gn",
}
VARIANTS = {
    "agnostic boxes, RoIPoolF and a least size": {
        "MODEL__CLS_AGNOSTIC_BBOX_REG": True,
        "FAST_RCNN__ROI_XFORM_METHOD": "RoIPoolF",
        "TEST__RPN_MIN_SIZE": 30,
        "MRCNN__CLS_SPECIFIC_MASK": False,
    },
    "no regression": {"TEST__BBOX_REG": False, **BOXES_ONLY},
    "nothing found": {"TEST__SCORE_THRESH": 1},
    "C4": C4,
    "C4, nothing found": C4 | {"TEST__SCORE_THRESH": 1},
    "GroupNorm": GROUP_NORM,
    "GroupNorm, nothing found": GROUP_NORM | {"TEST__SCORE_THRESH": 1},
    "RPN": {"MODEL__RPN_ONLY": True, **BOXES_ONLY},
    "RPN on C4": C4 | {"MODEL__RPN_ONLY": True, **BOXES_ONLY},
    "RetinaNet": {
        "MODEL": {"TYPE": "retinanet", "FASTER_RCNN": False},
        "FPN": {"RPN_MIN_LEVEL": 3, "RPN_MAX_LEVEL": 7, "EXTRA_CONV_LEVELS": True},
        "RETINANET": {"RETINANET_ON": True, "NUM_CONVS": 1, "PRE_NMS_TOP_N": 50},
        "RETINANET__INFERENCE_TH": 0.6,
        "TEST__DETECTIONS_PER_IM": 0,
        **BOXES_ONLY,
    },
}
SOFT = {"TEST__SOFT_NMS__ENABLED": True, "TEST__SOFT_NMS__METHOD": "gaussian"}


@pytest.fixture(scope="module")
def detector():
    return lively_detector()


@pytest.fixture(scope="module")
def exports(detector, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    export(detector, folder / "model.onnx")
    export(detector, folder / "nets")
    return folder


def inputs_for(picture, test):
    """As the manual says to make them."""
    size = np.array(picture.shape[:2])
    scale = min(test.scale / size.min(), test.max_size / size.max())
    data = cv2.resize(picture.astype(np.float32), None, fx=scale, fy=scale).transpose(2, 0, 1)
    return {"data": data[None].copy(), "im_info": np.float32([[*size * scale, scale]])}


def check_keypoints(keypoints, heatmaps, boxes):
    """The net places each within a cell and a half of its map's highest cell."""
    side = heatmaps.shape[-1]
    rows, columns = np.divmod(heatmaps.reshape(*heatmaps.shape[:2], side**2).argmax(axis=2), side)
    cells = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)[..., None] / side
    centres = boxes[:, :2, None] + (np.stack([columns, rows], axis=1) + 0.5) * cells
    assert (np.abs(keypoints[:, :2] - centres) <= 1.501 * cells).all()


def objects_in(blobs, picture, detector):
    boxes, classes = blobs["bbox_nms"], blobs["class_nms"].astype(int)
    masks = keypoints = None
    if "mask_fcn_probs" in blobs:
        masks = paste_all(blobs["mask_fcn_probs"], boxes, classes, picture.shape[:2], 0.5)
    if "kps_score" in blobs:
        keypoints = find_all_keypoints(blobs["kps_score"], boxes, 0)
        check_keypoints(blobs["keypoints_out"], blobs["kps_score"], boxes)
    categories = [detector.categories[number - 1] for number in classes]
    return Detections(boxes, blobs["score_nms"], classes, categories, masks, keypoints)


def check_on_onnx_runtime(detector, path, pictures=PICTURES):
    model = onnx.load(path)
    assert {node.domain for node in model.graph.node} == {""}
    session, names = open_model(model), [output.name for output in model.graph.output]
    for picture in pictures:
        blobs = dict(zip(names, session.run(None, inputs_for(picture, detector.config.test))))
        assert_same_objects(objects_in(blobs, picture, detector), detector(picture))


def test_the_model_of_these_tests_finds_varied_objects(detector):
    for picture in PICTURES[:2]:
        found = detector(picture)
        areas = (found.boxes[:, 2:] - found.boxes[:, :2] + 1).prod(axis=1)
        assert len(found) == 12
        assert np.ptp(found.scores) > 0.05
        assert areas.max() > 4 * areas.min()
        assert 0.2 < np.median(found.masks.sum(axis=(1, 2)) / areas) < 0.8
    assert {number for picture in PICTURES for number in detector(picture).classes} == {1, 2}


def test_onnx_runtime_gives_our_objects(detector, exports):
    sizes = np.random.default_rng(0).integers(20, 300, (5, 2)).tolist()
    pictures = PICTURES + [scene(*size, seed) for seed, size in enumerate(sizes, 3)]
    check_on_onnx_runtime(detector, exports / "model.onnx", pictures)


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("nothing found", "RetinaNet") else pytest.param(name, marks=slow)
        for name in VARIANTS
    ],
)
def test_onnx_runtime_follows_the_settings(name, tmp_path):
    export(detector := lively_detector(**VARIANTS[name]), tmp_path / "model.onnx")
    assert (len(detector(PICTURES[0])) == 0) == ("nothing found" in name)
    check_on_onnx_runtime(detector, tmp_path / "model.onnx")


@slow
@pytest.mark.parametrize("name", ["C4", "RPN", "RetinaNet"])
def test_each_family_is_taken_back(name, tmp_path):
    export(detector := lively_detector(**VARIANTS[name]), tmp_path)
    assert_same_objects(load_detector(tmp_path)(PICTURES[0]), detector(PICTURES[0]))


@slow
@needs_shared
def test_onnx_runtime_gives_detectrons_objects_for_the_full_model(tmp_path):
    make_weights = runpy.run_path(FOLDER.parent / "weights.py")["make_weights"]
    weights = make_weights(json.loads(file_of("mask", "listing.json").read_text()))
    limits = {"RPN_PRE_NMS_TOP_N": 200, "RPN_POST_NMS_TOP_N": 100, "DETECTIONS_PER_IM": 20}
    config = load_config(file_of("mask", "yaml"), {"TEST": limits | {"SCALE": 256}})
    export(detector := Detector(config, weights), tmp_path / "model.onnx")
    picture, want = (
        np.load(FOLDER / "fudanped00001_image.npz")["image"],
        np.load(file_of("mask", "npz")),
    )
    session = open_model(onnx.load(tmp_path / "model.onnx"))
    names = [output.name for output in session.get_outputs()]
    blobs = dict(zip(names, session.run(None, inputs_for(picture, config.test))))
    categories = [detector.categories[number - 1] for number in want["classes"]]
    recorded = Detections(want["boxes"], want["scores"], want["classes"], categories, want["masks"])
    assert_same_objects(objects_in(blobs, picture, detector), recorded)


IN_CAFFE2 = """
import glob, numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace
for folder in glob.glob("*/"):
    init, net = (open(folder + name, "rb").read() for name in ("init_net.pb", "predict_net.pb"))
    predictor = workspace.Predictor(init, net)
    names = caffe2_pb2.NetDef.FromString(net).external_output
    for path in glob.glob(folder + "*.npz"):
        np.savez(path, **dict(zip(names, predictor.run(dict(np.load(path))))))
"""


@needs_caffe2
def test_real_caffe2_gives_our_objects(tmp_path):
    detectors = [lively_detector(**changes) for changes in ({}, SOFT, *VARIANTS.values())]
    for number, detector in enumerate(detectors):
        export(detector, tmp_path / str(number))
        for at, picture in enumerate(PICTURES):
            np.savez(tmp_path / f"{number}/{at}.npz", **inputs_for(picture, detector.config.test))
    run_in_caffe2(IN_CAFFE2, tmp_path)
    for number, detector in enumerate(detectors):
        for at, picture in enumerate(PICTURES):
            blobs = np.load(tmp_path / f"{number}/{at}.npz")
            assert_same_objects(objects_in(blobs, picture, detector), detector(picture))


@pytest.mark.parametrize("name", ["nets", pytest.param("model.onnx", marks=slow)])
def test_an_export_is_taken_back(detector, exports, name):
    loaded = load_detector(exports / name)
    for picture in PICTURES:
        assert_same_objects(loaded(picture), detector(picture))


def test_a_failed_export_leaves_the_older_pair(detector, tmp_path):
    (tmp_path / "init_net.pb").write_text("older")
    (tmp_path / "predict_net.pb").symlink_to(tmp_path / "nowhere/predict_net.pb")
    with pytest.raises(Error, match=r"Cannot write the net .*predict_net"):
        export(detector, tmp_path)
    assert (tmp_path / "init_net.pb").read_bytes() == b"older"


def test_only_what_lies_outside_the_net_can_be_set(exports):
    assert load_detector(exports / "nets", None, ["test.scale", "40"]).config.test.scale == 40
    for key, value in ("TEST.NMS", 0.4), ("PIXEL_MEANS", (1, 2, 3)):
        with pytest.raises(Error, match=f"{key} is built into an exported net"):
            load_detector(exports / "nets/predict_net.pb", None, {key: value})
    with pytest.raises(Error, match="Leave out --config"):
        load_detector(exports / "nets", "config.yaml")


@pytest.mark.parametrize(
    ("key", "value", "out"),
    [
        ("TEST.SOFT_NMS.ENABLED", True, "model.onnx"),
        ("TEST.BBOX_VOTE.ENABLED", True, "nets"),
        ("TEST.MASK_AUG", {"ENABLED": True, "H_FLIP": True}, "nets"),
        ("BBOX_XFORM_CLIP", 2, "nets"),
        ("FPN.ROI_CANONICAL_SCALE", 80.5, "nets"),
    ],
)
def test_a_setting_that_the_format_cannot_follow_is_refused(
    trained, tmp_path, capsys, key, value, out
):
    options = "--weights", trained, "--out", tmp_path / out, "--set", key, value
    assert main(["detect", "export", *map(str, options)]) == 1
    assert f"cannot follow {key}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_command_keeps_the_categories_and_never_replaces_its_input(trained, tmp_path, capsys):
    def command(weights, out):
        return main(["detect", "export", "--weights", str(weights), "--out", str(out)])

    assert command(trained / "model_final.pkl", tmp_path / "a") == 0
    loaded = load_detector(tmp_path / "a")
    assert [(each.id, each.name) for each in loaded.categories] == [(7, "block"), (3, "slab")]
    assert loaded.categories[0].keypoints == ("top", "left_foot", "right_foot")
    assert command(tmp_path / "a", tmp_path / "a") == 1
    assert "would destroy" in capsys.readouterr().err
    assert command(tmp_path / "a", tmp_path / "b.onnx") == 1
    assert "exported already" in capsys.readouterr().err
    assert command(trained, tmp_path / "model.pb") == 1
    assert "a folder for the two nets" in capsys.readouterr().err
