"""The detection operators, against their definitions written as loops, and Caffe2's results."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import Error
from blobgraph.ops.detection.suppression import overlaps_among, ranked_as_in_caffe2, suppress
from tests.support import assert_close, check_gradients, random, run_operator

f32 = np.float32
seeds = st.integers(0, 999)
MAP = random(2, 3, 6, 7, dtype=np.float64)
BINS = {"pooled_h": 2, "pooled_w": 4, "spatial_scale": 0.5}


def some_rois(seed, count=4, reach=20):
    """Some of them lie partly or wholly outside the map."""
    rng = np.random.default_rng(seed)
    corner = rng.uniform(-6, reach, (count, 2))
    far_corner = corner + rng.uniform(0, reach, (count, 2))
    return np.column_stack([rng.integers(0, 2, count), corner, far_corner])


def sample(image, y, x):
    _, height, width = image.shape
    if not (-1 <= y <= height and -1 <= x <= width):
        return 0
    down = np.maximum(1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)), 0)
    across = np.maximum(1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)), 0)
    return image @ across @ down


@given(seeds, st.sampled_from([0, 2]), st.booleans())
def test_roi_align(seed, ratio, aligned):
    rois, want = some_rois(seed), np.zeros((4, 3, 2, 4))
    for r, i, j in np.ndindex(4, 2, 4):
        x1, y1, x2, y2 = rois[r, 1:] / 2 - 0.5 * aligned
        height, width = max(y2 - y1, not aligned) / 2, max(x2 - x1, not aligned) / 4
        down, across = ratio or math.ceil(height), ratio or math.ceil(width)
        for u, v in np.ndindex(down, across):
            y, x = y1 + (i + (u + 0.5) / down) * height, x1 + (j + (v + 0.5) / across) * width
            want[r, :, i, j] += sample(MAP[int(rois[r, 0])], y, x) / (down * across)
    got = run_operator("RoIAlign", [MAP, rois], sampling_ratio=ratio, aligned=aligned, **BINS)
    assert_close(got, want)


@given(seeds)
def test_roi_pool(seed):
    rois, want = some_rois(seed), np.zeros((4, 3, 2, 4))
    for r, i, j in np.ndindex(4, 2, 4):
        x1, y1, x2, y2 = np.round(rois[r, 1:] / 2).astype(int)
        height, width = (y2 - y1 + 1) / 2, (x2 - x1 + 1) / 4
        top, bottom = max(y1 + int(i * height), 0), max(y1 + math.ceil((i + 1) * height), 0)
        left, right = max(x1 + int(j * width), 0), max(x1 + math.ceil((j + 1) * width), 0)
        cells = MAP[int(rois[r, 0]), :, top:bottom, left:right]
        want[r, :, i, j] = cells.max(axis=(1, 2)) if cells.size else 0
    assert_close(run_operator("RoIPool", [MAP, rois], **BINS), want)


@pytest.mark.parametrize(("op_type", "outputs"), [("RoIAlign", 1), ("RoIPool", 2)])
def test_pooling_in_both_orders(op_type, outputs):
    rois, last = some_rois(1, 8), MAP.transpose(0, 2, 3, 1)
    want = run_operator(op_type, [MAP, rois], **BINS).transpose(0, 2, 3, 1)
    assert_close(run_operator(op_type, [last, rois], order="NHWC", **BINS), want)
    assert run_operator(op_type, [MAP, rois[:0]], **BINS).shape == (0, 3, 2, 4)
    for x, order in ((MAP, "NCHW"), (last, "NHWC")):
        check_gradients(op_type, [x, rois], outputs=outputs, order=order, **BINS)


@pytest.mark.parametrize("op_type", ["RoIAlign", "RoIPool"])
@pytest.mark.parametrize(
    ("roi", "complaint"),
    [
        ([2, 0, 0, 3, 3], "image 2 of a batch of 2"),
        ([-1, 0, 0, 3, 3], "image -1"),
        ([0.5, 0, 0, 3, 3], "image 0.5"),
        ([0, 0, np.nan, 3, 3], "not finite"),
        ([0, 0, 0, 1e30, 3], "cells away"),
    ],
)
def test_bad_rois_are_refused(op_type, roi, complaint):
    with pytest.raises(Error, match=complaint):
        run_operator(op_type, [MAP, f32([roi])])


def test_moved_boxes_are_those_of_caffe2():
    rois, deltas = (
        f32([[1, 2, 2, 11, 21], [0, 2, 2, 11, 21]]),
        f32([[0.1, 0.2, 0.3, 9], [0, 0, 0, 9]]),
    )
    boxes, splits = run_operator(
        "BBoxTransform", [rois, deltas, f32([[50, 50, 1], [100, 100, 2]])], 2
    )
    assert_close(boxes, [[1.175776, 0, 14.024223, 98], [2, 0, 11, 49]])
    assert splits.tolist() == [1, 1]
    inputs = [f32([[20, 20, 11, 21, 80]]), f32([[0.1, 0.2, 0.3, 1, 1]]), f32([[100, 100, 2]])]
    turned = run_operator("BBoxTransform", inputs, rotated=True)
    assert_close(turned, [[21.1, 24.2, 14.848447, 57.083915, -42.704223]])


@given(seeds)
def test_rotated_overlaps_match_a_count_of_points(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([-2, -2, 2, 2, -180], [2, 2, 8, 8, 180], (3, 5))
    x, y = np.meshgrid(*[np.linspace(-8, 8, 300)] * 2)
    inside = []
    for cx, cy, width, height, angle in boxes:
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        along, across = (x - cx) * cos - (y - cy) * sin, (x - cx) * sin + (y - cy) * cos
        inside.append((abs(along) < width / 2) & (abs(across) < height / 2))
    want = [(inside[0] & other).sum() / (inside[0] | other).sum() for other in inside]
    with np.errstate(all="ignore"):
        assert_close(overlaps_among(boxes, False)(0, np.arange(3)), want, 0.02)


CORNERS = f32([[0, 0, 9, 9], [0, 0, 9, 7], [20, 20, 30, 30], [0, 0, 9, 4]])
BOXES = np.hstack([CORNERS, CORNERS + 1, CORNERS + 2])
SCORES = f32([[0, 0.5, 0.3], [0, 0.9, 0.2], [0, 0.6, 0.95], [0, 0.4, 0.01]])


@pytest.mark.parametrize(
    ("splits", "arguments", "scores", "keeps", "sizes"),
    [
        ([4], {}, [0.9, 0.6, 0.95, 0.3], [1, 2, 2, 0], [[0, 2, 2]]),
        ([4], {"detections_per_im": 3}, [0.9, 0.6, 0.95], [1, 2, 2], [[0, 2, 1]]),
        (
            [1, 3],
            {"nms": 0.5},
            [0.5, 0.3, 0.9, 0.6, 0.95, 0.2],
            [0, 0, 0, 1, 1, 0],
            [[0, 1, 1], [0, 2, 2]],
        ),
        (
            [4],
            {"soft_nms_enabled": True},
            [0.9, 0.6, 0.15, 0.05, 0.95, 0.3, 0.04],
            [1, 2, 3, 0, 2, 0, 1],
            [[0, 4, 3]],
        ),
    ],
)
def test_detections_are_those_of_caffe2(splits, arguments, scores, keeps, sizes):
    got = run_operator("BoxWithNMSLimit", [SCORES, BOXES, f32(splits)], 6, **arguments)
    assert_close(got[0], scores)
    assert (got[4].tolist(), got[5].tolist()) == (keeps, sizes)
    rows = np.repeat(np.cumsum(splits) - splits, got[3].astype(int)) + keeps
    assert_close(got[1], CORNERS[rows] + got[2][:, None])


def test_minus_infinity_masks_a_score_and_nan_is_refused():
    masked = np.where(SCORES > 0.7, SCORES, -np.inf).astype(f32)
    assert_close(run_operator("BoxWithNMSLimit", [masked, BOXES], 3)[0], [0.9, 0.95])
    with pytest.raises(Error, match="A score is NaN"):
        run_operator("BoxWithNMSLimit", [SCORES * f32(np.nan), BOXES], 3)


def test_without_deltas_the_proposals_are_the_best_anchors_that_stand_apart():
    scores, anchors = np.abs(random(1, 2, 4, 5)), f32([[0, 0, 7, 7], [0, 0, 7, 11]])
    inputs = [scores, np.zeros((1, 8, 4, 5), f32), f32([[99, 99, 1]]), anchors]
    arguments = {"spatial_scale": 0.25, "min_size": 2, "nms_thresh": 0.3, "pre_nms_topN": 25}
    rois, kept_scores = run_operator("GenerateProposals", inputs, 2, **arguments)
    want = []
    for _, a, i, j in sorted(np.ndindex(scores.shape), key=lambda at: -scores[at])[:25]:
        x1, y1, x2, y2 = box = anchors[a].astype(int) + 4 * np.array([j, i, j, i])
        pixels = set(itertools.product(range(x1, x2 + 1), range(y1, y2 + 1)))
        if all(len(pixels & other) <= 0.3 * len(pixels | other) for other, _ in want):
            want.append((pixels, [0, *box, scores[0, a, i, j]]))
    assert_close(np.column_stack([rois, kept_scores]), [row for _, row in want])


@given(seeds)
def test_the_best_proposals_go_to_levels_by_size(seed):
    rois, scores = some_rois(seed, 30, reach=700), random(30, seed=seed, dtype=np.float64)
    inputs = [*np.split(rois, 5), *np.split(scores, 5)]
    op_type = "CollectAndDistributeFpnRpnProposals"
    best, *levels, order = run_operator(op_type, inputs, 6, rpn_post_nms_topN=20)
    np.testing.assert_array_equal(best, rois[np.argsort(-scores)[:20]])
    np.testing.assert_array_equal(np.concatenate(levels)[order], best)
    for level, low, high in zip(levels, (0, 112, 224, 448), (112, 224, 448, np.inf)):
        sides = np.sqrt((level[:, 3:] - level[:, 1:3] + 1).prod(axis=1))
        assert ((low <= sides) & (sides < high)).all()
    np.testing.assert_equal(run_operator("DistributeFpnProposals", [best], 5), [*levels, order])
    np.testing.assert_equal(run_operator("CollectRpnProposals", inputs, rpn_post_nms_topN=20), best)


def test_the_peak_of_a_quadratic_is_found_exactly():
    y, x = np.mgrid[:6, :8] - np.reshape([2.25, 4.4], (2, 1, 1))
    heat = f32(3 - x * x - 2 * y * y + x * y / 2)
    inputs = [heat[None, None], f32([[10, 20, 26, 38]])]
    got = run_operator("HeatmapMaxKeypoint", inputs, should_output_softmax=True)
    chance = np.exp(heat).max() / np.exp(heat).sum()
    assert_close(got.ravel(), [10 + 4.9 * 2, 20 + 2.75 * 3, 3, chance])


@pytest.mark.filterwarnings("ignore:.* in divide")  # operators run with these turned off
@pytest.mark.parametrize(("size", "most"), [(4, 0), (4, 110), (5, 0)])
def test_suppressing_in_blocks_keeps_what_a_loop_keeps(size, most):
    rng = np.random.default_rng(size)
    corners, sides = rng.uniform(0, 99, (250, 2)), rng.uniform(5, 20, (250, 3))
    boxes = np.hstack([corners, corners + sides[:, :2] if size == 4 else sides * [1, 1, 9]])
    overlaps, order, want = overlaps_among(boxes, False), rng.permutation(250), []
    for box in order:
        want += [box] * bool((overlaps(box, np.array(want, int)) <= 0.3).all())
    assert 110 < len(want) < 250
    assert suppress(overlaps, order, 0.3, most).tolist() == want[: most or None]


@pytest.mark.parametrize("count", [0, 1, 17, 999, 1000])
def test_ranking_with_ties_sorts(count):
    """A rise and a fall make poor pivots, and so reach the heap sort within the introsort."""
    rng = np.random.default_rng(count)
    for scores in rng.integers(0, 9, 1000), np.ones(1000), -np.abs(np.arange(-500, 500)):
        order = ranked_as_in_caffe2(f32(scores), count)
        assert len(set(order)) == len(order)
        assert scores[order].tolist() == sorted(scores, reverse=True)[: count or None]
