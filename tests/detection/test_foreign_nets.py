"""Detectors that other programs exported in Caffe2's convention."""

import json
import re

import numpy as np
import pytest

from blobgraph import core
from blobgraph.cli import main
from blobgraph.detection import evaluate, load_detector
from blobgraph.detection.data.datasets import COCO_CATEGORIES
from blobgraph.errors import Error
from blobgraph.experiments import write_picture
from blobgraph.experiments.coco import read_coco
from blobgraph.io import write_net
from tests.https import Reply, serving
from tests.support import SHARED, needs_shared, slow

RCNN2GO = SHARED / "conformance/trained/mask_rcnn_2go_int8"
COCO_NAMES = [category.name for category in COCO_CATEGORIES]


def write_nets(
    folder, names=("model_init.pb", "model.pb"), weight="w", info=(40, 60, 1), **changes
):
    """A net that finds one dog at (20, 10, 59, 29) of its input, whose mask is the upper half.

    Its score is the input's highest value over 255. Its keypoint lies in the box's middle.
    """
    init, net = core.Net("init"), core.Net("predict")
    half, peak = np.zeros((1, 81, 8, 8)), np.pad(np.ones((1, 1, 1, 1)), [(0,), (0,), (2,), (2,)])
    half[:, 17, :4] = 1
    constants = {
        weight: np.full((1, 3, 1, 1), 1 / 3 / 255),
        "b": [0],
        "rois": [[0, 20, 10, 59, 29]],
        "deltas": np.zeros((1, 4 * 81)),
        "dog": np.eye(81)[[17]],
        "half": half,
        "peak": peak,
        "im_info": [info],
    }
    for name, values in constants.items():
        init.GivenTensorFill([], name, shape=np.shape(values), values=np.float32(values))
    grey = net.Conv(["data", weight, "b"], "grey", kernel=1)
    scores = net.Mul(["dog", net.ReduceMax(grey, "highest", keepdims=0)], "cls_prob")
    apply_scale = changes.pop("apply_scale", 1)
    boxes = net.BBoxTransform(["rois", "deltas", "im_info"], "pred_bbox", apply_scale=apply_scale)
    net.BoxWithNMSLimit([scores, boxes], ["score_nms", "bbox_nms", "class_nms"], **changes)
    net.Copy("half", "mask_fcn_probs")
    box = net.Slice(boxes, "first_box", starts=[0, 0], ends=[-1, 4])
    net.HeatmapMaxKeypoint(["peak", box], "keypoints_out")
    for each, name in zip((init, net), names):
        write_net(each, folder / name)
    return init, net


@pytest.mark.parametrize("apply_scale", [0, 1])
def test_the_results_are_in_the_pictures_own_pixels(tmp_path, apply_scale):
    write_nets(tmp_path, apply_scale=apply_scale)
    found = load_detector(tmp_path)(np.full((80, 160, 3), 204, np.uint8))  # which is halved
    assert (found.names, found.categories[0].id) == (["dog"], 18)
    assert found.scores == pytest.approx([0.8])
    np.testing.assert_allclose(found.boxes, [[40, 20, 118, 58]], atol=1e-3)
    np.testing.assert_allclose(found.keypoints[0, :2, 0], [79, 39], atol=1e-3)
    rows, columns = np.nonzero(found.masks[0])
    np.testing.assert_allclose(
        [columns.min(), rows.min(), columns.max(), rows.max()], [40, 20, 118, 39], atol=1
    )


@pytest.mark.parametrize(
    "names",
    [
        ("init.pb", "predict.pb"),
        ("a_init_net.pbtxt", "a_predict_net.pbtxt"),
        ("Model_Init.PB", "Model.PB"),
        ("infinity_init.pb", "infinity_predict.prototxt"),
    ],
)
def test_the_two_nets_are_found_from_either_or_from_their_folder(tmp_path, names):
    write_nets(tmp_path, names)
    for name in (".", *names):
        assert load_detector(tmp_path / name).config.test.scale == 40


def test_a_text_net_is_read_if_it_is_given_and_else_its_binary_twin(tmp_path):
    write_nets(tmp_path, ("model_init.pb", "model.pbtxt"), rotated=1)
    write_nets(tmp_path)
    for name in "model.pb", "model_init.pb", ".":
        assert load_detector(tmp_path / name).config.test.scale == 40
    with pytest.raises(Error, match="rotated=0"):
        load_detector(tmp_path / "model.pbtxt")


@pytest.mark.parametrize("names", [("model_init.pb", "model.pb"), ("init.pb", "predict.pb")])
def test_both_nets_are_fetched_from_the_address_of_one(tmp_path, monkeypatch, names):
    write_nets(tmp_path, names)
    with serving(tmp_path, monkeypatch) as server:
        init, net = (f"/predict/{name}?raw=true" for name in names)
        for place, name in zip((init, net), names):
            server.replies[place] = Reply((tmp_path / name).read_bytes())
        for _ in range(2):
            assert load_detector(server.address + net).config.test.scale == 40
        with pytest.raises(Error, match="Give the address of the predict net"):
            load_detector(server.address + init)
        assert server.requests == [net, init]


def test_settings_may_be_given_by_section(tmp_path):
    write_nets(tmp_path, info=(0, 0, 0))
    test = load_detector(tmp_path, None, {"test": {"scale": 20, "MAX_SIZE": 30}}).config.test
    assert (test.scale, test.max_size) == (20, 30)


def test_masks_that_lack_the_background_are_not_given_to_other_classes(tmp_path):
    _, net = write_nets(tmp_path)
    net.Slice("half", "mask_fcn_probs", starts=[0, 1, 0, 0], ends=[-1] * 4)
    write_net(net, tmp_path / "model.pb")
    with pytest.raises(Error, match="a mask for each class and the background"):
        load_detector(tmp_path)(np.full((80, 160, 3), 204, np.uint8))


def score_on(folder, names, labelled):
    """The AP on a picture with an object of each labelled name, where the net finds its dog."""
    write_nets(folder)
    write_picture(folder / "a.png", np.full((80, 160, 3), 204, np.uint8))
    place = {"image_id": 1, "bbox": [40, 20, 79, 39]}
    content = {
        "categories": [{"id": 100 + at, "name": name} for at, name in enumerate(names)],
        "images": [{"id": 1, "file_name": "a.png", "width": 160, "height": 80}],
        "annotations": [place | {"category_id": 100 + names.index(name)} for name in labelled],
    }
    (folder / "a.json").write_text(json.dumps(content))
    return evaluate(load_detector(folder), read_coco(folder / "a.json"))["box"]["AP"]


@pytest.mark.parametrize(
    ("names", "dog"),
    [
        (["cat", "DOG"], "DOG"),
        (sorted(name.replace("airplane", "aeroplane") for name in COCO_NAMES), "dog"),
        ([name.replace("dog", "hound") for name in COCO_NAMES], "hound"),
        (["person" if at == 5 else f"kind {at}" for at in range(80)], "kind 16"),
    ],
    ids=["letter case", "sorted", "another word", "another model"],
)
def test_classes_find_their_categories(tmp_path, names, dog):
    assert score_on(tmp_path, names, [dog]) == pytest.approx(1)


def test_a_category_that_the_model_lacks_is_named(tmp_path):
    with pytest.warns(UserWarning, match=r"no class named as \['yak'\]"):
        assert score_on(tmp_path, ["dog", "yak", "unused"], ["dog", "yak"]) == pytest.approx(0.5)


def test_a_missing_net_and_several_models_are_explained(tmp_path):
    write_nets(tmp_path)
    write_nets(tmp_path, ("other_init.pb", "other.pb"), info=(50, 200, 1))
    with pytest.raises(Error, match=r"several models: \['model.pb', 'other.pb'\]"):
        load_detector(tmp_path)
    test = load_detector(tmp_path / "other.pb").config.test
    assert (test.scale, test.max_size) == (50, 200)
    (tmp_path / "other_init.pb").unlink()
    with pytest.raises(Error, match="two files in one folder"):
        load_detector(tmp_path / "other.pb")


def test_the_scale_and_the_means_of_detectrons_converter_are_asked_for(tmp_path):
    write_nets(tmp_path, weight="conv1_w", info=(0, 0, 0))
    with pytest.raises(Error, match=r"--set TEST.SCALE 800 .* --set PIXEL_MEANS 102.9801,"):
        load_detector(tmp_path)
    settings = {"TEST.SCALE": 40, "TEST.MAX_SIZE": 80, "PIXEL_MEANS": "51,51,51"}
    found = load_detector(tmp_path, None, settings)(np.full((80, 160, 3), 204, np.uint8))
    assert found.scores == pytest.approx([0.6])


def test_other_conventions_are_refused(tmp_path):
    _, net = write_nets(tmp_path, legacy_plus_one=0)
    with pytest.raises(Error, match="legacy_plus_one=1"):
        load_detector(tmp_path)
    del net.Proto().op[1:]
    write_net(net, tmp_path / "model.pb")
    with pytest.raises(Error, match="no whole detector"):
        load_detector(tmp_path)


@pytest.mark.parametrize("place", ["model_init.pb", "model.pb", "then_net", "step_net"])
def test_a_net_that_writes_files_is_not_run(tmp_path, place):
    init, net = write_nets(tmp_path)
    save = core.CreateOperator(
        "Save", "b", [], db=str(tmp_path / "made"), db_type="minidb", absolute_path=1
    )
    if holder := {"then_net": "If", "step_net": "RecurrentNetwork"}.get(place):
        inner = {place: core.caffe2_pb2.NetDef(op=[save])}
        place, save = "model.pb", core.CreateOperator(holder, "b", [], **inner)
    changed = init if "init" in place else net
    changed.Proto().op.append(save)
    write_net(changed, tmp_path / place)
    with pytest.raises(Error, match="operator Save, which does more than compute"):
        load_detector(tmp_path)
    assert not (tmp_path / "made").exists()


@needs_shared
@slow
def test_mask_rcnn2go_finds_the_people_of_penn_fudan(capsys):
    labels = SHARED / "data/pennfudan/annotations/instances_val.json"
    assert main(["detect", "eval", "--weights", str(RCNN2GO), "--data", str(labels)]) == 0
    scores = dict(re.findall(r"(\w+) +AP (\S+)", capsys.readouterr().out))
    assert float(scores["box"]) >= 0.70  # real Caffe2 gives 0.721
    assert float(scores["mask"]) >= 0.55
