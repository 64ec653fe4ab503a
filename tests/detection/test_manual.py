import json
import re
import runpy
import shutil
import sys

from blobgraph.detection import load_config
from blobgraph.experiments.coco import read_coco
from tests.detection.support import TINY
from tests.support import ROOT, code_blocks

PAGE = "docs/detection.md"


def test_the_python_of_the_manual_runs(trained, labels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").symlink_to(trained)
    shutil.copy(labels.with_name("0.png"), "photo.jpg")
    exec("\n".join(code_blocks(PAGE, "python")), {})
    assert (tmp_path / "drawn.jpg").exists()


def test_the_least_file_of_the_manual_is_enough(tmp_path):
    (tmp_path / "beach.jpg").touch()
    (tmp_path / "least.json").write_text(*code_blocks(PAGE, "json"))
    assert len(read_coco(tmp_path / "least.json").images[0].annotations) == 1


def test_the_recipes_load():
    recipes = list((ROOT / "examples").glob("*rcnn*.yaml"))
    assert [load_config(path).model.faster_rcnn for path in recipes] == [True] * 3
    assert load_config(ROOT / "examples/pennfudan_retinanet.yaml").retinanet.retinanet_on


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(ROOT / "examples" / name, run_name="__main__")


def test_the_walk_through_the_blobs(labels, monkeypatch, capsys):
    overrides = [word for pair in TINY.items() for word in pair]
    run_example(monkeypatch, "detection_blobs.py", "--data", labels, *overrides)
    shown = capsys.readouterr().out
    assert shown.count("DequeueBlobs") == 14
    assert re.search(r"gpu_0/rpn_labels_int32_wide_fpn2 +int32\[2, 3, 16, 16\]", shown)
    assert re.search(r"gpu_0/rois +float32\[\d+, 5\] +UnpadRois", shown)


def test_a_subset_has_only_images_with_keypoints(labels, tmp_path, monkeypatch):
    run_example(monkeypatch, "coco_subset.py", labels, tmp_path / "few.json", "--images", 2)
    content = json.loads((tmp_path / "few.json").read_text())
    assert [image["id"] for image in content["images"]] == [0, 1]
    assert len(content["annotations"]) == 5
