"""The manual's examples, and the recipe at a toy's size."""

import json
import re
import runpy
import shutil
import sys

import cv2
import numpy as np

from blobgraph import tracking
from blobgraph.tracking.nets import training_model
from tests.support import ROOT
from tests.tracking.support import moving_square


def blocks(language):
    page = (ROOT / "docs/tracking.md").read_text("utf-8")
    return re.findall(rf"(?s)```{language}\n(.*?)```", page)


def test_the_examples_run(tmp_path, monkeypatch, videos, experiment):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(videos, "videos")
    shutil.copy(experiment[1], "config.yaml")
    shutil.copy(experiment[3], "model.safetensors")
    exec("\n".join(blocks("python")), {})
    assert (tmp_path / "results/success.png").exists()


def test_the_experiment_is_valid(tmp_path):
    (tmp_path / "experiment.yaml").write_text(*blocks("yaml"))
    settings = tracking.Settings.load(tmp_path / "experiment.yaml")
    assert settings.dataset.sets["CLIPS"].num_use == 5000 and training_model(settings, ()).params


def test_the_recipe_runs(tmp_path, monkeypatch):
    (photo,), (box,) = moving_square(1)
    cv2.imwrite(str(tmp_path / "photo.png"), photo)
    label = {"bbox": box, "segmentation": [box.corners().ravel().tolist()]}
    coco = {
        "images": [{"id": 1, "file_name": "photo.png", "width": 160, "height": 120}],
        "categories": [{"id": 1}],
        "annotations": [{"image_id": 1, "category_id": 1, **label}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    changes = "TRAIN.EPOCH 1 TRAIN.BATCH_SIZE 1 DATASET.VIDEOS_PER_EPOCH 1 BACKBONE.PRETRAINED ''"
    arguments = f"--coco coco.json --out run --videos 2 {changes}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.setattr(sys, "argv", ["train_tracker.py", *arguments.split()])
    runpy.run_path(str(ROOT / "examples/train_tracker.py"), run_name="__main__")

    assert len(list(tmp_path.glob("run/pasted/crop511/*/*.jpg"))) == 10
    config = ROOT / "examples/tracker_cpu.yaml"
    tracker = tracking.Tracker.load(config, "run/checkpoint_e1.safetensors")
    tracker.init(photo, box)
    assert np.isfinite(tracker.track(photo).box).all()
