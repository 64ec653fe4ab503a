import json
import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from blobgraph import io, tracking
from blobgraph.experiments import newest_snapshot, read_snapshot
from blobgraph.tracking import Samples, initial_weights
from blobgraph.tracking.learner import Learner
from blobgraph.workspace import Workspace
from tests.tracking.support import tiny, training_on


def train(crops, out, changes=None):
    changes = {"TRAIN.EPOCH": 3, "TRAIN.PRINT_FREQ": 1} | (changes or {})
    return tracking.train(tiny(training_on(crops, out) | changes))


def state_of(path):
    return read_snapshot(path).state


def assert_same(got, want):
    assert got.keys() == want.keys()
    for name in want:
        assert np.array_equal(got[name], want[name]), name


@pytest.fixture(scope="module")
def finished(crops, tmp_path_factory):
    return train(crops, tmp_path_factory.mktemp("run"), {"TRAIN.LOG_GRADS": True}).parent


def learner_of(settings):
    workspace = Workspace()
    for name, array in initial_weights(settings).items():
        workspace.FeedBlob(name, array)
    learner = Learner(settings, workspace, is_frozen=False)
    learner.start()
    return learner


def test_the_losses_and_the_update(crops):
    settings = tiny(
        training_on(crops, "unused") | {"TRAIN.GRAD_CLIP": 0.5, "TRAIN.WEIGHT_DECAY": 0.1}
    )
    learner, batch = learner_of(settings), Samples(settings, 0).batch([0, 1])
    batch["is_positive"] *= np.cumsum(batch["is_positive"]) == 1  # which pysot takes for none
    assert batch["is_positive"].sum() == 1
    learner._kept += ["rpn_head.cls.head.3@search", "rpn_head.loc.head.3@search"]
    fetch = learner.workspace.FetchBlob
    weights = {name: fetch(name).astype(float) for name in learner.gradients}
    momenta = dict.fromkeys(weights, 0)
    for rate in (0.1, 0.02):
        values = learner.compute(batch)
        cls, loc = (fetch(name).astype(float) for name in learner._kept[-2:])
        margins = (cls[:, 5:] - cls[:, :5]).ravel()
        halves = [
            np.logaddexp(0, sign * margins[batch[group] > 0]).mean() / 2
            for sign, group in ((-1, "is_positive"), (1, "is_negative"))
        ]
        distance = (np.abs(loc - batch["deltas"]) * batch["delta_weights"]).sum() / 2
        gradients = {name: fetch(blob).astype(float) for name, blob in learner.gradients.items()}
        norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
        want = [sum(halves), distance, sum(halves) + 1.2 * distance, norm]
        assert list(values.values()) == pytest.approx(want, rel=1e-5) and norm > 0.5

        learner.update(rate)
        for name, gradient in gradients.items():
            momenta[name] = 0.9 * momenta[name] + gradient * 0.5 / norm + 0.1 * weights[name]
            weights[name] -= momenta[name] * rate * (0.1 if name.startswith("backbone.") else 1)
            np.testing.assert_allclose(fetch(name), weights[name], atol=1e-6)


def test_it_learns(crops):
    settings = tiny(training_on(crops, "unused"))
    learner, batch = learner_of(settings), Samples(settings, 0).batch([0, 1])
    losses = []
    for _ in range(25):
        losses.append(learner.compute(batch)["total_loss"])
        learner.update(0.02)
    assert losses[-1] < losses[0] / 3


def test_what_a_run_leaves(finished):
    names = [path.stem for path in sorted(finished.glob("*.safetensors"))]
    assert names == ["checkpoint_e1", "checkpoint_e2", "checkpoint_e3"]
    log = (finished / "train.log").read_text()
    assert log.startswith("blobgraph 0.") and "WEIGHT_DECAY: 0.0001" in log and "step 6/6" in log
    records = [json.loads(line) for line in (finished / "statistics.jsonl").open()]
    assert [record["epoch"] for record in records] == [1, 1, 2, 2, 3, 3]
    assert [r["lr"] for r in records[::2]] == tiny({"TRAIN.EPOCH": 3}).train.rates()
    events = b"".join(path.read_bytes() for path in finished.glob("events.*"))
    assert b"grad/backbone.layer4.0.weight" in events and b"cls_loss" in events


def test_only_the_train_layers_are_unfrozen(finished):
    frozen, free = (state_of(finished / f"checkpoint_e{n}.safetensors") for n in (1, 2))
    assert not frozen["backbone.layer4.1.running_mean"].any()
    changed = {
        name.split(".")[1]
        for name in frozen
        if name.startswith("backbone.") and not np.array_equal(frozen[name], free[name])
    }
    assert changed == {"layer4", "layer5"} and free["backbone.layer4.1.running_mean"].any()


@pytest.mark.parametrize("epoch", [1, 2])
def test_resuming_gives_the_same_bits(tmp_path, crops, finished, epoch):
    resume = finished / f"checkpoint_e{epoch}.safetensors"
    last = train(crops, tmp_path, {"TRAIN.RESUME": str(resume), "TRAIN.NUM_WORKERS": 3})
    assert_same(state_of(last), state_of(finished / "checkpoint_e3.safetensors"))


def test_a_finished_run_is_given_back_only_for_its_own_data_and_settings(tmp_path, crops, finished):
    last = Path(shutil.copy(finished / "checkpoint_e3.safetensors", tmp_path))
    copied = shutil.copytree(Path(crops.root).parent, tmp_path / os.fsdecode(b"donn\xe9es"))
    moved = replace(crops, root=str(copied / "crop511"), anno=str(copied / "train.json"))
    assert train(moved, tmp_path, {"TRACK.LR": 0.1}) == last
    for changes in {"TRAIN.BASE_LR": 0.1}, {"DATASET.NEG": 0.5, "TRAIN.EPOCH": 4}:
        with pytest.raises(RuntimeError, match=f"{next(iter(changes))} was"):
            train(moved, tmp_path, changes)
    shutil.copytree(copied / "crop511/second", copied / "crop511/first", dirs_exist_ok=True)
    with pytest.raises(RuntimeError, match="other data"):
        train(moved, tmp_path, {"TRAIN.EPOCH": 4})


def test_a_run_in_a_folder_whose_name_is_not_utf8(tmp_path, crops):
    out = tmp_path / os.fsdecode(b"mod\xe8le")
    last = train(crops, out, {"TRAIN.EPOCH": 1})
    assert newest_snapshot(out) == last and read_snapshot(last).position.step == 2
    assert "checkpoint_e1" in (out / "train.log").read_text()


def test_resuming_from_a_checkpoint_of_pytorchs(tmp_path, crops, finished):
    torch = pytest.importorskip("torch", reason="needs PyTorch to write the checkpoint")
    state = state_of(finished / "checkpoint_e2.safetensors")
    tensors = {n: torch.tensor(x) for n, x in state.items() if not n.startswith("optimizer/")}
    trained = [name for name in tensors if f"optimizer/{name}" in state]
    optimizer = torch.optim.SGD([tensors[name] for name in trained], 0.1, momentum=0.9)
    for name in trained:
        optimizer.state[tensors[name]]["momentum_buffer"] = torch.tensor(state[f"optimizer/{name}"])
    content = {"epoch": 2, "state_dict": tensors, "optimizer": optimizer.state_dict()}
    torch.save(content, tmp_path / "checkpoint_e2.pth")
    last = train(crops, tmp_path, {"TRAIN.RESUME": str(tmp_path / "checkpoint_e2.pth")})
    assert_same(state_of(last), state_of(finished / "checkpoint_e3.safetensors"))


def test_bad_steps_leave_no_trace(tmp_path, crops, caplog):
    weights = initial_weights(tiny())
    weights["rpn_head.loc.head.3.bias"] += 1e5
    io.write_weights(weights, tmp_path / "start.pkl")
    changes = {"TRAIN.PRETRAINED": str(tmp_path / "start.pkl"), "DATASET.NEG": 0, "TRAIN.EPOCH": 2}
    with caplog.at_level(logging.WARNING):
        state = state_of(train(crops, tmp_path, changes))
    assert caplog.text.count("is skipped") == 4
    assert_same({name: state[name] for name in weights}, weights)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"BACKBONE.TRAIN_LAYERS": ["layer9"]}, 'lists "layer9", but alexnet has layer1'),
        ({"DATASET.NAMES": ["MINES"]}, 'no DATASET.MINES.*Did you mean "MINE"'),
        ({"DATASET.NAMES": ["VID"]}, "DATASET.VID.ANNO.*training_dataset/vid/train.json"),
        ({"DATASET.MINE.ROOT": "absent"}, "DATASET.MINE.ROOT"),
        ({"TRAIN.BATCH_SIZE": 5}, "less than one step"),
        ({"BACKBONE.PRETRAINED": "absent/resnet50.model"}, "absent/resnet50.model.*No such file"),
        ({"TRAIN.RESUME": "absent.pth"}, "absent.pth"),
    ],
)
def test_mistakes_are_named_before_the_first_step(tmp_path, crops, changes, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        train(crops, tmp_path, changes)
    assert not list(tmp_path.glob("*.safetensors"))
