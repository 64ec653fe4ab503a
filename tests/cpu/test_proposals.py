"""Making, sampling and distributing proposals, and spreading their targets."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from blobgraph import boxes
from blobgraph.errors import Error
from tests.cpu.compare import compare_operator
from tests.proposal_cases import CASES, CELL, pooling, sampling, sampling_keypoints
from tests.support import assert_close, check_gradients, random, run_operator

quick = settings(max_examples=25, deadline=None, derandomize=True, phases=[Phase.generate])
seeds = st.integers(0, 10_000)


@pytest.mark.parametrize("op_type", CASES)
@quick
@given(seed=seeds)
def test_kernels_equal_the_plain_implementations(op_type, seed):
    make, outputs = CASES[op_type]
    inputs, arguments = make(seed)
    compare_operator(op_type, inputs, outputs, of=None, **arguments)


@quick
@given(seed=seeds)
def test_without_padding_the_proposals_are_those_of_caffe2s_operator(seed):
    """The two differ only for the smallest boxes, and for overlaps at the threshold."""
    inputs = [random(2, 3, 5, 6, seed=seed), random(2, 12, 5, 6, seed=seed + 1) / 9]
    inputs.append(np.float32([[30, 30, 1], [25, 28, 2]]))
    limits = {"pre_nms_topN": 50, "post_nms_topN": 20, "nms_thresh": 0.43, "min_size": 0.0}
    padded = run_operator("GeneratePaddedProposals", inputs, 2, anchors=CELL, stride=4.0, **limits)
    assert [x.shape for x in padded] == [(100, 5), (100, 1)]
    rois, scores = run_operator("UnpadRois", padded, 2)
    inputs.append(np.float32(CELL).reshape(3, 4))
    want = run_operator("GenerateProposals", inputs, 2, spatial_scale=0.25, **limits)
    assert_close(rois, want[0])
    assert np.array_equal(scores.ravel(), want[1])


@pytest.mark.parametrize("shape", [(0, 3, 2, 2), (2, 3, 0, 2)])
def test_no_anchors_give_no_proposals(shape):
    inputs = [random(*shape), random(shape[0], 12, *shape[2:]), np.ones((shape[0], 3), "f")]
    padded = run_operator("GeneratePaddedProposals", inputs, 2, anchors=CELL)
    assert [x.shape for x in run_operator("UnpadRois", padded, 2)] == [(0, 5), (0, 1)]


@pytest.mark.parametrize(
    ("op_type", "spoilt", "value", "complaint"),
    [
        ("GeneratePaddedProposals", 2, 0, "positive height"),
        ("CollectRpnProposals", 4, np.nan, "score is NaN"),
        ("ScatterToAnchors", 0, [1, 0, 0, 9, 0], "row"),
        ("SampleRois", 0, [9, 0, 0, 1, 1], "in image 9"),
        ("SampleRois", 3, np.nan, "Object .* is not finite"),
        ("SampleKeypointRois", 1, 0, "positive height"),
        ("PyramidRoIAlign", 0, [2, 0, 0, 30, 30], "in image 2"),
        ("PyramidRoIAlign", 0, [0, 0, 0, np.nan, 30], "is not finite"),
    ],
)
def test_bad_values_are_named(op_type, spoilt, value, complaint):
    inputs, arguments = CASES[op_type][0](0)
    inputs[spoilt][-1] = value
    with pytest.raises(Error, match=complaint):
        run_operator(op_type, inputs, CASES[op_type][1], **arguments)


@quick
@given(seed=seeds, rows=st.integers(1, 9), classes=st.integers(1, 5))
def test_rows_go_to_their_classes(seed, rows, classes):
    own = np.random.default_rng(seed).integers(0, classes, rows, np.int32)
    x, want = random(rows, 4, seed=seed), np.full((rows, classes, 4), -1, "f")
    want[range(rows), own] = x
    spread = run_operator("ScatterToClasses", [x, own], num_classes=classes, fill=-1)
    assert np.array_equal(spread, want.reshape(rows, -1))
    compare_operator("ScatterToClasses", [x, own], of=None, num_classes=classes)
    with pytest.raises(Error, match="class"):
        run_operator("ScatterToClasses", [x, own + classes], num_classes=classes)


@quick
@given(seed=seeds)
def test_pooling_from_the_pyramid_is_roi_align_on_each_level(seed):
    (rois, *maps), arguments = pooling(seed)
    pooled = run_operator("PyramidRoIAlign", [rois, *maps], **arguments)
    is_real, rule = rois[:, 0] >= 0, {n: arguments.pop(n) for n in list(arguments) if "roi" in n}
    *by_level, restore = run_operator("DistributeFpnProposals", [rois[is_real]], 4, **rule)
    parts = [
        run_operator("RoIAlign", [x, own], spatial_scale=0.5**level, **arguments)
        for level, x, own in zip((2, 3, 4), maps, by_level)
    ]
    assert_close(pooled[is_real], np.concatenate(parts)[restore])
    assert not pooled[~is_real].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_gradients_of_the_pyramid(seed):
    inputs, arguments = pooling(seed)
    check_gradients("PyramidRoIAlign", inputs, wrt=(1, 2, 3), **arguments)


def test_the_pyramid_takes_no_rois():
    (rois, *maps), arguments = pooling(0)
    compare_operator("PyramidRoIAlign", [rois[:0], *maps], **arguments)


def candidates_in(image, rois, im_info, lots, gt_boxes, is_crowd):
    """Each one's number, its box in the original, and its overlap with each object."""
    own = [(n, row[1:]) for n, row in enumerate(gt_boxes) if row[0] == image and not is_crowd[n]]
    proposed = enumerate(rois / [1, *[im_info[image, 2]] * 4], len(gt_boxes))
    for number, box in own + [(n, row[1:]) for n, row in proposed if row[0] == image]:
        ious = boxes.intersection_over_union(box, gt_boxes[:, 1:])
        yield number, box, np.where(gt_boxes[:, 0] == image, ious, 0)


def drawn(candidates, lots, most):
    lucky = sorted(candidates, key=lambda candidate: lots[candidate[0]])[:most]
    return sorted(lucky, key=lambda candidate: candidate[0])


@quick
@given(seed=seeds)
def test_sampled_rois_keep_to_the_rules(seed):
    inputs, rule = sampling(seed)
    (_, im_info, lots, gt_boxes, is_crowd, classes), rows = inputs, rule["rois_per_image"]
    results = run_operator("SampleRois", inputs, 7, **rule)
    for image, scale in enumerate(im_info[:, 2]):
        found = list(candidates_in(image, *inputs[:5]))
        near = drawn([c for c in found if c[2].max() >= rule["fg_thresh"]], lots, 3)
        far = [c for c in found if rule["bg_thresh_lo"] <= c[2].max() < rule["bg_thresh_hi"]]
        chosen = near + drawn(far, lots, rows - len(near))
        is_goal = (gt_boxes[:, 0] == image) & ~is_crowd
        for row, got in enumerate(zip(*(x[image * rows :][:rows] for x in results))):
            roi, label, deltas, weights, slot, original, share = got
            if row >= len(chosen):
                assert roi[0] == -1 and not np.hstack([roi[1:], *got[1:]]).any()
                continue
            number, box, ious = chosen[row]
            assert roi.tolist() == [image, *box * scale] and np.array_equal(original, box)
            match = number if number < len(gt_boxes) else ious.argmax()
            assert (label, slot) == ((classes[match], 1) if row < len(near) else (0, 0))
            assert (weights == (ious.max() >= rule["bbox_thresh"] and is_goal.any())).all()
            goal = gt_boxes[is_goal][ious[is_goal].argmax(), 1:] if weights.any() else box
            moved = boxes.decode(box, deltas, rule["weights"], largest_growth=99)
            np.testing.assert_allclose(moved, goal, atol=1e-3)
            assert share == pytest.approx(1 / np.mean(results[0][:, 0] >= 0))


@quick
@given(seed=seeds)
def test_keypoints_lie_in_their_cells(seed):
    inputs, rule = sampling_keypoints(seed)
    _, im_info, lots, gt_boxes, _, keypoints = inputs
    results = run_operator("SampleKeypointRois", inputs, 3, **rule)
    for image, scale in enumerate(im_info[:, 2]):
        eligible = []
        for number, box, ious in candidates_in(image, *inputs[:5]):
            x, y, visibility = keypoints[number if number < len(gt_boxes) else ious.argmax()]
            is_seen = (visibility > 0) & (box[0] < x) & (x < box[2]) & (box[1] < y) & (y < box[3])
            if ious.max() >= rule["fg_thresh"] and is_seen.any():
                column = np.digitize(x, np.linspace(box[0], box[2], 8)) - 1
                row = np.digitize(y, np.linspace(box[1], box[3], 8)) - 1
                cells = (7 * row + column) * is_seen
                eligible.append((number, [image, *box * scale, *cells, *is_seen]))
        want = [row for _, row in drawn(eligible, lots, 3)] + [[-1] + [0] * 12] * 3
        assert np.hstack(results)[3 * image :][:3].tolist() == want[:3]
