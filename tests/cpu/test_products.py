"""FC, the convolutions and the correlations, with their gradients, against the plain forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.ops.cpu.nn import winograd
from tests.cpu.compare import compare_net, compare_operator, workspaces
from tests.support import assert_close, random

ints = st.integers
channels = st.one_of(ints(1, 9), st.sampled_from([16, 20, 33, 44, 64, 70]))
orders = st.sampled_from(["NCHW", "NHWC"])


def ordered(order, first, second, *spatial, seed=0):
    shape = (first, second, *spatial) if order == "NCHW" else (first, *spatial, second)
    return random(*shape, seed=seed)


@st.composite
def windows(draw, rank=2, most_room=9):
    """An image's size, and the arguments of a window that fits it."""
    per_axis = lambda low, high: [draw(ints(low, high)) for _ in range(rank)]  # noqa: E731
    kernels, dilations, pads = per_axis(1, 4), per_axis(1, 3), per_axis(0, 3) + per_axis(0, 3)
    spans = [(k - 1) * d + 1 for k, d in zip(kernels, dilations)]
    size = [
        max(s - a - b, 1) + draw(ints(0, most_room)) for s, a, b in zip(spans, pads, pads[rank:])
    ]
    return size, {
        "kernels": kernels,
        "dilations": dilations,
        "pads": pads,
        "strides": per_axis(1, 3),
    }


@given(ints(1, 70), st.one_of(ints(1, 40), ints(250, 600)), st.one_of(channels, st.just(400)))
def test_fc(rows, inputs, outputs):
    compare_operator("FC", [random(rows, inputs), random(outputs, inputs, seed=1), random(outputs)])


def test_fc_with_many_rows_and_axes():
    compare_operator("FC", [random(50, 31, 2, 9), random(3, 7, 18), random(21)], axis=2, axis_w=2)


@settings(max_examples=120)
@given(
    ints(1, 3),
    ints(1, 3),
    channels,
    channels,
    st.one_of(windows(), windows(1)),
    orders,
    st.booleans(),
)
def test_conv(batch, group, inputs, outputs, window, order, has_bias):
    size, arguments = window
    x = ordered(order, batch, group * inputs, *size)
    w = ordered(order, group * outputs, inputs, *arguments["kernels"], seed=1)
    bias = [random(group * outputs)] * has_bias
    compare_operator("Conv", [x, w, *bias], group=group, order=order, **arguments)


@given(ints(1, 3), ints(1, 2), channels, channels, ints(1, 30), ints(1, 2))
def test_pointwise_conv(batch, group, inputs, outputs, size, stride):
    x, w = random(batch, group * inputs, size, 11), random(group * outputs, inputs, 1, 1)
    compare_operator("Conv", [x, w], kernel=1, group=group, stride=stride)


@given(ints(1, 3), st.one_of(ints(2, 9), st.sampled_from([32, 44, 96, 134])), windows(), orders)
def test_depthwise_conv(batch, group, window, order):
    size, arguments = window
    x, w = (
        ordered(order, batch, group, *size),
        ordered(order, group, 1, *arguments["kernels"], seed=1),
    )
    kernels = compare_operator("Conv", [x, w, random(group)], group=group, order=order, **arguments)
    assert all("depthwise" in kernel for kernel in kernels)


@given(
    st.sampled_from([1, 2, 4]),
    st.sampled_from([2, 5, 9, 40]),
    st.one_of(windows(1, 40), windows(2, 20), windows(3, 3)),
)
def test_small_groups(size, group, window):
    (image, arguments), channels = window, size * group
    x, w = random(2, channels, *image), random(channels, size, *arguments["kernels"], seed=1)
    kernels = compare_operator("Conv", [x, w, random(channels)], group=group, **arguments)
    assert all("depthwise" in kernel for kernel in kernels)


def test_groups_as_wide_as_a_vector_on_many_pixels():
    x, w = random(2, 3 * WIDTH, 50, 47), random(3 * WIDTH, WIDTH, 3, 3, seed=1)
    compare_operator("Conv", [x, w], kernel=3, pad=1, group=3)


@pytest.mark.parametrize("row", [0, 4])
def test_an_infinity_at_the_edge_of_a_depthwise_conv_meets_no_tap_in_the_padding(row):
    x = random(1, 19, 5, 6)
    x[:, :, row, 2] = np.inf
    compare_operator("Conv", [x, random(19, 1, 3, 3)], of=None, kernel=3, pad=1, group=19)


def test_a_depthwise_weight_gradient_sees_no_pixel_past_its_last_window():
    feeds = {"x": random(1, 3, 5, 7), "w": random(3, 1, 3, 3), "dy": random(1, 3, 3, 5, seed=1)}
    feeds["x"][..., -1] = np.inf
    net = core.Net("edge")
    net.Conv(["x", "w"], "y", kernel=3, group=3)
    net.AddGradientOperators({"y": "dy"})
    tuned, plain = workspaces(feeds)
    tuned.RunNetOnce(net)
    plain.RunNetOnce(net)
    assert_close(*(ws.FetchBlob("w_grad")[..., :2] for ws in (tuned, plain)), 2e-5)


@settings(max_examples=80)
@given(ints(1, 3), channels, channels, ints(1, 30), ints(1, 14), ints(1, 4), st.data(), orders)
def test_winograd(batch, inputs, outputs, height, width, dilation, data, order):
    kernel, shares_work = data.draw(st.sampled_from([3, 5])), data.draw(st.booleans())
    pads = [data.draw(ints(0, 2 * dilation + 1)) for _ in range(4)]
    size = [
        max(n + (kernel - 1) * dilation - a - b, 1)
        for n, a, b in zip((height, width), pads, pads[2:])
    ]
    x, w = (
        ordered(order, batch, inputs, *size),
        ordered(order, outputs, inputs, kernel, kernel, seed=1),
    )
    with pytest.MonkeyPatch.context() as patch:
        points = data.draw(st.sampled_from([6, kernel + 1]))
        patch.setattr(winograd, "chosen_points", lambda *_, **__: points)
        patch.setattr(winograd, "gradients_share_work", lambda _: shares_work)
        patch.setattr(winograd, "_LEAST_TILES", 24)
        patch.setattr(winograd, "_PLANE_FLOATS", 1)
        arguments = {"kernel": kernel, "pads": pads, "dilation": dilation, "order": order}
        kernels = compare_operator("Conv", [x, w, random(outputs)], **arguments)
    assert all("winograd" in kernel for kernel in kernels)


def test_winograd_is_chosen_where_it_pays_and_can_be_turned_off(monkeypatch):
    def algorithm(channels, size):
        inputs = [random(1, channels, size, size), random(channels, channels, 3, 3, seed=1)]
        return compare_operator("Conv", inputs, of=None, kernel=3, pad=1)[0].split()[-1]

    assert (algorithm(64, 32), algorithm(2, 32), algorithm(256, 2)) == (
        "winograd",
        "shallow",
        "direct",
    )
    monkeypatch.setenv("BLOBGRAPH_WINOGRAD", "0")
    assert algorithm(64, 32) == "direct"


@given(ints(1, 2), st.sampled_from([1, 1, 2, 9]), ints(1, 20), ints(1, 20), st.data(), orders)
def test_conv_transpose(batch, group, inputs, outputs, data, order):
    inputs, outputs = (1, 1) if group == 9 else (inputs, outputs)
    kernel, stride = data.draw(ints(1, 4)), data.draw(ints(1, 3))
    pad, adj = data.draw(ints(0, (kernel - 1) // 2)), data.draw(ints(0, stride - 1))
    x = ordered(order, batch, group * inputs, data.draw(ints(1, 9)), 5)
    w = ordered(order, group * inputs, outputs, kernel, kernel, seed=1)
    arguments = {"kernel": kernel, "stride": stride, "pad": pad, "adj": adj, "group": group}
    compare_operator("ConvTranspose", [x, w, random(group * outputs)], order=order, **arguments)


@settings(max_examples=20)
@given(ints(1, 2), ints(1, 2), channels, st.sampled_from([8, 21, 70]), st.data(), orders)
def test_conv_transpose_whose_windows_tile_the_result(batch, group, inputs, outputs, data, order):
    kernels = data.draw(st.lists(ints(1, 3), min_size=1, max_size=3).filter(lambda k: max(k) > 1))
    size = [*(data.draw(ints(1, 5)) for _ in kernels[1:]), data.draw(ints(6, 30))]
    x = ordered(order, batch, group * inputs, *size)
    w = ordered(order, group * inputs, outputs, *kernels, seed=1)
    arguments = {"strides": kernels, "group": group, "order": order}
    used = compare_operator("ConvTranspose", [x, w, random(group * outputs)], **arguments)
    assert "disjoint" in used[0]


@pytest.mark.parametrize(
    ("algorithm", "kernel", "stride", "fused"),
    [("disjoint", 2, 2, 2), ("winograd", 3, 1, 2), ("direct", 1, 1, 2), ("direct", 3, 2, 0)],
)
def test_conv_transpose_before_a_sum_and_a_relu(algorithm, kernel, stride, fused):
    side = 13 * stride + kernel
    feeds = {"x": random(1, 32, 14, 14), "w": random(32, 32, kernel, kernel), "b": random(32)}
    feeds["skip"] = random(1, 32, side, side, seed=1)
    net = core.Net("up")
    net.Relu(net.Sum([net.ConvTranspose(["x", "w", "b"], "c", stride=stride), "skip"], "s"), "y")
    used = compare_net(net, feeds, keep=["y"])
    assert algorithm in used[0]
    assert len(used) <= 3 - fused


@given(ints(1, 3), ints(1, 5), ints(1, 7), ints(1, 7), ints(0, 25), ints(0, 25))
def test_xcorr_depthwise(batch, planes, height, width, more_rows, more_columns):
    x = random(batch, planes, height + more_rows, width + more_columns)
    compare_operator("XCorrDepthwise", [x, random(batch, planes, height, width, seed=1)])


@given(ints(1, 3), channels, ints(1, 20), ints(1, 4), ints(1, 4), ints(0, 9))
def test_xcorr(batch, inputs, outputs, height, width, more):
    x = random(batch, inputs, height + more, width + more // 2)
    compare_operator("XCorr", [x, random(batch, outputs * inputs, height, width, seed=1)])


def test_a_nan_stays_in_its_row_of_a_product():
    x = random(7, 5)
    x[3, 2] = np.nan
    compare_operator("FC", [x, random(19, 5), random(19)], of=None)
