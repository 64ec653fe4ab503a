import json
import re
import shutil

import numpy as np
import pytest

from blobgraph.cli import main
from blobgraph.detection import Detections, Detector, draw, load_config
from blobgraph.detection.data.datasets import COCO_CATEGORIES, PERSON_KEYPOINTS, check_pictures
from blobgraph.detection.evaluation.average_precision import score
from blobgraph.detection.suppression import Candidates, final_boxes
from blobgraph.errors import Error
from blobgraph.experiments.coco import Annotation, Category, Dataset, Image, read_coco
from blobgraph.experiments.pictures import read_picture
from tests.detection.support import HEIGHT, WIDTH, tiny_config, write_dataset
from tests.support import SHARED, needs_shared


@pytest.fixture(scope="module")
def detector(trained):
    return Detector(trained / "config.yaml", trained / "model_final.safetensors")


@pytest.mark.parametrize("shape", [(60, 80, 3), (80, 60), (50, 50, 4), (1, 1, 3), (1, 900, 3)])
def test_any_picture_gives_objects_within_it(detector, shape):
    picture = np.random.default_rng(0).integers(100, 130, shape, np.uint8)
    found = detector(picture)
    assert len(found) or 1 in shape
    assert (found.boxes >= 0).all()
    assert (found.boxes < shape[1::-1] * 2).all()
    assert found.masks.shape == (len(found), *shape[:2])
    assert found.keypoints.shape == (len(found), 4, 3)
    assert [category.id for category in found.categories] == [(0, 7, 3)[n] for n in found.classes]
    assert draw(picture, found, 0).shape == (*shape[:2], 3)


def test_finding_nothing(trained, labels):
    config = load_config(trained / "config.yaml", {"TEST.SCORE_THRESH": 1})
    picture = read_picture(labels.with_name("0.png"))
    found = Detector(config, trained / "model_final.pkl")(picture)
    assert (found.boxes.shape, found.masks.shape) == ((0, 4), (0, HEIGHT, WIDTH))
    assert found.to_coco(1) == []
    assert np.array_equal(draw(picture, found), picture)


def test_a_photo_is_turned_upright(detector, labels, tmp_path):
    pillow, path = pytest.importorskip("PIL.Image"), tmp_path / "turned.jpg"
    exif = pillow.Exif()
    exif[0x0112] = 6
    pillow.open(labels.with_name("0.png")).save(path, exif=exif)
    assert detector(path).masks.shape[1:] == (WIDTH, HEIGHT)
    check_pictures([Image(1, path, HEIGHT, WIDTH)])
    with pytest.raises(Error, match="upright"):
        check_pictures([Image(1, path, WIDTH, HEIGHT)])


@pytest.mark.parametrize(
    ("changes", "want"),
    [
        ({}, [0.9, 0.7, 0.3]),
        ({"TEST__DETECTIONS_PER_IM": 2}, [0.9, 0.7]),
        ({"TEST__SOFT_NMS__ENABLED": True}, [0.9, 0.6 * 0.2, 0.7, 0.3]),
        (
            {"TEST__SOFT_NMS__ENABLED": True, "TEST__SOFT_NMS__METHOD": "gaussian"},
            [0.9, 0.6 * np.exp(-0.64 / 0.5), 0.7, 0.3],
        ),
    ],
)
def test_boxes_suppress_those_of_their_own_class(changes, want):
    boxes = np.float32([[0, 0, 9, 9], [0, 0, 9, 7], [0, 0, 9, 7], [20, 20, 29, 29]])
    candidates = Candidates(boxes, np.float32([0.9, 0.6, 0.3, 0.7]), np.int32([1, 1, 2, 1]))
    assert final_boxes(candidates, tiny_config(**changes).test).scores.tolist() == pytest.approx(
        want
    )


def test_the_labels_themselves_score_one_and_nothing_scores_zero(labels):
    dataset, results, kinds = read_coco(labels), [], ["box", "mask", "keypoint"]
    for image in dataset.images:
        for label in image.annotations:
            (x, y, width, height), mask = label.box, np.zeros((1, HEIGHT, WIDTH), bool)
            mask[0, max(y, 0) : y + height, x : x + width] = True
            box = np.float32([[x, y, x + width - 1, y + height - 1]])
            category = next(c for c in dataset.categories if c.id == label.category_id)
            points = np.reshape(label.keypoints or [0] * 9, (3, 3)).T[None]
            found = Detections(box, np.ones(1), np.ones(1), [category], mask, points)
            results += found.to_coco(image.id) if width else []
    del dataset.images[1].annotations[1]  # which has no width
    assert [scores["AP"] for scores in score(results, dataset, kinds).values()] == pytest.approx(
        [1, 1, 1]
    )
    assert [scores["AP"] for scores in score([], dataset, kinds).values()] == [0, 0, 0]


@needs_shared
def test_the_categories_assumed_for_detectrons_weights_are_cocos():
    labels = SHARED / "data/coco_tiny/annotations/instances_val2017.json"
    assert read_coco(labels).categories == COCO_CATEGORIES


def command(action, trained, *arguments):
    model = "--config", trained / "config.yaml", "--weights", trained / "model_final.pkl"
    return main(["detect", action, *map(str, (*model, *arguments))])


def test_run_writes_results_and_drawings_and_gets_past_a_broken_picture(
    trained, labels, tmp_path, capsys
):
    picture, broken, out = tmp_path / "42.png", tmp_path / "7.jpg", tmp_path / "new/results.json"
    shutil.copy(labels.with_name("0.png"), picture)
    broken.write_text("no picture")
    options = "--out", out, "--draw", tmp_path, "--min-score", 0
    assert command("run", trained, "--set", "TEST.DETECTIONS_PER_IM", 2, tmp_path, *options) == 1
    assert "7.jpg" in capsys.readouterr().err
    records = json.loads(out.read_text())
    assert [record["image_id"] for record in records] == [42, 42]
    assert {"category_id", "bbox", "score", "segmentation", "keypoints"} <= records[0].keys()
    assert picture.read_bytes() == labels.with_name("0.png").read_bytes()
    assert (read_picture(tmp_path / "42_2.png") != read_picture(picture)).any()


def test_eval_prints_each_kind_of_ap(trained, labels, capsys):
    assert command("eval", trained, "TEST.NMS", 0.4, "--data", labels, "TEST.SCALE", 40) == 0
    lines = re.findall(r"(\w+) +AP \d\.\d+ +AP50", capsys.readouterr().out)
    assert lines == ["box", "mask", "keypoint"]


def test_results_never_replace_an_input(trained, labels, tmp_path, capsys):
    picture, config = shutil.copy(labels.with_name("0.png"), tmp_path), tmp_path / "config.yaml"
    data = shutil.copy(labels, tmp_path)
    shutil.copy(trained / "config.yaml", config)
    assert command("run", trained, picture, "--out", picture) == 1
    assert main(["detect", "run", picture, "--config", str(config), "--out", str(config)]) == 1
    assert command("eval", trained, "--data", data, "--images", labels.parent, "--out", data) == 1
    assert capsys.readouterr().err.count("would destroy") == 3


@pytest.mark.parametrize(
    "arguments", ["--set TEST.WEIGHTS other.pkl", "--set TEST.NMS 0.4 test.nms 0.5"]
)
def test_a_setting_with_two_values_is_refused(trained, capsys, arguments):
    assert command("eval", trained, *arguments.split()) == 1
    assert "is given twice" in capsys.readouterr().err


def test_only_cocos_own_keypoints_have_its_spreads(labels):
    def precision(names):
        points = [x for n in range(17) for x in (20 + n, 30, 2 * (n == 0))]
        label = Annotation(1, 1, (0, 0, 50, 50), 2500, keypoints=tuple(points))
        dataset = Dataset(labels, [Category(1, "a", names)], [Image(1, labels, 80, 60, [label])])
        found = {"image_id": 1, "category_id": 1, "score": 1, "keypoints": [24, *points[1:]]}
        return score([found], dataset, ["keypoint"])["keypoint"]["AP50"]

    # 4 pixels off is an OKS of 0.31 with the nose's spread of 0.026, and of 0.73 with 0.05.
    assert precision(PERSON_KEYPOINTS) == precision(()) == 0
    assert precision(tuple(f"hole{n}" for n in range(17))) == pytest.approx(1)


def test_a_setting_among_the_pictures_is_explained(trained, labels, capsys):
    assert command("run", trained, labels.with_name("0.png"), "--min-score", 0, "TEST.NMS", 1) == 1
    assert "needs --set" in capsys.readouterr().err


def test_an_area_of_zero_is_that_of_the_mask_or_the_box(tmp_path):
    def zero_areas(content):
        for label in content["annotations"]:
            label["area"] = 0

    masked, bare, *_ = read_coco(write_dataset(tmp_path, zero_areas)).images
    assert (masked.annotations[0].area, bare.annotations[0].area) == (30 * 40, 40 * 50)


def test_a_name_from_detectrons_catalogue_is_explained(trained, capsys):
    assert command("eval", trained, "TEST.DATASETS", "('coco_2014_minival',)") == 1
    assert "--data" in capsys.readouterr().err
