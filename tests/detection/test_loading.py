"""Opening a detector from its weights alone."""

import json
import re
import shlex
from dataclasses import replace
from operator import attrgetter

import numpy as np
import pytest

from blobgraph.cli import main
from blobgraph.detection import Config, Detector, build_model, load_config, load_detector
from blobgraph.detection.loading.implied import implied_settings
from blobgraph.detection.loading.overriding import as_options
from blobgraph.detection.loading.recorded import settings_in
from blobgraph.detection.model.weights import cfg_entry
from blobgraph.errors import Error
from blobgraph.experiments import load_settings
from blobgraph.io import read_checkpoint, read_weights, write_weights
from blobgraph.utils import ArgsToDict
from tests.detection.lively import assert_same_objects, scene
from tests.detection.test_reference import FOLDER, KINDS, file_of
from tests.https import Reply, serving
from tests.support import needs_shared, slow

SECTIONS = "model", "resnets", "group_norm", "fpn", "rpn", "retinanet", "fast_rcnn", "mrcnn"


def for_inference(config):
    test = replace(config.test, datasets=(), weights="", proposal_files=())
    return [test, *(getattr(config, name) for name in (*SECTIONS, "krcnn", "pixel_means"))]


def operators_of(config):
    model = build_model(config)
    ops = (op for net in (model.net, *model.head_nets.values()) for op in net.Proto().op)
    return [(op.type, list(op.input), list(op.output), ArgsToDict(op.arg)) for op in ops]


@pytest.mark.parametrize("name", ["model_final.pkl", "model_iter1.safetensors", "."])
def test_the_files_of_a_run_tell_their_config(trained, name):
    detector = load_detector(trained / name, overrides={"test.nms": 0.25})
    want = load_config(trained / "config.yaml", {"TEST.NMS": 0.25})
    assert for_inference(detector.config) == for_inference(want)
    assert detector.config.test.datasets == ()
    assert [category.name for category in detector.categories] == ["block", "slab"]


@needs_shared
def test_detectrons_own_record_gives_its_config():
    told = settings_in(read_checkpoint(FOLDER / "tiny_weights.pkl").metadata)
    got, want = load_settings(Config, None, told), load_config(file_of("mask", "yaml"))
    got.check()
    assert for_inference(got)[:-2] == for_inference(want)[:-2]  # it has no keypoints
    assert got.pixel_means == (102.9801, 115.9465, 122.7717)
    assert got.bbox_xform_clip == pytest.approx(np.log(62.5))


@slow
@needs_shared
def test_each_of_detectrons_configs_comes_back_from_its_record():
    paths = list((FOLDER / "configs").rglob("*.yaml"))
    assert len(paths) == 87
    for want in map(load_config, paths):
        got = load_settings(Config, None, settings_in({"cfg": cfg_entry(want)}))
        got.check()
        assert for_inference(got) == for_inference(want)


def test_an_older_record_is_read_by_the_names_of_its_time():
    text = """!!python/object/new:utils.collections.AttrDict
dictitems:
  MODEL: {CONV_BODY: !!python/unicode 'a body', ROI_HEAD: a head}
  TEST: {SCALES: !!python/tuple [700], WEIGHTS: 'https://127.0.0.1/x', UNKNOWN: 1}
"""
    assert settings_in({"cfg": text}) == {
        "MODEL.CONV_BODY": "a body",
        "MODEL.BBOX_REG_WEIGHTS": (1, 1, 1, 1),
        "FAST_RCNN.ROI_BOX_HEAD": "a head",
        "TEST.SCALE": "700",
    }


@pytest.mark.parametrize(
    "text",
    [
        "MODEL: {CONV_BODY: !!python/object/apply:os.mkdir [made]}",
        "!!python/object/apply:os.mkdir [made]",
        "MODEL: [",
        "MODEL: &self {dictitems: *self}",
        "TEST: {SCALE: 5}",
        "MODEL: {CONV_BODY: VGG16.add_VGG16_conv5_body}",
        "PIXEL_MEANS: !!python/object/apply:numpy.core.multiarray.scalar [{args: [O]}, AAAA]",
        "#" * 200_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_record_is_refused_and_never_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_weights({"a": np.zeros(1)}, "model.pkl", {"cfg": text})
    with pytest.raises(Error, match=r'"model\.pkl": .*--config'):
        load_detector("model.pkl")
    assert not (tmp_path / "made").exists()


def test_a_config_must_agree_with_detectrons_record_where_that_matters(trained, tmp_path):
    (weights, metadata), path = read_checkpoint(trained / "model_final.pkl"), tmp_path / "a.pkl"
    del weights["__facts__"]  # which Detectron does not write
    write_weights(weights, path, metadata)
    for config in trained / "config.yaml", None:
        with pytest.raises(Error, match=r"trained with FPN\.RPN_ANCHOR_START_SIZE"):
            load_detector(path, config, {"FPN.RPN_ANCHOR_START_SIZE": 7})
    unused = {"RETINANET.ANCHOR_SCALE": 7, "RPN.SIZES": 7}
    assert load_detector(path, trained / "config.yaml", unused).config.rpn.sizes == (7,)


def test_bare_weights_ask_for_what_their_shapes_cannot_tell(trained, tmp_path):
    weights, path = read_weights(trained / "model_final.pkl"), tmp_path / "bare.npz"
    write_weights(weights, path)
    with pytest.raises(Error, match="does not tell") as refusal:
        load_detector(path)
    keys, config = (
        shlex.split(str(refusal.value).splitlines()[1])[1::3],
        load_config(trained / "config.yaml"),
    )
    assert {"TEST.SCALE", "PIXEL_MEANS", "FPN.RPN_ANCHOR_START_SIZE", "MRCNN.DILATION"} <= {*keys}
    keys += ["TEST.RPN_PRE_NMS_TOP_N", "TEST.RPN_POST_NMS_TOP_N", "TEST.DETECTIONS_PER_IM"]
    values = {key: attrgetter(key.lower())(config) for key in keys}
    picture = scene(60, 80)
    assert_same_objects(
        load_detector(path, None, values)(picture), Detector(config, weights)(picture)
    )


@needs_shared
@pytest.mark.parametrize("kind", KINDS)
def test_the_values_that_are_suggested_are_those_of_detectrons_baselines(kind):
    listing = json.loads(file_of(kind, "listing.json").read_text())
    arrays = {name: np.broadcast_to(0, entry["shape"]) for name, entry in listing.items()}
    told, untold = implied_settings(arrays)
    want = load_config(file_of(kind, "yaml"))
    typed = [word for word in shlex.split(as_options(told | untold)) if word != "--set"]
    got = load_settings(Config, None, typed)
    assert operators_of(got) == operators_of(want)
    assert for_inference(got)[0] == for_inference(want)[0]


@pytest.mark.parametrize(
    ("names", "complaint"),
    [(["conv1_w"], "holds no detector"), (["conv_rpn_w", "conv1_w"], "YAML file with --config")],
)
def test_other_bare_weights_are_explained(tmp_path, names, complaint):
    write_weights({name: np.zeros(1) for name in names}, tmp_path / "bare.npz")
    with pytest.raises(Error, match=complaint):
        load_detector(tmp_path / "bare.npz")


def test_what_is_no_detector_is_explained(tmp_path):
    with pytest.raises(Error, match="There is no such file or folder"):
        load_detector("somebody/model.pkl")
    with pytest.raises(Error, match="neither a training run's weights nor a Caffe2 model"):
        load_detector(tmp_path)


def test_weights_at_an_address_are_fetched_once(trained, labels, tmp_path, monkeypatch, capsys):
    with serving(tmp_path, monkeypatch) as server:
        server.replies["/model_final.pkl"] = Reply((trained / "model_final.pkl").read_bytes())
        address, picture = f"{server.address}/model_final.pkl", str(labels.with_name("0.png"))
        assert main(["detect", "run", "--weights", address, picture, "--min-score", "0"]) == 0
        assert re.search(r"0.png: \d (block|slab)", capsys.readouterr().out)
        assert load_detector(address).config.test.scale == 48
        assert server.requests == ["/model_final.pkl"]
