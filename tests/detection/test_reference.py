"""Against what Detectron itself computed; see reference/README.md in ../shared."""

import gzip
import json
import runpy
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import text_format

from blobgraph import core, utils
from blobgraph.detection import Detector, Trainer, build_model, load_config
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.detection.data.roidb import build_roidb
from blobgraph.detection.model.weights import read_model_weights
from blobgraph.experiments import Position
from blobgraph.experiments.coco import read_coco
from blobgraph.proto import caffe2_pb2
from tests.detection.support import targets_from
from tests.support import SHARED, assert_close, needs_shared, slow

pytestmark = needs_shared
FOLDER = SHARED / "reference/detection"
KINDS = ["faster", "mask", "keypoint"]
CONFIGS = FOLDER / "configs"
FAMILIES = {
    "retinanet": "12_2017_baselines/retinanet_R-50-FPN_1x",
    "mask_gn": "04_2018_gn_baselines/e2e_mask_rcnn_R-50-FPN_2x_gn",
    "mask_c4": "12_2017_baselines/e2e_mask_rcnn_R-50-C4_1x",
    "rpn": "12_2017_baselines/rpn_R-50-FPN_1x",
    "fast": "12_2017_baselines/fast_rcnn_R-50-FPN_1x",
}


def file_of(kind, ending):
    if kind in FAMILIES:
        return CONFIGS / f"{FAMILIES[kind]}.{ending}"
    return FOLDER / f"e2e_{kind}_rcnn_R-50-FPN_1x.{ending}"


def recorded_net(kind, name):
    text = gzip.decompress((FOLDER / f"nets/{kind}.{name}.pbtxt.gz").read_bytes())
    return text_format.Parse(text, caffe2_pb2.NetDef())


def assert_within(got, want, tolerance):
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)


def assert_sample(got, recorded, name):
    assert got.shape == tuple(recorded[f"shape/{name}"]), name
    assert_close(got.ravel()[:: recorded[f"step/{name}"]], recorded[f"sample/{name}"], 5e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_inference(kind):
    changes = {
        "TEST.SCALE": 256,
        "TEST.RPN_PRE_NMS_TOP_N": 200,
        "TEST.RPN_POST_NMS_TOP_N": 100,
        "TEST.DETECTIONS_PER_IM": 8 if kind == "keypoint" else 20,
        "FPN.ROI_CANONICAL_SCALE": 80 if kind == "faster" else 224,
    }
    make_weights = runpy.run_path(FOLDER.parent / "weights.py")["make_weights"]
    weights = make_weights(json.loads(file_of(kind, "listing.json").read_text()))
    config, want = load_config(file_of(kind, "yaml"), changes), np.load(file_of(kind, "npz"))
    keeps_blobs = kind != "faster"  # which checks the fused form
    detector = Detector(config, weights, keep_blobs=keeps_blobs)
    found = detector(np.load(FOLDER / "fudanped00001_image.npz")["image"])

    def blob(name):
        return detector.workspace.FetchBlob(f"gpu_0/{name}")

    for name in want if keeps_blobs else ["rois", "cls_prob", "sample/bbox_pred"]:
        if name.startswith("sample/"):
            assert_sample(blob(name[7:]), want, name[7:])
        elif detector.workspace.HasBlob(f"gpu_0/{name}"):
            assert_within(blob(name), want[name], 0.05 if "rois" in name else 5e-4)
    assert_within(found.boxes, want["boxes"], 0.05)
    assert_within(found.scores, want["scores"], 5e-4)
    assert np.array_equal(found.classes, want["classes"])
    if kind == "mask":
        assert_within(blob("mask_fcn_probs")[range(20), found.classes], want["mask_probs"], 5e-4)
        assert (found.masks != want["masks"]).sum() <= 100
    if kind == "keypoint":
        assert_within(blob("kps_score")[0], want["kps_score_first"], 2e-3)
        assert_within(found.keypoints[:, :2], want["keypoints"][:, :2], 0.05)
        assert_within(found.keypoints[:, 2:], want["keypoints"][:, 2:], 2e-3)


@pytest.mark.parametrize("kind", ["mask", "keypoint"])
def test_training_targets(kind):
    changes = ["TRAIN.SCALES", "(800,)", "TRAIN.RPN_BATCH_SIZE_PER_IM", 10**6]
    config = load_config(file_of(kind, "yaml"), [*changes, "TRAIN.BATCH_SIZE_PER_IM", 4096])
    labels = FOLDER / f"targets_{kind}.annotations.json"
    roidb = build_roidb([read_coco(labels, SHARED / "data/coco_tiny/train2017")], config)
    want = np.load(FOLDER / f"targets_{kind}.npz")
    fed = Minibatches(roidb, config).of([replace(e, sample=n) for n, e in enumerate(roidb)])
    assert_sample(fed["data"], want, "data")

    proposals = {name: want[name] for name in want if name.startswith("rpn_roi")}
    fed |= {name.replace("_fpn", "_padded_fpn"): array for name, array in proposals.items()}
    blobs = targets_from(config, fed)
    assert {name for name in want if "/" not in name} <= blobs.keys()
    for name in want:
        if name.startswith("roidb"):
            assert_within(getattr(roidb[int(name[5])], name[7:]) * 1, want[name] * 1, 1e-4)
        elif name == "masks_int32":
            assert (blobs[name] != want[name]).sum() <= 20
        elif name in blobs:
            assert blobs[name].dtype == want[name].dtype
            assert_within(blobs[name], want[name], 1e-7 if "weights" in name else 2e-3)


# These stand for Detectron's loader and its Python operators.
FEEDING = {
    *("DequeueBlobs", "ScatterToAnchors", "ScatterToClasses", "Python", "SampleRois"),
    *("GeneratePaddedProposals", "CollectRpnProposals", "UnpadRois"),
    *("DistributeFpnProposals", "SampleKeypointRois"),
}


def feeds(op):
    endings = "keypoint_locations_int32", "keypoint_weights", "_weights_total", "_loss_normalizer"
    return op.type in FEEDING or op.output[0].endswith(endings)


def assert_same_wiring(ours, theirs):
    assert wiring(ours) == wiring(theirs)
    fed, wanted = ({n for op in net.op if feeds(op) for n in op.output} for net in (ours, theirs))
    assert wanted <= fed
    assert numbers(ours) == numbers(theirs)


def numbers(net):
    """The arguments of each forward operator, but for those that have their default values."""
    plain = {"stride": 1, "pad": 0, "dilation": 1, "scale": 1, "normalize": 1, "spatial": 0}
    return {
        (op.type, op.output[0], a.name, round(a.f + a.i, 6))
        for op in net.op
        if not (feeds(op) or op.is_gradient_op or op.type == "ConstantFill")
        for a in op.arg
        if not (a.s or a.ints or "search" in a.name or a.f + a.i == plain.get(a.name))
    }


def wiring(net):
    """Each operator with its blobs. A sum's terms, and their names, depend on the order."""
    return Counter(
        (op.type, *((tuple(op.input), tuple(op.output)) * ("autosplit" not in str(op))))
        for op in net.op
        if not feeds(op)
    )


def fills(net):
    def described(op):
        arguments = utils.ArgsToDict(op.arg)
        deviation = arguments["std"] if op.type == "GaussianFill" else 0
        return op.type, list(arguments.get("shape", [])), arguments.get("value", 0), deviation

    return {op.output[0]: described(op) for op in net.op}


@pytest.mark.parametrize("kind", [*KINDS, *FAMILIES])
def test_the_nets_are_detectrons(kind):
    config, theirs = load_config(file_of(kind, "yaml")), recorded_net(kind, "train_net")
    assert all(core.IsOperator(op.type) for op in theirs.op)
    ours = build_model(config, is_training=True)
    assert_same_wiring(ours.net.Proto(), theirs)
    assert fills(ours.param_init_net.Proto()) == fills(recorded_net(kind, "param_init_net"))
    ours = build_model(config)
    for name, net in {"test": ours.net, **ours.head_nets}.items():
        assert_same_wiring(net.Proto(), recorded_net(kind, f"{name}_net"))


def test_all_of_detectrons_configs_load():
    assert len([load_config(path) for path in CONFIGS.rglob("*.yaml")]) == 87


@slow
def test_all_of_detectrons_configs_build():
    for path in CONFIGS.rglob("*.yaml"):
        training, testing = (build_model(load_config(path), x) for x in (True, False))
        assert training.losses and training.momenta and testing.outputs, path
        saved = set(map(str, training.GetAllParams("")))
        for name in map(str, testing.GetAllParams("")):
            assert name in saved or name.replace("_[mask]_", "") in saved, (path, name)


def with_our_feeding(theirs, feeding):
    """Their operators, each after those of ours that make what it needs."""
    makers, ops = {name: op for op in feeding for name in op.output}, []

    def add(op):
        for name in op.input:
            if name in makers and makers[name] not in ops:
                add(makers[name])
        ops.append(op)

    for op in theirs:
        if not feeds(op):
            add(op)
    return ops


@slow
@pytest.mark.parametrize("kind", ["mask", "keypoint"])
def test_detectrons_training_net_takes_the_same_step(kind):
    labels = FOLDER / f"targets_{kind}.annotations.json"
    changes = {"TRAIN.DATASETS": labels, "TRAIN.IMAGE_DIRS": SHARED / "data/coco_tiny/train2017"}
    changes |= {"TRAIN.SCALES": 64, "TRAIN.MAX_SIZE": 96, "TRAIN.BATCH_SIZE_PER_IM": 4}
    config, states = load_config(file_of(kind, "yaml"), changes | {"TRAIN.WEIGHTS": ""}), []
    for is_recorded in (False, True):
        trainer = Trainer(config, keep_blobs=is_recorded)
        if is_recorded:
            ours, theirs = trainer.model.net.Proto().op, recorded_net(kind, "train_net").op
            ops = with_our_feeding(theirs, list(filter(feeds, ours)))
            del ours[:]
            for op in ops:
                op.ClearField("device_option")
                ours.append(op)
        trainer.begin(Position(), None)
        trainer.compute(Position())
        trainer.close()
        states.append({n: x for n, x in trainer.state().items() if n.endswith("_momentum")})
    for name, velocity in states[0].items():
        assert_close(states[1][name], velocity, 1e-3)
    assert states[0]["res3_0_branch1_w_momentum"].any()


def test_a_weights_file_of_detectrons_is_read():
    found = read_model_weights(FOLDER / "tiny_weights.pkl", load_config(file_of("mask", "yaml")))
    want = np.load(FOLDER / "tiny_weights_contents.npz")
    assert {f"blobs/{name}" for name in found.blobs} == set(want) - {"cfg"}
    assert all(np.array_equal(array, want[f"blobs/{name}"]) for name, array in found.blobs.items())
    assert found.settings["MODEL.BBOX_REG_WEIGHTS"] == (10, 10, 5, 5)
