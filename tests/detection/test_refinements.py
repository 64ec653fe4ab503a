"""Box voting and test-time augmentation, against loops and against views made by hand."""

import math

import numpy as np
import pytest

from blobgraph.detection import Detector
from blobgraph.detection.decoding import find_all_keypoints
from blobgraph.detection.masks import paste_all
from blobgraph.detection.suppression import Candidates, final_boxes
from blobgraph.detection.views import View, merge_heatmaps, merge_masks, views
from blobgraph.experiments import opencv
from blobgraph.io import read_weights
from tests.detection import loops
from tests.detection.support import tiny_config
from tests.support import assert_close, slow


def mean(values):
    return sum(values) / len(values)


def tempered(p):
    yes, no = math.exp(math.log(p) / 2), math.exp(math.log(1 - p) / 2)
    return yes / (yes + no)


SCORINGS = {
    "ID": lambda own, votes, ious: own,
    "AVG": lambda own, votes, ious: mean(votes),
    "IOU_AVG": lambda own, votes, ious: sum(p * x for p, x in zip(votes, ious)) / sum(ious),
    "GENERALIZED_AVG": lambda own, votes, ious: math.sqrt(mean([p * p for p in votes])),
    "QUASI_SUM": lambda own, votes, ious: sum(votes) / len(votes) ** 2,
    "TEMP_AVG": lambda own, votes, ious: mean(list(map(tempered, votes))),
}


@pytest.mark.parametrize("method", SCORINGS)
def test_voting(method):
    rng = np.random.default_rng(0)
    boxes = loops.some_boxes(0, 4, 90)[rng.integers(0, 4, 40)] + 3 * rng.random((40, 4), np.float32)
    given = Candidates(boxes, rng.random(40, np.float32), rng.integers(1, 3, 40))
    rows, want = list(zip(*(column.tolist() for column in given))), []
    kept = []
    for box, score, label in sorted(rows, key=lambda row: -row[1]):
        if all(loops.iou(box, other) < 0.5 for other, _, own in kept if own == label):
            kept.append((box, score, label))
    for box, score, label in sorted(kept, key=lambda row: (row[2], rows.index(row))):
        voters = [(b, p) for b, p, own in rows if own == label and loops.iou(box, b) >= 0.8]
        votes, ious = [p for _, p in voters], [loops.iou(box, b) for b, _ in voters]
        corners = [sum(b[axis] * p for b, p in voters) / sum(votes) for axis in range(4)]
        want.append([*corners, SCORINGS[method](score, votes, ious), label])
    rule = {"ENABLED": True, "SCORING_METHOD": method, "SCORING_METHOD_BETA": 2}
    test = tiny_config(TEST__BBOX_VOTE=rule, TEST__DETECTIONS_PER_IM=0).test
    np.testing.assert_allclose(np.column_stack(final_boxes(given, test)), want, rtol=1e-5)
    assert len(final_boxes(given.at([]), test).boxes) == 0


def test_the_views():
    aug = {"ENABLED": True, "H_FLIP": True, "SCALES": (30,), "MAX_SIZE": 99, "SCALE_H_FLIP": True}
    test = tiny_config(TEST__MASK_AUG=aug | {"ASPECT_RATIOS": (2,)}).test
    assert views(test, test.bbox_aug) == [(48, 64, False, 1)]
    assert views(test, test.mask_aug) == [
        (48, 64, False, 1),
        (48, 64, True, 1),
        (30, 99, False, 1),
        (30, 99, True, 1),
        (48, 64, False, 2),
    ]


@pytest.mark.parametrize("view", [View(1, 1, True), View(1, 1, False, 2), View(1, 1, True, 0.5)])
def test_a_box_stays_on_its_object_in_every_view(view):
    picture, box = np.zeros((30, 80, 3), np.uint8), np.float32([[10, 4, 29, 20]])
    picture[4:21, 10:30] = 255
    rows, columns = np.nonzero(view.of(picture)[..., 0] > 127)
    shown = view.show(box, picture)
    assert shown[0] == pytest.approx([columns.min(), 4, columns.max(), rows.max()], abs=1)
    assert_close(view.undo(shown, picture), box)


@pytest.mark.parametrize(
    ("heuristic", "want"),
    [("SOFT_AVG", [0.7, 0.5]), ("SOFT_MAX", [0.9, 1]), ("LOGIT_AVG", [0.75, 0.5])],
)
def test_merging_masks(heuristic, want):
    squares = list(np.float32([[0.5, 0], [0.9, 1]]))  # the odds 1 and 9 have the geometric mean 3
    test = tiny_config(TEST__MASK_AUG__HEUR=heuristic).test
    assert merge_masks(squares, test) == pytest.approx(want)


@pytest.mark.parametrize(
    ("heuristic", "by_size", "want"),
    [("HM_AVG", False, [-4, -4]), ("HM_AVG", True, [-5.5, -2]), ("HM_MAX", True, [-3, -1])],
)
def test_merging_heatmaps(heuristic, by_size, want):
    aug = {"ENABLED": True, "HEUR": heuristic, "SCALE_SIZE_DEP": by_size, "AREA_TH": 100}
    test = tiny_config(TEST__KPS_AUG=aug | {"SCALES": (30, 90)}).test
    plain_shrunk_enlarged = [np.full((2, 1, 1, 1), value, np.float32) for value in (-3, -1, -8)]
    small_and_large = np.float32([[0, 0, 8, 9], [0, 0, 9, 9]])
    assert merge_heatmaps(plain_shrunk_enlarged, small_and_large, test).ravel().tolist() == want


PICTURE = np.random.default_rng(0).integers(100, 130, (32, 64, 3), np.uint8)
PROPOSALS = np.float32([[2, 3, 30, 28], [35, 1, 60, 20]])
FAST = {"MODEL.FASTER_RCNN": False, "TEST.SCALE": 32, "TEST.MAX_SIZE": 128}
FAST |= {"TEST.SCORE_THRESH": 0, "TEST.DETECTIONS_PER_IM": 0, "TEST.NMS": 1}


@pytest.fixture(scope="module")
def weights(trained):
    return read_weights(trained / "model_final.pkl")


@pytest.fixture(scope="module")
def plain(weights):
    return Detector(tiny_config(**FAST), weights)


def mirror(boxes):
    return np.float32([[63 - x2, y1, 63 - x1, y2] for x1, y1, x2, y2 in boxes])


def heads_on(detector, picture, boxes):
    detector(picture, PROPOSALS)
    ws = detector.workspace
    for head, net in detector.model.head_nets.items():
        ws.FeedBlob(f"gpu_0/{head}_rois", np.insert(boxes, 0, 0, axis=1))
        ws.RunNet(net)
    return ws.FetchBlob("gpu_0/mask_fcn_probs"), ws.FetchBlob("gpu_0/kps_score")


def test_averaging_over_a_picture_and_its_mirror_image(weights, plain):
    flip = {"ENABLED": True, "H_FLIP": True}
    augs = {"TEST.MASK_AUG": flip, "TEST.KPS_AUG": flip}
    augs["TEST.BBOX_AUG"] = flip | {"SCORE_HEUR": "AVG", "COORD_HEUR": "AVG"}
    got = Detector(tiny_config(**FAST | augs), weights)(PICTURE, PROPOSALS)
    one, other = plain(PICTURE, PROPOSALS), plain(PICTURE[:, ::-1], mirror(PROPOSALS))
    assert len(got) == 4 and np.abs(one.scores - other.scores).max() > 1e-4
    assert_close(got.scores, (one.scores + other.scores) / 2, 1e-5)
    assert_close(got.boxes, (one.boxes + mirror(other.boxes)) / 2, 1e-5)

    squares, maps = heads_on(plain, PICTURE, got.boxes)
    flipped_squares, flipped_maps = heads_on(plain, PICTURE[:, ::-1], mirror(got.boxes))
    squares = (squares + flipped_squares[..., ::-1]) / 2
    assert got.masks.any()
    assert np.array_equal(got.masks, paste_all(squares, got.boxes, got.classes, (32, 64), 0.5))
    maps = (maps + flipped_maps[:, [0, 2, 1], :, ::-1]) / 2  # the feet change places
    assert_close(got.keypoints, find_all_keypoints(maps, got.boxes, 0), 1e-4)


@slow
def test_the_union_of_other_scales_and_aspect_ratios(weights, plain):
    aug = {"ENABLED": True, "SCALES": (64,), "ASPECT_RATIOS": (2,)}
    got = Detector(tiny_config(**FAST, TEST__BBOX_AUG=aug), weights)(PICTURE, PROPOSALS)
    large = Detector(tiny_config(**FAST | {"TEST.SCALE": 64}), weights)(PICTURE, PROPOSALS)
    wide = plain(opencv().resize(PICTURE, (128, 32)), PROPOSALS * (2, 1, 2, 1))
    parts = (large, 1), (wide, (2, 1, 2, 1)), (plain(PICTURE, PROPOSALS), 1)
    want = np.vstack([np.c_[x.classes, x.scores, x.boxes / factors] for x, factors in parts])
    want = want[np.argsort(want[:, 0], kind="stable")]
    assert_close(np.c_[got.classes, got.scores, got.boxes], want.clip(max=63), 1e-5)
