"""Making, sampling and distributing proposals, and spreading their targets."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from blobgraph import boxes
from blobgraph.errors import Error
from blobgraph.runtime.profile import profile
from tests.cpu.compare import compare_operator
from tests.cpu.test_detection import random_boxes
from tests.proposal_cases import CASES, CELL, collecting, proposing, scattering
from tests.support import assert_close, random, run_operator, single_operator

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
    rois, scores = run_operator("UnpadProposals", padded, 2)
    inputs.append(np.float32(CELL).reshape(3, 4))
    want = run_operator("GenerateProposals", inputs, 2, spatial_scale=0.25, **limits)
    assert_close(rois, want[0])
    assert np.array_equal(scores.ravel(), want[1])


@pytest.mark.parametrize("shape", [(0, 3, 2, 2), (2, 3, 0, 2)])
def test_no_anchors_give_no_proposals(shape):
    inputs = [random(*shape), random(shape[0], 12, *shape[2:]), np.ones((shape[0], 3), "f")]
    padded = run_operator("GeneratePaddedProposals", inputs, 2, anchors=CELL)
    assert [x.shape for x in run_operator("UnpadProposals", padded, 2)] == [(0, 5), (0, 1)]


@pytest.mark.parametrize(
    ("op_type", "make", "spoilt", "value", "complaint"),
    [
        ("GeneratePaddedProposals", proposing, 2, 0, "positive height"),
        ("CollectRpnProposals", collecting, 4, np.nan, "score is NaN"),
        ("ScatterToAnchors", scattering, 0, [1, 0, 0, 9, 0], "row"),
    ],
)
def test_bad_values_are_named(op_type, make, spoilt, value, complaint):
    inputs, arguments = make(0)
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


def both_ways(op_type, inputs, outputs, **arguments):
    """The native results, once they have been compared with the plain ones in float64."""
    wide = [x.astype(float) if x.dtype.kind == "f" else x for x in inputs]
    results = []
    for given_inputs, kernel in (inputs, "cpu eager"), (wide, "plain"):
        ws, net = single_operator(op_type, given_inputs, outputs, **arguments)
        assert [timing.kernel for timing in profile(ws.compile(net.Proto()), runs=1)] == [kernel]
        results.append(ws.FetchBlobs(net.Proto().op[0].output))
    for native, plain in zip(*results):
        assert_close(native, plain)
    return results[0]


@quick
@given(seed=seeds, count=st.integers(0, 40), plus_one=st.booleans(), top=st.integers(2, 6))
def test_distributing(seed, count, plus_one, top):
    """Some boxes have just the size at which a level starts, and some are inside out."""
    rng = np.random.default_rng(seed)
    corners = random_boxes(rng, count, 300)
    corners[::3] = np.outer(
        rng.choice([14, 28, 56, 112], len(corners[::3])) - plus_one, [0, 0, 1, 1]
    )
    corners[::7, 2] = -9
    rois = np.insert(corners, 0, rng.integers(0, 2, count), axis=1)
    rule = {"roi_max_level": top, "roi_canonical_scale": 56, "legacy_plus_one": plus_one}
    *levels, restore = both_ways("DistributeFpnProposals", [rois], top, **rule)
    assert np.array_equal(np.concatenate(levels)[restore], rois)


def scene(seed):
    """Two images, either of which may lack objects or proposals. Some objects are crowds."""
    rng = np.random.default_rng(seed)
    objects, count = rng.choice([0, 1, 6]), rng.choice([0, 5, 43])
    gt_boxes = np.insert(random_boxes(rng, objects, 20), 0, rng.integers(0, 2, objects), axis=1)
    gt_boxes[3:4] = gt_boxes[2:3]  # a tie
    rois = np.insert(2 * random_boxes(rng, count, 20), 0, rng.integers(-1, 2, count), axis=1)
    im_info = np.float32([[80, 80, 2]] * 2)
    return [rois, im_info, np.int64([seed, seed + 1]), gt_boxes, rng.random(objects) < 0.3]


@quick
@given(seed=seeds)
def test_sampled_rois_keep_to_the_rules(seed):
    proposals, _, _, gt_boxes, is_crowd = inputs = scene(seed)
    classes = np.arange(1, len(gt_boxes) + 1, dtype=np.int32)
    rule = {"rois_per_image": 12, "fg_per_image": 3, "fg_thresh": 0.3, "bg_thresh_hi": 0.2}
    results = both_ways("SampleRois", [*inputs, classes], 6, bbox_thresh=0.4, **rule)
    for image in range(2):
        rois, labels, targets, weights, slots, own = (x[results[0][:, 0] == image] for x in results)
        is_here = gt_boxes[:, 0] == image
        objects, solid = gt_boxes[is_here, 1:], gt_boxes[is_here & ~is_crowd, 1:]
        candidates = np.concatenate([solid, proposals[proposals[:, 0] == image, 1:] / 2])
        best = boxes.overlaps(candidates, objects).max(axis=1, initial=0)
        foreground = min((best >= 0.3).sum(), 3)
        assert (labels > 0).tolist() == [1] * foreground + [0] * min(
            (best < 0.2).sum(), 12 - foreground
        )
        assert np.array_equal(rois[:, 1:], 2 * own) and np.array_equal(slots, labels > 0)
        left = candidates.tolist()
        for box, label, deltas, weight in zip(own, labels, targets, weights):
            left.remove(box.tolist())
            ious = boxes.overlaps([box], gt_boxes[:, 1:])[0] * is_here
            assert ious[label - 1] == ious.max() >= 0.3 if label else (ious < 0.2).all()
            assert (weight == (ious.max(initial=0) >= 0.4 and len(solid) > 0)).all()
            goal = solid[boxes.overlaps([box], solid).argmax()] if weight.any() else box
            assert_close(boxes.decode(box, deltas, largest_growth=99), goal)


def test_what_is_drawn_follows_from_the_images_own_seed():
    rois = np.insert(random_boxes(np.random.default_rng(0), 60), 0, np.arange(60) % 2, axis=1)
    nothing = np.zeros((0, 5), "f"), np.zeros(0, bool), np.zeros(0, np.int32)

    def drawn(*numbers):
        inputs = [rois, np.ones((2, 3), "f"), np.int64(numbers), *nothing]
        return run_operator("SampleRois", inputs, 5, rois_per_image=5, fg_per_image=1)[0]

    first, second = drawn(1, 2), drawn(3, 2)
    assert np.array_equal(first[5:], second[5:]) and not np.array_equal(first[:5], second[:5])


@quick
@given(seed=seeds)
def test_keypoints_lie_in_their_cells(seed):
    inputs, rng = scene(seed), np.random.default_rng(seed)
    keypoints = rng.integers(0, [[25], [25], [3]], (len(inputs[3]), 3, 4)).astype("f")
    rule = {"fg_per_image": 3, "fg_thresh": 0.3, "heatmap_size": 7}
    rois, cells, weights = both_ways("SampleKeypointRois", [*inputs, keypoints], 3, **rule)
    assert len(rois) <= 6
    for roi, own_cells, is_seen in zip(rois, cells.reshape(-1, 4), weights.reshape(-1, 4) > 0):
        low, high = roi[1:].reshape(2, 2, 1) / 2
        centres = low + (np.array(np.divmod(own_cells, 7)[::-1]) + 0.5) * (high - low) / 7
        is_near = abs(keypoints[:, :2] - centres) <= (high - low) / 14 + 1e-4
        assert is_seen.any() and not own_cells[~is_seen].any()
        assert (is_near.all(axis=1) & (keypoints[:, 2] > 0))[:, is_seen].all(axis=1).any()
