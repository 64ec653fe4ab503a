"""The anchors of RetinaNet and of a C4 body, with their targets and decoding, against loops."""

import itertools

import numpy as np
import pytest

from blobgraph.detection.data.retinanet_targets import retinanet_targets
from blobgraph.detection.data.rpn_targets import AnchorField
from blobgraph.detection.decoding import retinanet_candidates
from blobgraph.detection.geometry import grids
from tests.detection import loops
from tests.detection.support import C4, RETINANET, targets_from, tiny_config

SIZE = 64, 96


def retinanet_anchors():
    """By (level, kind, row, column)."""
    shapes = [(2 ** (octave / 3), ratio) for octave in range(3) for ratio in (0.5, 1, 2)]
    return {
        (level, kind, *cell): loops.anchor(2**level, 4 * 2**level * factor, ratio, *cell)
        for level in range(3, 8)
        for kind, (factor, ratio) in enumerate(shapes)
        for cell in np.ndindex(*(-(-side // 2**level) for side in SIZE))
    }


@pytest.mark.parametrize("seed", range(3))
def test_retinanets_targets(seed):
    objects = [(loops.some_boxes(seed + n, 3, 50).round(), np.int32([2, 1, 2])) for n in (0, 9)]
    blobs, anchors = retinanet_targets(tiny_config(**RETINANET), SIZE, objects), retinanet_anchors()
    count, wanted, labels = 0, {}, set()
    for image, (boxes, classes) in enumerate(objects):
        count += 1
        for name, (best, own, is_positive) in loops.matches(anchors, boxes.tolist(), 0.5).items():
            level, kind, row, column = name
            label = 0 if best < 0.4 else classes[own] if is_positive else -1
            assert blobs[f"retnet_cls_labels_fpn{level}"][image, kind, row, column] == label
            count, labels = count + is_positive, labels | {label}
            if label > 0:
                place = level, image, 4 * kind, row, column
                wanted[place] = pytest.approx(loops.deltas(anchors[name], boxes[own]), abs=1e-5)
    assert {-1, 0, 2} <= labels
    assert blobs["retnet_fg_num"].tolist() == [count]
    assert wanted == {
        (level, *place): moves
        for level in range(3, 8)
        for place, moves in zip(
            blobs[f"retnet_roi_fg_bbox_locs_fpn{level}"].tolist(),
            blobs[f"retnet_roi_bbox_targets_fpn{level}"].tolist(),
        )
        if place[0] >= 0
    }


def test_the_shapes_of_retinanets_targets_do_not_depend_on_the_objects():
    config, shapes = tiny_config(**RETINANET), set()
    for count in 1, 2, 9:
        objects = loops.some_boxes(count, count, 40), np.ones(count, np.int32)
        shapes.add(tuple(x.shape for x in retinanet_targets(config, SIZE, [objects]).values()))
    assert len(shapes) == 1


def test_retinanets_decoding():
    limits = {"RETINANET.PRE_NMS_TOP_N": 20, "RETINANET.INFERENCE_TH": 0.9}
    rng, maps = np.random.default_rng(0), {n: [-(-x // 2**n) for x in SIZE] for n in range(3, 8)}
    chances = {n: rng.random((1, 9 * 2, *shape), np.float32) for n, shape in maps.items()}
    moves = {n: rng.random((1, 9 * 4, *shape), np.float32) - 0.5 for n, shape in maps.items()}
    by_level = {level: [] for level in maps}
    anchors = retinanet_anchors()
    for ((level, kind, *cell), box), label in itertools.product(anchors.items(), (1, 2)):
        score = chances[level][(0, 2 * kind + label - 1, *cell)]
        if score > 0.9 or level == 7:
            by = [moves[level][(0, 4 * kind + axis, *cell)] for axis in range(4)]
            by_level[level].append([score, label, *loops.moved(box, by)])
    want = [row for rows in by_level.values() for row in sorted(rows, reverse=True)[:20]]
    assert len(by_level[3]) > 20 > len(by_level[6])
    outputs, config = [*chances.values(), *moves.values()], tiny_config(**RETINANET | limits)
    boxes, scores, classes = retinanet_candidates(outputs, config)
    np.testing.assert_allclose(np.c_[scores, classes, boxes], want, atol=1e-3)


def test_the_anchors_of_a_c4_body_are_faster_rcnns():
    (grid,) = grids(tiny_config(**C4 | {"RPN.SIZES": (128, 256, 512)}))
    assert grid.anchors[[0, 1, 2, 3, 8]].tolist() == [
        [-84, -40, 99, 55],
        [-176, -88, 191, 103],
        [-360, -184, 375, 199],
        [-56, -56, 71, 71],
        [-168, -344, 183, 359],
    ]


def test_the_targets_of_a_c4_bodys_rpn():
    config, objects = tiny_config(**C4 | {"TRAIN.IMS_PER_BATCH": 1}), loops.some_boxes(1, 3, 30)
    objects = objects.round()
    sampled = AnchorField(config).sample(0, (64, 64), objects, np.random.default_rng(0))
    blobs = targets_from(config, sampled)
    anchors = {
        (kind, *cell): loops.anchor(16, size, ratio, *cell)
        for kind, (ratio, size) in enumerate(itertools.product((0.5, 1, 2), (16, 32)))
        for cell in np.ndindex(4, 4)
    }
    regressed = 0
    for name, (best, own, is_positive) in loops.matches(anchors, objects.tolist(), 0.7).items():
        label = blobs["rpn_labels_int32_wide"][0][name]
        assert label == (0 if best < 0.3 else 1 if is_positive else -1)
        if label == 1:
            targets = blobs["rpn_bbox_targets_wide"].reshape(6, 4, 4, 4).transpose(0, 2, 3, 1)
            assert targets[name] == pytest.approx(loops.deltas(anchors[name], objects[own]), 1e-4)
            regressed += 1
    assert regressed > 0
