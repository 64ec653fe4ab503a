"""The kernels of the detector and the tracker."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import boxes
from blobgraph.errors import Error
from tests.cuda.layouts import check
from tests.cuda.support import CPU, GPU, check_kernel, given, operator_on_gpu, placements
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")


def random_boxes(count, reach, seed=0):
    corners = np.random.default_rng([seed, count]).uniform(-0.3, 1.3, (count, 2, 2)) * reach
    return np.sort(corners, axis=1).reshape(count, 4).astype(np.float32)


def check_roi_align(x, rois, **arguments):
    (y,) = check_kernel("RoIAlign", [x, rois], floor=1, **arguments)
    check_kernel("RoIAlignGradient", [x, rois, random(*y.shape)], floor=1, **arguments)


@given(
    count=st.sampled_from([0, 1, 4, 35]),
    channels=st.sampled_from([1, 3, 40]),
    pooled_h=st.integers(1, 3),
    pooled_w=st.integers(1, 3),
    sampling_ratio=st.sampled_from([-1, 0, 1, 2]),
    aligned=st.booleans(),
    order=st.sampled_from(["NCHW", "NHWC"]),
    has_images=st.booleans(),
)
def test_roi_align(count, channels, has_images, **arguments):
    x = random(2, channels, 5, 6) if arguments["order"] == "NCHW" else random(2, 5, 6, channels)
    rois = np.column_stack([np.arange(count) % 2, random_boxes(count, 12)]).astype(np.float32)
    check_roi_align(x, rois[:, 1 - has_images :].copy(), spatial_scale=0.5, **arguments)


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("ratio", [0, 2])
def test_rois_that_are_points_on_the_edge_or_huge(aligned, ratio):
    rois = np.float32([[2, 2, 2, 2], [-1, -1, 4, 3], [4, 3, 6, 5], [-64, -64, 64, 64], [9] * 4])
    check_roi_align(random(1, 2, 3, 4), rois, pooled_h=2, sampling_ratio=ratio, aligned=aligned)


def test_more_bins_and_channels_than_a_warp_takes_at_once():
    rois = np.float32([[0, 0.3, 0.1, 2.5, 1.7]])
    check_roi_align(random(1, 2, 3, 3), rois, pooled_h=33, pooled_w=2)
    check_roi_align(random(1, 2, 3, 3), rois, pooled_h=2, pooled_w=35)
    check_roi_align(random(1, 300, 3, 3), rois, pooled_h=2, pooled_w=2)


@pytest.mark.parametrize(
    ("roi", "message"),
    [
        ([2, 0, 0, 1, 1], "image 2 of a batch of 2"),
        ([-1, 0, 0, 1, 1], "image -1"),
        ([0.5, 0, 0, 1, 1], "image 0.5"),
        ([0, np.nan, 0, 1, 1], "not finite"),
        ([0, 0, 0, 1, 1e9], "cells away"),
        ([0, 2, 0, 1, 1], "ends before it starts"),
    ],
)
@pytest.mark.parametrize("more", [[], [random(2, 3, 1, 1)]])
def test_a_bad_roi_is_refused(roi, message, more):
    op_type, rois = "RoIAlign" + "Gradient" * len(more), np.float32([[0, 0, 0, 1, 1], roi])
    ws, net = operator_on_gpu(op_type, [random(2, 3, 4, 4), rois, *more], aligned=1)
    assert placements(ws, net) == [(op_type, "cuda")]
    with pytest.raises(Error, match=f"RoI 1.*{message}"):
        ws.RunNet(net)


@pytest.mark.parametrize("shape", [(2, 4, 3, 3), (3, 3001)])
def test_smooth_l1_loss(shape):
    inputs = [random(*shape, seed=seed) for seed in range(3)] + [np.abs(random(*shape, seed=3))]
    check("SmoothL1Loss", inputs, beta=0.5, scale=3.0)
    check("SmoothL1LossGradient", [*inputs, random()], beta=0.5, scale=3.0)


@pytest.mark.parametrize("shape", [(2, 4, 3, 3), (3, 3001)])
@pytest.mark.parametrize(("normalize", "dtype", "end"), [(0, "i4", 2), (1, "i8", 2), (1, "i4", 0)])
def test_sigmoid_cross_entropy_loss(shape, normalize, dtype, end):
    x = 30 * random(*shape)
    inputs = [x, np.random.default_rng(0).integers(-1, end, x.size).astype(dtype)]
    check("SigmoidCrossEntropyLoss", inputs, normalize=normalize, scale=0.5)
    check("SigmoidCrossEntropyLossGradient", [*inputs, random()], normalize=normalize, scale=0.5)


@pytest.mark.parametrize("more", [[], [random(1)]])
@pytest.mark.parametrize("label", [-2, 2])
def test_a_label_that_is_no_truth_value_is_refused(more, label):
    op_type = "SigmoidCrossEntropyLoss" + "Gradient" * len(more)
    ws, net = operator_on_gpu(op_type, [random(3), np.int32([1, label, 0]), *more])
    assert placements(ws, net) == [(op_type, "cuda")]
    with pytest.raises(Error, match=f"label {label}, at position 1"):
        ws.RunNet(net)


def test_box_overlaps():
    check("BoxOverlaps", [random_boxes(37, 50), random_boxes(11, 50)])


@given(
    count=st.sampled_from([1, 31, 32, 33, 64, 150]),
    threshold=st.sampled_from([0.0, 0.25, 0.5, 1.0]),
    limit=st.sampled_from([0, 0, 1, 40]),
    has_groups=st.booleans(),
)
def test_suppression(count, has_groups, **arguments):
    whole = np.round(random_boxes(count, 8))  # so that some overlaps are the threshold itself
    groups = [np.arange(count, dtype=np.int32) % 3] * has_groups
    check("SuppressBoxes", [whole, *groups], **arguments)


def test_the_functions_for_boxes_run_on_the_gpu():
    found, scores = random_boxes(70, 40), random(70)
    kept = [boxes.nms(found, scores, 0.3, device_option=device) for device in (GPU, CPU)]
    assert kept[0].tolist() == kept[1].tolist()
    assert boxes.nms(found[:0], scores[:0], 0.3, device_option=GPU).size == 0
    found[40, 2] = np.inf
    with pytest.raises(Error, match="not finite"):
        boxes.nms(found, scores, 0.3, device_option=GPU)
    with pytest.raises(Error, match=r"Box 40.*not finite"):
        boxes.overlaps(found[:3], found, GPU)


@pytest.mark.parametrize("side", [3, 4, 5])
@pytest.mark.parametrize("image", [(5, 5), (11, 32), (7, 29), (6, 33)])
def test_depthwise_correlation_of_narrow_planes(side, image):
    x, k = random(1, 3, *image), random(1, 3, side, side)
    (y,) = check_kernel("XCorrDepthwise", [x, k])
    for keep in (None, ["y0"], ["y1"]):
        check_kernel("XCorrDepthwiseGradient", [x, k, random(*y.shape)], 2, keep)
