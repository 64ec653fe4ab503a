"""An RPN alone, its recall, its files, and the models that read those."""

import json
import os
import pickle
from dataclasses import replace

import numpy as np
import pytest

from blobgraph.detection import Detector, Trainer, evaluate
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.detection.data.proposal_files import proposals_of, read_proposals
from blobgraph.detection.data.roidb import build_roidb
from blobgraph.detection.evaluation.recall import average_recall
from blobgraph.errors import Error
from blobgraph.experiments.coco import Annotation, Dataset, Image, read_coco
from blobgraph.io import read_pickle, read_weights
from tests.detection import loops
from tests.detection.support import RPN_ONLY, targets_from, tiny_config, write_dataset
from tests.https import Reply, serving
from tests.support import assert_close


def write(path, boxes, ids=(4, 3, 2, 1, 0), key="ids"):
    """As Detectron does, with NumPy's own pickling."""
    content = {key: list(ids), "boxes": [np.float32(boxes) for _ in ids], "cfg": "MODEL: {}"}
    path.write_bytes(pickle.dumps(content, 2))
    return path


@pytest.fixture(scope="module")
def weights(trained):
    return read_weights(trained / "model_final.pkl")


def test_an_rpn_and_a_fast_rcnn_find_what_faster_rcnn_does(weights, labels, tmp_path):
    # At this scale nothing is padded, so the proposals lie within the picture.
    boxes_only = RPN_ONLY | {"MODEL.RPN_ONLY": False, "TEST.SCALE": 64, "DEDUP_BOXES": 0}
    picture = np.random.default_rng(0).integers(100, 130, (64, 64, 3), np.uint8)
    rpn = Detector(tiny_config(**boxes_only | RPN_ONLY), weights)
    path = tmp_path / "proposals.pkl"
    config = tiny_config(labels, **boxes_only, MODEL__FASTER_RCNN=False, TEST__PROPOSAL_FILES=path)
    fast, proposed = Detector(config, weights), rpn(picture)
    assert (np.diff(proposed.scores) <= 0).all()
    got, want = fast(picture, proposed.boxes), Detector(tiny_config(**boxes_only), weights)(picture)
    assert len(want) > 0
    assert_close(got.boxes, want.boxes, 1e-4)
    assert_close(got.scores, want.scores, 1e-4)
    assert len(fast(picture, [])) == 0
    with pytest.raises(Error, match="needs proposals"):
        fast(picture)
    with pytest.raises(Error, match="takes no proposals"):
        rpn(picture, proposed.boxes)

    dataset = read_coco(labels)
    recall = evaluate(rpn, dataset, path)["proposal"]
    written = pickle.loads(path.read_bytes())
    assert written["ids"] == [0, 1, 2, 3, 4] and written["file_names"][2] == "2.png"
    assert np.array_equal(written["boxes"][2], rpn(labels.with_name("2.png")).boxes)
    assert list(map(len, written["scores"])) == list(map(len, written["boxes"]))
    assert recall == average_recall(written["boxes"], dataset)
    assert list(evaluate(fast, dataset, tmp_path / "results.json")) == ["box"]
    records = json.loads((tmp_path / "results.json").read_text())
    assert {record["image_id"] for record in records} == {0, 1, 2, 3, 4}
    unlabelled = Dataset(labels, [], [replace(x, annotations=[]) for x in dataset.images[:1]])
    assert evaluate(rpn, unlabelled, path) == {} and read_pickle(path)["ids"] == [0]
    with pytest.raises(Error, match="no annotations"):
        evaluate(rpn, unlabelled)


@pytest.mark.parametrize("seed", range(4))
def test_recall(seed, tmp_path):
    rng, images, proposals, covers = np.random.default_rng(seed), [], [], []
    for number, count in enumerate([0, 3, 150]):
        objects = loops.some_boxes(seed + number, 5, 90).round() + 4
        boxes = objects[rng.integers(0, 5, count)] + rng.uniform(-4, 4, (count, 4))
        labels = [
            Annotation(n, 1, (*box[:2], *(box[2:] - box[:2] + 1)), loops.area(box), n == 0)
            for n, box in enumerate(objects)
        ]
        images.append(Image(number, tmp_path, 200, 200, labels))
        proposals.append(boxes)
        wanted, offered = objects[1:].tolist(), boxes[:100].tolist()
        while wanted and offered:
            best, one, other = max((loops.iou(a, b), a, b) for a in wanted for b in offered)
            wanted.remove(one), offered.remove(other), covers.append(best)
        covers += [0] * len(wanted)
    want = np.mean([cover >= 0.5 + step / 20 for cover in covers for step in range(10)])
    got = average_recall(proposals, Dataset(tmp_path, [], images))
    assert got["AR@100"] == pytest.approx(want) and want > 0
    assert got["AR@1000"] >= got["AR@100"]


def test_recall_by_size(tmp_path):
    labels = [Annotation(1, 1, (0, 0, 10, 10), 100), Annotation(2, 1, (0, 0, 100, 100), 10_000)]
    dataset = Dataset(tmp_path, [], [Image(1, tmp_path, 200, 200, labels)])
    got = average_recall([np.float32([[0, 0, 99, 71]])], dataset)  # an overlap of 0.72
    assert [got[f"AR{size}@1000"] for size in ("", "s", "m", "l")] == [0.25, 0, -1, 0.5]


def test_repeated_proposals_take_no_place_in_the_recall(tmp_path):
    image = Image(1, tmp_path, 200, 200, [Annotation(1, 1, (0, 0, 10, 10), 100)])
    boxes = np.float32([[50, 50, 99, 99]] * 100 + [[0, 0, 9, 9]])
    assert average_recall([boxes], Dataset(tmp_path, [], [image]))["AR@100"] == 1


def test_training_draws_its_rois_from_the_file(labels, tmp_path):
    near, far, over_the_edge = [11, 9, 40, 46], [0, 50, 9, 58], [70, 50, 99, 99]
    dropped = [[11.2, 9, 40, 46], [5, 5, 6, 30], [52, 1, 66, 10]]  # a twin, a sliver, in a crowd
    path = write(tmp_path / "old.pkl", [near, far, over_the_edge, *dropped], key="indexes")
    config = tiny_config(
        labels, MODEL__FASTER_RCNN=False, TRAIN__PROPOSAL_FILES=path, TRAIN__SCALES=30
    )
    roidb = build_roidb([read_coco(labels)], config)
    given = Minibatches(roidb, config).of([roidb[0], roidb[3]])
    del given["data"]
    blobs = targets_from(config, given)
    objects = [[10, 8, 39, 47], [44, 20, 67, 49]]
    plain = [*objects, near, far, [70, 50, 79, 59]]
    flipped = [[79 - x2, y1, 79 - x1, y2] for x1, y1, x2, y2 in plain]
    assert (2 * blobs["rois"][:, 1:]).tolist() == plain + flipped
    assert blobs["labels_int32"].tolist() == [1, 2, 1, 0, 0] * 2
    want = np.multiply(loops.deltas(near, objects[0]), (10, 10, 5, 5))
    assert blobs["bbox_targets"][2, 4:8] == pytest.approx(want, abs=1e-5)


def test_other_proposals_are_other_data_to_a_run(labels, tmp_path):
    def digest(name, boxes):
        files = write(tmp_path / name, boxes)
        config = tiny_config(labels, MODEL__FASTER_RCNN=False, TRAIN__PROPOSAL_FILES=files)
        return Trainer(config).data_digest()

    first = digest("a.pkl", [[0, 0, 9, 9]])
    assert first == digest("moved.pkl", [[0, 0, 9, 9]]) != digest("a.pkl", [[0, 0, 9, 8]])


def test_each_data_set_has_its_own_file(labels, tmp_path):
    other = write_dataset(tmp_path)
    files = [write(tmp_path / f"{n}.pkl", [[0, 0, 9, n]]) for n in (5, 7)]
    both = {"MODEL.FASTER_RCNN": False, "TEST.DATASETS": [labels, other]}
    stage = tiny_config(**both, TEST__PROPOSAL_FILES=files).test
    assert proposals_of(read_coco(other), stage)[0].tolist() == [[0, 0, 9, 7]]
    for given, complaint in (files[:1], "a file for each"), ([], "--proposals"):
        with pytest.raises(Error, match=complaint):
            proposals_of(read_coco(other), tiny_config(**both, TEST__PROPOSAL_FILES=given).test)


def test_a_single_data_set_may_be_spread_over_files(labels, tmp_path):
    files = write(tmp_path / "a.pkl", [[0, 0, 9, 5]], (3, 0, 8)), tmp_path / "b.pkl"
    write(files[1], [[0, 0, 9, 7]], np.int64([1, 2, 4]))
    stage = tiny_config(labels, MODEL__FASTER_RCNN=False, TEST__PROPOSAL_FILES=files).test
    assert [boxes[0, 3] for boxes in proposals_of(read_coco(labels), stage)] == [5, 7, 7, 5, 7]
    with pytest.raises(Error, match=r"b\.pkl.*image 3 is given twice"):
        read_proposals([files[0], write(files[1], [])], read_coco(labels))


def test_an_address_is_fetched_once(labels, tmp_path, monkeypatch):
    content, dataset = write(tmp_path / "a.pkl", [[0, 0, 9, 5]]).read_bytes(), read_coco(labels)
    with serving(tmp_path, monkeypatch) as server:
        address = f"{server.address}/a:b/rpn_proposals.pkl"
        stage = tiny_config(labels, MODEL__FASTER_RCNN=False, TEST__PROPOSAL_FILES=address).test
        server.replies["/a:b/rpn_proposals.pkl"] = Reply(content[:-9], headers={})
        with pytest.raises(Error, match=r"rpn_proposals.pkl.*not a whole file"):
            proposals_of(dataset, stage)
        server.replies["/a:b/rpn_proposals.pkl"] = Reply(content)
        for _ in range(2):
            assert proposals_of(dataset, stage)[4].tolist() == [[0, 0, 9, 5]]
        assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "empty"),
        ("ids boxes", "must hold a dict"),
        (b'{"boxes": []}', "no pickle"),
        (pickle.dumps({"ids": [0] * 99}, 2)[:-9], "cut short"),
        ([1, 2], "must hold a dict"),
        ({"ids": np.array(3), "boxes": np.array(3)}, "must hold a dict"),
        ({"ids": [0, 1], "boxes": [[]]}, "same length"),
        ({"ids": [0, 0], "boxes": [[], []]}, "twice"),
        ({"ids": [0], "boxes": [[]]}, "none for the image 1"),
        ({"ids": [0], "boxes": [np.ones((2, 5))]}, r"image 0 .* shape \(2, 5\)"),
        ({"ids": [0], "boxes": [np.full((2, 4), np.nan)]}, "finite"),
        ({"ids": [0], "boxes": [[[1, 2], "x"]]}, "rows of numbers"),
        ({"ids": [0], "boxes": [[[40, 5, 20, 30]]]}, "widths and heights"),
        ({"ids": [*range(5)], "boxes": [[[0.1, 0.2, 0.8, 0.9]]] * 5}, "over 2 pixels"),
        ({"ids": [0], "boxes": [[]], "file_names": ["cat.png"]}, "other data.*cat.png.*0.png"),
    ],
)
def test_a_bad_file_is_named(labels, tmp_path, content, complaint):
    path = tmp_path / "bad.pkl"
    path.write_bytes(content if isinstance(content, bytes) else pickle.dumps(content, 2))
    with pytest.raises(Error, match=f"bad.pkl.*{complaint}"):
        read_proposals([path], read_coco(labels))


def test_a_file_runs_no_code(labels, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = tmp_path / "code.pkl"
    path.write_bytes(pickle.dumps({"ids": [0], "boxes": [Maker()]}))
    with pytest.raises(Error, match="rows of numbers"):
        read_proposals([path], read_coco(labels))
    assert not (tmp_path / "made").exists()


def test_a_large_file_may_hold_many_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr("blobgraph.io.plain_pickles.MAX_INSTRUCTIONS", 100)
    assert len(read_pickle(write(tmp_path / "a.pkl", np.ones((1000, 4)), range(50)))["ids"]) == 50
    with pytest.raises(Error, match="past the limit"):
        read_pickle(write(tmp_path / "b.pkl", np.ones((1, 4)), range(50)))
