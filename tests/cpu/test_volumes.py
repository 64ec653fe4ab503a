"""Convolution and pooling in three dimensions, against the plain forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.ops.cpu.nn import winograd
from tests.cpu.compare import compare_net, compare_operator
from tests.cpu.test_outliers import OUTLIERS, check_each_result
from tests.cpu.test_products import ints, ordered, orders, windows
from tests.support import random

channels = st.sampled_from([1, 2, 3, 8, 21, 70])


@settings(max_examples=30)
@given(ints(1, 2), ints(1, 3), channels, channels, windows(3, most_room=4), orders)
def test_conv(batch, group, inputs, outputs, window, order):
    size, arguments = window
    x = ordered(order, batch, group * inputs, *size)
    w = ordered(order, group * outputs, inputs, *arguments["kernels"], seed=1)
    bias = random(group * outputs)
    compare_operator("Conv3D", [x, w, bias], group=group, order=order, **arguments)


def test_depthwise_conv():
    compare_operator("Conv", [random(2, 5, 3, 4, 6), random(5, 1, 3, 3, 3)], group=5, pad=1)


@settings(max_examples=15)
@given(ints(1, 2), ints(1, 2), channels, channels, st.data(), orders)
def test_conv_transpose(batch, group, inputs, outputs, data, order):
    def per_axis(most):
        return [data.draw(ints(1, most)) for _ in range(3)]

    kernels, strides = per_axis(3), per_axis(3)
    pads = [data.draw(ints(0, (k - 1) // 2)) for k in 2 * kernels]
    adjs = [data.draw(ints(0, s - 1)) for s in strides]
    x = ordered(order, batch, group * inputs, *per_axis(4))
    w = ordered(order, group * inputs, outputs, *kernels, seed=1)
    arguments = {"strides": strides, "pads": pads, "adjs": adjs, "dilations": per_axis(2)}
    bias = random(group * outputs)
    compare_operator("ConvTranspose", [x, w, bias], group=group, order=order, **arguments)


@settings(max_examples=40)
@given(ints(1, 2), channels, channels, st.sampled_from([3, 5]), st.data(), orders)
def test_winograd(batch, inputs, outputs, taps, data, order):
    kernels = [data.draw(ints(1, 4)), taps, taps]
    dilations = [data.draw(ints(1, 3)), *2 * [data.draw(ints(1, 2))]]
    pads = [data.draw(ints(0, 3)) for _ in range(6)]
    size = [
        max(data.draw(ints(1, most)) + (k - 1) * d - before - after, 1)
        for most, k, d, before, after in zip((5, 10, 6), kernels, dilations, pads, pads[3:])
    ]
    x, w = ordered(order, batch, inputs, *size), ordered(order, outputs, inputs, *kernels, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        points = data.draw(st.sampled_from([6, kernels[-1] + 1]))
        patch.setattr(winograd, "chosen_points", lambda *_, **__: points)
        patch.setattr(winograd, "_LEAST_TILES", data.draw(st.sampled_from([6, 24])))
        patch.setattr(winograd, "_PLANE_FLOATS", 1)
        arguments = {"pads": pads, "dilations": dilations, "order": order}
        kernels = compare_operator("Conv", [x, w, random(outputs)], **arguments)
    assert all("winograd" in kernel for kernel in kernels)


@pytest.mark.parametrize(("stride", "algorithm"), [(1, "winograd"), (2, "direct")])
def test_winograd_is_chosen_where_it_applies(stride, algorithm):
    inputs = [random(1, 32, 4, 16, 16), random(32, 32, 3, 3, 3, seed=1)]
    kernels = compare_operator("Conv", inputs, pad=1, strides=[stride, 1, 1])
    assert [kernel.split()[-1] for kernel in kernels] == 2 * [algorithm]


@settings(max_examples=30)
@given(ints(1, 2), ints(0, 2), st.sampled_from(["x", "dy"]), st.sampled_from(OUTLIERS), st.data())
def test_an_outlier_changes_only_the_results_that_depend_on_it(dilation, pad, spoilt, value, data):
    feeds = {
        "x": random(2, 9, 6, 10, 7),
        "w": random(5, 9, 3, 3, 3),
        "b": random(5),
        "dy": random(2, 5, 6 + 2 * (pad - dilation), 10, 7),
    }
    place = (data.draw(ints(0, n - 1)) for n in feeds[spoilt].shape[2:])
    feeds[spoilt][(1, 2, *place)] = value
    net = core.Net("conv")
    net.Conv(["x", "w", "b"], "y", pads=2 * [pad, 1, 1], dilations=[dilation, 1, 1])
    net.AddGradientOperators({"y": "dy"})
    # Whether the padding's zeros turn an infinite dy into NaN is left open.
    is_open = spoilt == "dy" and not np.isfinite(value)
    check_each_result(net, feeds, ["y", "x_grad"] + ["w_grad"] * (not is_open))


@pytest.mark.parametrize("op_type", ["MaxPool3D", "AveragePool3D"])
@settings(max_examples=20)
@given(batch=ints(1, 2), depth=channels, data=st.data(), order=orders, counts_padding=st.booleans())
def test_pooling(op_type, batch, depth, data, order, counts_padding):
    kernels = [data.draw(ints(1, 3)) for _ in range(3)]
    pads = [data.draw(ints(0, k - 1)) for k in kernels * 2]
    strides = [data.draw(ints(1, 3)) for _ in kernels]
    x = np.round(ordered(order, batch, depth, *(k + data.draw(ints(0, 4)) for k in kernels)))
    arguments = {"kernels": kernels, "pads": pads, "strides": strides, "order": order}
    if op_type == "AveragePool3D":
        arguments["count_include_pad"] = counts_padding
    compare_operator(op_type, [x], **arguments)
    compare_operator(op_type, [x], global_pooling=True, order=order)


@pytest.mark.parametrize("window", [[1, 2, 2], [2, 2, 2]])
@pytest.mark.parametrize("slices", [4, 5])
def test_a_layer_of_a_video_classifier(window, slices):
    feeds = {"x": random(2, 3, slices, 6, 8), "w": random(20, 3, 3, 3, 3), "b": random(20)}
    feeds["dy"] = random(2, 20, slices // window[0], 3, 4)
    net = core.Net("video")
    r = net.Relu(net.Conv(["x", "w", "b"], "c", pad=1), "r")
    net.AddGradientOperators({net.MaxPool(r, "y", kernels=window, strides=window): "dy"})
    compare_net(net, feeds, keep=["y", "x_grad", "w_grad", "b_grad"])
