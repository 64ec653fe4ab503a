import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from blobgraph import boxes, core
from blobgraph.errors import Error
from blobgraph.ops.detection.geometry import intersection_over_union
from blobgraph.workspace import Workspace
from tests.cpu.compare import compare_net, compare_operator
from tests.support import random

quick = settings(max_examples=40, deadline=None, derandomize=True, phases=[Phase.generate])
seeds = st.integers(0, 1000)


def random_boxes(rng, count, reach=40):
    corners = rng.uniform(-5, reach, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0, reach, (count, 2))]).astype(np.float32)


@quick
@given(
    seed=seeds,
    channels=st.sampled_from([1, 5, 32, 77]),
    count=st.integers(0, 6),
    sampling_ratio=st.integers(0, 3),
    aligned=st.booleans(),
    order=st.sampled_from(["NCHW", "NHWC"]),
)
def test_roi_align(seed, channels, count, order, **arguments):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("NHWC", (2, *rng.integers(1, 14, 2), channels)))
    rois = np.column_stack([rng.integers(0, 2, count), random_boxes(rng, count)]).astype("f")
    inputs = random(*(sizes[axis] for axis in order)), rois[:, seed % 2 :]
    bins = {"pooled_h": 1 + seed % 4, "pooled_w": 3}
    compare_operator("RoIAlign", inputs, spatial_scale=0.25, order=order, **bins, **arguments)


@pytest.mark.parametrize(
    "roi",
    [(2, 0, 0, 1, 1), (-1, 0, 0, 1, 1), (0.5, 0, 0, 1, 1), (0, 0, np.nan, 1, 1), (0, 0, 0, 1e9, 1)],
)
def test_a_bad_roi_is_named(roi):
    ws, net = Workspace(), core.Net("n")
    ws.FeedBlob("x", random(2, 3, 4, 4))
    ws.FeedBlob("rois", np.array([(0, 0, 0, 1, 1), roi], np.float32))
    net.RoIAlign(["x", "rois"], "y")
    ws.CreateNet(net)
    with pytest.raises(Error, match="RoI 1"):
        ws.RunNet(net)


@pytest.mark.parametrize("shape", [(2, 19, 3, 5), (1, 1, 2, 2), (3, 8, 1, 1)])
@pytest.mark.parametrize("scale", [1, 2, 3])
def test_upsampling_alone_and_with_a_lateral_sum(shape, scale):
    compare_operator("UpsampleNearest", [random(*shape)], scale=scale)
    net, large = core.Net("n"), (*shape[:2], shape[2] * scale, shape[3] * scale)
    net.Sum(["lateral", net.UpsampleNearest("x", scale=scale)], "y")
    assert len(compare_net(net, {"x": random(*shape), "lateral": random(*large)}, ["y"])) == 1


def test_levels_without_rois_stay_in_tuned_kernels():
    net, order = core.Net("n"), np.array([2, 0, 0], np.int32)
    feeds = {"x": random(1, 9, 6, 6), "order": order, "dy": random(3, 9, 2, 2)}
    for count in range(3):
        feeds[f"rois{count}"] = random_boxes(np.random.default_rng(count), count, 4)
        net.RoIAlign(["x", f"rois{count}"], f"y{count}", pooled_h=2, pooled_w=2)
    net.Concat(["y0", "y1", "y2"], ["joined", "sizes"], axis=0)
    net.AddGradientOperators({net.BatchPermutation(["joined", "order"], "y"): "dy"})
    compare_net(net, feeds)


@quick
@given(seed=seeds, normalize=st.booleans(), spread=st.sampled_from([1, 50]))
def test_sigmoid_loss(seed, normalize, spread):
    x = random(2, 3, 1 + seed % 9, seed=seed) * spread
    labels = np.random.default_rng(seed).integers(-1, seed % 3, x.shape).astype(np.int32)
    compare_operator("SigmoidCrossEntropyLoss", [x, labels], scale=0.3, normalize=int(normalize))


@pytest.mark.parametrize("beta", [1 / 9, 1.0])
def test_smooth_l1_loss(beta):
    inputs = [random(3, 13, seed=seed) for seed in range(4)]
    compare_operator("SmoothL1Loss", inputs, beta=beta, scale=0.5)


@quick
@given(seed=seeds, rows=st.integers(0, 30), columns=st.integers(0, 30))
def test_overlaps_equal_the_formula_to_the_bit(seed, rows, columns):
    rng = np.random.default_rng(seed)
    a, b = random_boxes(rng, rows), random_boxes(rng, columns)
    np.testing.assert_array_equal(boxes.overlaps(a, b), intersection_over_union(a[:, None], b))


def test_corners_are_inclusive_and_the_threshold_suppresses():
    pair = [(0, 0, 9, 9), (0, 0, 9, 4)]
    assert boxes.overlaps(pair, pair).tolist() == [[1, 0.5], [0.5, 1]]
    assert boxes.nms(pair, [1, 2], 0.5).tolist() == [1]


@quick
@given(seed=seeds, count=st.integers(0, 60), limit=st.integers(0, 12), kinds=st.integers(1, 3))
def test_suppression_is_greedy_within_groups(seed, count, limit, kinds):
    rng = np.random.default_rng(seed)
    found, scores, groups = random_boxes(rng, count), rng.random(count), rng.choice(kinds, count)
    is_close = intersection_over_union(found[:, None].astype(float), found) >= 0.3
    kept = []
    for i in np.argsort(-scores):
        if not any(is_close[i, j] and groups[i] == groups[j] for j in kept):
            kept.append(i)
    result = boxes.nms(found, scores, 0.3, groups=groups if kinds > 1 else None, limit=limit)
    assert result.tolist() == sorted(kept[: limit or None])


def test_a_box_that_is_not_finite_is_named():
    with pytest.raises(Error, match="Box 1"):
        boxes.overlaps([(0, 0, 1, 1)], [(0, 0, 1, 1), (0, np.inf, 1, 1)])
