import json
import shutil
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from blobgraph.detection import Detector, RoIDataLoader, Trainer, load_detector, train
from blobgraph.detection.config import Solver
from blobgraph.detection.model.solver import rate_at, set_rate
from blobgraph.detection.model.weights import FACTS
from blobgraph.errors import Error
from blobgraph.experiments import Position, Snapshot, read_snapshot
from blobgraph.experiments.snapshots import write_snapshot
from blobgraph.io import read_checkpoint, read_weights, write_weights
from blobgraph.workspace import Workspace
from tests.detection.support import tiny_config, write_dataset
from tests.support import assert_close


def loader_threads():
    return [thread for thread in threading.enumerate() if thread.name in ("enqueuer", "prefetch")]


def test_a_run_leaves_detectrons_files(trained):
    names = {"model_iter1.safetensors", "model_final.pkl", "net.pbtxt", "param_init_net.pbtxt"}
    assert names <= {path.name for path in trained.iterdir()}
    blobs = read_weights(trained / "model_final.pkl")
    assert {"conv1_w", "res_conv1_bn_s", "fc6_w_momentum", "kps_score_w"} <= blobs.keys()
    assert not {"conv1_w_momentum", "kps_score_w_momentum"} & blobs.keys()
    record = json.loads((trained / "statistics.jsonl").read_text())
    keys = "iter lr time eta mem mb_qsize loss loss_mask loss_kps loss_rpn_cls_fpn6 accuracy_cls"
    assert set(keys.split()) <= record.keys()
    assert "3 of 5 images" in (trained / "train.log").read_text()


def test_resuming_gives_the_same_bits_with_any_number_of_threads(labels, trained, tmp_path):
    shutil.copy(trained / "model_iter1.safetensors", tmp_path)
    resumed = read_weights(train(tiny_config(labels, DATA_LOADER__NUM_THREADS=3), tmp_path))
    unbroken = read_weights(trained / "model_final.pkl")
    assert resumed.keys() == unbroken.keys()
    assert all(np.array_equal(resumed[name], unbroken[name]) for name in unbroken)
    assert not loader_threads()


def test_a_snapshot_from_before_the_further_families_resumes(labels, trained, tmp_path):
    """Such a one has fewer settings, knows less of its weights, and has no digest of its data."""
    snapshot = read_snapshot(trained / "model_iter1.safetensors")
    settings = yaml.safe_load(snapshot.settings) | {"RETINANET": {"RETINANET_ON": False}}
    settings["TEST"] |= {f"{kind}_AUG": {"ENABLED": False} for kind in ("BBOX", "MASK", "KPS")}
    del settings["VIS_TH"], settings["MODEL"]["DILATION"], settings["TEST"]["PROPOSAL_LIMIT"]
    facts = json.loads(snapshot.state[FACTS].tobytes())
    facts["settings"] = {"PIXEL_MEANS": settings["PIXEL_MEANS"]}
    state = {**snapshot.state, FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}
    old = Snapshot(state, snapshot.position, snapshot.seed, yaml.safe_dump(settings))
    write_snapshot(old, tmp_path / "model_iter1.safetensors")
    assert load_detector(tmp_path).config.model == tiny_config().model
    resumed = read_weights(train(tiny_config(labels), tmp_path))
    np.testing.assert_equal(resumed, read_weights(trained / "model_final.pkl"))


def test_a_nan_loss_stops_with_the_snapshot_intact(labels, trained, tmp_path):
    shutil.copy(trained / "model_iter1.safetensors", tmp_path)
    config = tiny_config(labels, SOLVER__BASE_LR=1e30, SOLVER__MAX_ITER=9)
    with pytest.raises(Error, match=r"went wrong.*model_iter1\.safetensors"):
        train(config, tmp_path)
    (snapshot,) = tmp_path.glob("model_*")
    assert read_snapshot(snapshot).position.step == 2


def test_other_runs_in_the_folder_are_left_alone(labels, trained, tmp_path):
    for name in ("model_iter1.safetensors", "config.yaml"):
        shutil.copy(trained / name, tmp_path)
    with pytest.raises(Error, match="snapshot to resume from"):
        train(tiny_config(labels, FPN__DIM=4), tmp_path)
    assert (tmp_path / "config.yaml").read_text() == (trained / "config.yaml").read_text()
    final = (tmp_path / "model_iter1.safetensors").rename(tmp_path / "model_final.pkl")
    with pytest.raises(Error, match="no snapshot that tells which run"):
        train(tiny_config(labels), tmp_path)
    assert read_snapshot(final).position.step == 2


def test_a_finished_run_is_given_back_only_for_its_own_data_and_settings(trained, tmp_path):
    out, moved = tmp_path / "out", write_dataset(tmp_path)
    out.mkdir()
    shutil.copy(trained / "model_final.safetensors", out)
    for_testing = {"TEST.SCALE": 40, "DEDUP_BOXES": 0, "RETINANET.INFERENCE_TH": 0.3}
    assert train(tiny_config(moved, **for_testing), out) == out / "model_final.pkl"
    for change in {"SOLVER__BASE_LR": 0.1}, {"TRAIN__WEIGHTS": "R-50.pkl", "SOLVER__MAX_ITER": 9}:
        with pytest.raises(Error, match=next(iter(change)).replace("__", ".") + " was"):
            train(tiny_config(moved, **change), out)
    shutil.copy(tmp_path / "1.png", tmp_path / "2.png")
    with pytest.raises(Error, match="other data"):
        train(tiny_config(moved), out)
    relabelled = write_dataset(tmp_path, lambda c: c["annotations"][0].update(category_id=3))
    with pytest.raises(Error, match="other data"):
        train(tiny_config(relabelled, SOLVER__MAX_ITER=9), out)


def test_the_config_in_the_weights_has_sections_of_detectrons_class(trained, monkeypatch):
    class AttrDict(dict):
        def __getattr__(self, name):
            return self[name]

    for module in "detectron", "detectron.utils", "detectron.utils.collections":
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(AttrDict=AttrDict))
    cfg = yaml.unsafe_load(read_checkpoint(trained / "model_final.pkl").metadata["cfg"])
    assert cfg.MODEL.BBOX_REG_WEIGHTS == [10, 10, 5, 5] and cfg.TEST.SOFT_NMS.SIGMA == 0.5
    assert cfg == yaml.safe_load((trained / "config.yaml").read_text())


def test_weights_with_a_plain_config_still_open(trained, tmp_path):
    plain = {"cfg": (trained / "config.yaml").read_text()}
    write_weights(read_weights(trained / "model_final.pkl"), tmp_path / "old.pkl", plain)
    detector = Detector(trained / "config.yaml", tmp_path / "old.pkl")
    assert detector.config.model.bbox_reg_weights == (10, 10, 5, 5) and detector.knows_categories


def test_the_update_and_the_momentum_correction(labels):
    changes = {"SOLVER__WEIGHT_DECAY": 0.5, "SOLVER__WARM_UP_ITERS": 0, "SOLVER__BASE_LR": 0.01}
    trainer = Trainer(tiny_config(labels, NUM_GPUS=2, **changes), keep_blobs=True)
    trainer.begin(Position(), None)

    def blob(name):
        return trainer.workspace.FetchBlob(f"gpu_0/{name}").astype(np.float64)

    weights, bias = blob("cls_score_w"), blob("cls_score_b")
    trainer.compute(Position())
    trainer.close()
    labels = blob("labels_int32").astype(int)
    error, rate = (blob("cls_prob") - np.eye(3)[labels]) / len(labels), 0.01 / 2
    velocity = rate * (error.T @ blob("fc7") + 0.5 * weights)
    assert_close(blob("cls_score_w"), weights - velocity)
    assert_close(blob("cls_score_b"), bias - rate * 2 * error.sum(axis=0))
    set_rate(trainer.model, trainer.workspace, rate * 1.05)
    assert_close(blob("cls_score_w_momentum"), velocity)
    set_rate(trainer.model, trainer.workspace, rate * 0.105)
    assert_close(blob("cls_score_w_momentum"), velocity / 10)


@pytest.mark.parametrize(
    ("policy", "step", "rate"),
    [
        ("steps_with_decay", 0, 1 / 3),
        ("steps_with_decay", 250, 2 / 3),
        ("steps_with_decay", 599, 1),
        ("steps_with_decay", 600, 0.1),
        ("steps_with_lrs", 900, 3),
        ("step", 900, 1e-3),
        ("exp_decay", 500, 0.1**0.5),
        ("cosine_decay", 500, 0.5),
    ],
)
def test_the_rate(policy, step, rate):
    solver = Solver(1, policy, steps=(0, 600, 800), lrs=(1, 2, 3), step_size=300, max_iter=1000)
    assert rate_at(step, solver) == pytest.approx(rate)


def test_an_error_in_a_loader_thread_ends_training_with_that_error(tmp_path):
    trainer = Trainer(tiny_config(write_dataset(tmp_path)))
    for picture in tmp_path.glob("*.png"):
        picture.write_bytes(b"spoilt since the check")
    trainer.begin(Position(), None)
    with pytest.raises(Error, match=r"Cannot read the picture.*\.png"):
        trainer.compute(Position())
    trainer.close()
    assert not loader_threads()


def test_a_loader_with_full_queues_closes(labels):
    config = tiny_config(labels)
    loader = RoIDataLoader(Trainer(config).roidb, config, Workspace(), Position().batches(2))
    while loader.waiting < config.data_loader.minibatch_queue_size and not loader.error:
        time.sleep(0.01)
    loader.close()
    assert not loader.error
    assert not loader_threads()


def unsegmented(content):
    for record in content["annotations"]:
        record.pop("segmentation", None)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda c: c["images"][2].update(file_name="gone.png"), "missing.*gone.png"),
        (lambda c: c["images"][1].update(width=99), r"1\.png.* 80x60 pixels.* 99x60"),
        (lambda c: c["images"][1].update(file_name="labels.json"), "picture.*labels.json"),
        (lambda c: c["annotations"][3].update(bbox="wide"), "annotation with the id 3"),
        (lambda c: c["annotations"][1].update(keypoints=[1, 1, 2]), "id 1 has 1 keypoints"),
        (lambda c: c.update(annotations=[]), "None of its images"),
        (lambda c: c.update(categories=[*c["categories"], {"id": 1}]), "NUM_CLASSES must be 4"),
        (unsegmented, "MASK_ON False"),
    ],
)
def test_broken_data_is_named_before_anything_is_written(tmp_path, change, complaint):
    with pytest.raises(Error, match=complaint):
        train(tiny_config(write_dataset(tmp_path, change)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_boxes_alone_train_with_the_other_options(tmp_path):
    options = {
        "MODEL__MASK_ON": False,
        "MODEL__CLS_AGNOSTIC_BBOX_REG": True,
        "FAST_RCNN__ROI_XFORM_METHOD": "RoIPoolF",
        "FPN__RPN_MIN_LEVEL": 3,
        "FPN__ROI_MIN_LEVEL": 3,
        "KRCNN__NORMALIZE_BY_VISIBLE_KEYPOINTS": False,
        "TRAIN__FREEZE_CONV_BODY": True,
    }
    trainer = Trainer(tiny_config(write_dataset(tmp_path, unsegmented), **options))
    trainer.begin(Position(), None)
    losses = trainer.compute(Position())
    trainer.close()
    assert 0 < losses["loss_kps_normalized"] < losses["loss"] < np.inf
    assert not any("fpn_res" in str(velocity) for velocity in trainer.model.momenta)


def test_a_minibatch_with_no_mask_or_keypoint_to_learn_has_no_such_loss(labels):
    trainer = Trainer(tiny_config(labels))
    trainer.roidb = trainer.roidb[1:2]  # a box without a mask
    trainer.roidb[0].gt_keypoints[:, 0] = 0  # and with its keypoints outside
    trainer.begin(Position(), None)
    losses = trainer.compute(Position())
    trainer.close()
    assert losses["loss_mask"] == losses["loss_kps"] == 0 < losses["loss_cls"]
    assert all(np.isfinite(array).all() for array in trainer.state().values())
