"""An outlier changes only the results that depend on it, also under Winograd's algorithm."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.ops.cpu.nn import winograd
from tests.cpu.compare import kernels_of, widened, workspaces
from tests.support import random

OUTLIERS = [30, 1e3, 1e5, -1e7, 1e25, np.inf, np.nan]


def check_each_result(net, feeds, names, shares_work=False, keep=None, points=6):
    """A result's error must be small beside the sizes of its own terms."""
    tuned, exact = workspaces(feeds)
    _, sizes = workspaces({name: np.abs(array) for name, array in feeds.items()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "chosen_points", lambda *_, **__: points)
        patch.setattr(winograd, "gradients_share_work", lambda _: shares_work)
        tuned.CreateNet(net, keep=keep)
        assert all("winograd" in kernel for kernel in kernels_of(tuned, net))
    tuned.RunNet(net)
    exact.RunNetOnce(net)
    sizes.RunNetOnce(net)
    for name in names:
        got, want = widened(tuned.FetchBlob(name)), exact.FetchBlob(name)
        is_finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~is_finite], want[~is_finite], err_msg=name)
        errors = np.abs(got[is_finite] - want[is_finite])
        scale = sizes.FetchBlob(name)
        assert (errors <= 2e-4 * scale[is_finite]).all(), name


@settings(max_examples=60)
@given(
    st.sampled_from([3, 5]),
    st.integers(1, 2),
    st.integers(0, 2),
    st.sampled_from(["x", "dy"]),
    st.sampled_from(OUTLIERS),
    st.sampled_from([slice(None), 2]),
    st.booleans(),
    st.data(),
)
def test_conv_and_its_gradients(taps, dilation, pad, spoilt, value, channels, shares_work, data):
    shrinkage = (taps - 1) * dilation - 2 * pad
    feeds = {
        "x": random(2, 19, 14, 17),
        "w": random(21, 19, taps, taps),
        "b": random(21),
        "dy": random(2, 21, 14 - shrinkage, 17 - shrinkage),
    }
    row, column = (
        data.draw(st.sampled_from([0, n - 1]) | st.integers(0, n - 1))
        for n in feeds[spoilt].shape[2:]
    )
    feeds[spoilt][1, channels, row, column] = value
    net = core.Net("conv")
    net.Conv(["x", "w", "b"], "y", kernel=taps, pad=pad, dilation=dilation)
    net.AddGradientOperators({"y": "dy"})
    # Whether the padding's zeros turn an infinite dy into NaN is left open.
    is_open = spoilt == "dy" and not np.isfinite(value)
    names = ["y", "x_grad"] + ["w_grad"] * (not is_open)
    points = data.draw(st.sampled_from([4, 6])) if taps == 3 else 6
    check_each_result(net, feeds, names, shares_work, points=points)


@pytest.mark.parametrize("rest", [0, 1])
def test_a_region_of_missing_data_under_a_fused_sum(rest):
    feeds = {"x": rest * random(1, 8, 20, 20), "w": random(8, 8, 3, 3), "b": random(8)}
    feeds["x"][:, :, 5:14, 7:] = -9999e3
    feeds["residual"] = random(1, 8, 20, 20, seed=1)
    net = core.Net("fused")
    net.Relu(net.Sum([net.Conv(["x", "w", "b"], "c", kernel=3, pad=1), "residual"], "s"), "y")
    check_each_result(net, feeds, ["y"], keep=["y"])


def test_an_outlier_that_the_loss_masks_out_leaves_the_weight_gradient_alone():
    feeds = {"x": random(1, 8, 12, 12), "w": random(8, 8, 3, 3), "dy": random(1, 8, 12, 12, seed=1)}
    feeds["x"][..., 5, 5], feeds["dy"][..., 4:7, 4:7] = 1e9, 0
    net = core.Net("masked")
    net.Conv(["x", "w"], "y", kernel=3, pad=1)
    net.AddGradientOperators({"y": "dy"})
    check_each_result(net, feeds, ["w_grad"])


def test_conv_transpose():
    feeds = {"x": random(1, 8, 12, 12), "w": random(8, 5, 3, 3), "b": random(5)}
    feeds["x"][..., 5, 5] = np.nan
    net = core.Net("transposed")
    net.ConvTranspose(["x", "w", "b"], "y", kernel=3)
    check_each_result(net, feeds, ["y"])


@pytest.mark.parametrize("taps", [3, 5])
@pytest.mark.parametrize("place", [(4, 4), (5, 5), (6, 3)])
def test_a_causal_filter_does_not_see_an_outlier_below_it(taps, place):
    feeds = {"x": random(1, 8, 12, 12), "w": random(8, 8, taps, taps)}
    feeds["w"][:, :, taps // 2 + 1 :], feeds["x"][..., place[0], place[1]] = 0, 1e7
    net = core.Net("causal")
    net.Conv(["x", "w"], "y", kernel=taps, pad=taps // 2)
    for points in {6, taps + 1}:
        check_each_result(net, feeds, ["y"], points=points)


def test_one_filters_outlier_does_not_excuse_anothers():
    feeds = {"x": random(1, 8, 12, 12), "w": random(8, 8, 3, 3), "dy": random(1, 8, 12, 12, seed=1)}
    feeds["dy"][0, 5, 0, 0] = feeds["dy"][0, 2, 6, 6] = 1e7
    net = core.Net("two")
    net.Conv(["x", "w"], "y", kernel=3, pad=1)
    net.AddGradientOperators({"y": "dy"})
    check_each_result(net, feeds, ["w_grad"])
