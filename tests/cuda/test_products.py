"""Dense layers, convolutions and correlations, against their plain forms in float64."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.graph.definitions import instantiate
from blobgraph.graph.spec import Spec
from blobgraph.ops.cuda.math import contraction
from blobgraph.ops.cuda.nn import routes
from blobgraph.ops.cuda.nn.correlation import PLANE_CAPACITY
from tests.cuda.support import check_kernel, given, operator_on_gpu
from tests.support import random


@pytest.fixture(autouse=True)
def own_kernels(cupy, monkeypatch):
    monkeypatch.setattr(routes, "LEAST_TUNED_FLOPS", 1 << 60)


def check_with_gradient(op_type, inputs, gradients, **arguments):
    (y,) = check_kernel(op_type, inputs, floor=1, **arguments)
    dy = random(*y.shape, seed=5)
    flags = {"no_bias": 1} if len(inputs) == 2 and "Conv" in op_type else {}
    check_kernel(f"{op_type}Gradient", [*inputs[:2], dy], gradients, floor=1, **flags, **arguments)


def dense_inputs(rows, inputs, outputs):
    return [random(rows, inputs), random(outputs, inputs, seed=1), random(outputs, seed=2)]


# With few enough blocks counting as busy, small products get tiles too, even large ones.
tunings = st.fixed_dictionaries(
    {
        "BUSY_BLOCKS": st.sampled_from([2, 8, 256]),
        "LEAST_PART_DEPTH": st.sampled_from([7, 128]),
        "_FEW_CELLS": st.sampled_from([0, contraction._FEW_CELLS]),
        "_LEAST_USE": st.sampled_from([-1, contraction._LEAST_USE]),
    }
)
sizes = st.one_of(st.integers(1, 5), st.integers(30, 70), st.integers(120, 140))


@given(sizes, sizes, sizes, tunings)
def test_dense(rows, inputs, outputs, tuning):
    with patch.multiple(contraction, **tuning):
        check_with_gradient("FC", dense_inputs(rows, inputs, outputs), 3)


@given(sizes, sizes, sizes)
def test_dense_with_transposed_weights(rows, inputs, outputs):
    x, w, bias = dense_inputs(rows, inputs, outputs)
    check_with_gradient("FCTransposed", [x, w.T, bias], 3)


def test_dense_with_axes():
    inputs = [random(2, 3, 4, 5), random(2, 3, 20), random(6)]
    check_with_gradient("FC", inputs, 3, axis=2, axis_w=2)


@pytest.mark.parametrize(
    ("method", "size"), [("tiled", 32), ("tiled", 64), ("tiled", 128), ("thin", 1), ("thin", 32)]
)
@pytest.mark.parametrize(("order", "least_part"), [("NCHW", 1000), ("NCHW", 40), ("NHWC", 50)])
def test_every_method_whole_and_in_parts(monkeypatch, method, size, order, least_part):
    filters = 2 * size + 4 if method == "tiled" else 6
    x, w = random(2, 22, 5, 14), random(filters, 11, 3, 3)
    if order == "NHWC":
        x, w = np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1)
    monkeypatch.setattr(contraction._Extent, "best_method", lambda e: getattr(e, method)(size))
    monkeypatch.setattr(contraction, "LEAST_PART_DEPTH", least_part)
    monkeypatch.setattr(contraction, "BUSY_BLOCKS", 1000)
    check_with_gradient("Conv", [x, w, random(filters)], 3, kernel=3, pad=1, group=2, order=order)


def test_long_sums_are_split_and_repeat_exactly():
    ws, net = operator_on_gpu("FC", dense_inputs(9, 5000, 8))
    steps = ws.created_net(net).segment_at(0).compiled.builder.steps
    assert [step.kernel.signature.kernel for step in steps] == ["contract", "add_parts"]
    first, second = (check_kernel("FC", dense_inputs(9, 5000, 8))[0] for _ in range(2))
    assert first.tobytes() == second.tobytes()


@st.composite
def convolutions(draw, op_type, most_channels=5, is_padded_evenly=False, ranks=(2, 2, 2, 1)):
    rank, order = draw(st.sampled_from(ranks)), draw(st.sampled_from(["NCHW", "NHWC"]))

    def per_axis(least, most, times=1):
        return [draw(st.integers(least, most)) for _ in range(rank * times)]

    def tensor(first, second, spatial):
        shape = (first, second, *spatial) if order == "NCHW" else (first, *spatial, second)
        return random(*shape, seed=draw(st.integers(0, 9)))

    batch, group, inputs, outputs = (
        draw(st.integers(1, most)) for most in (3, 3, most_channels, most_channels)
    )
    kernel = per_axis(1, 4)
    arguments = {"kernels": kernel, "strides": per_axis(1, 4), "dilations": per_axis(1, 3)}
    arguments |= {"order": order, "group": group}
    if is_padded_evenly:
        arguments["pads"] = 2 * per_axis(0, 2)
    elif op_type == "Conv" and draw(st.integers(0, 4)) == 4:
        arguments["legacy_pad"] = 2
    else:
        arguments["pads"] = per_axis(0, 3, times=2)
    tensors = [tensor(batch, group * inputs, per_axis(1, 12 if rank < 3 else 6))]
    if op_type == "Conv":
        tensors.append(tensor(group * outputs, inputs, kernel))
    else:
        tensors.append(tensor(group * inputs, outputs, kernel))
        arguments["adjs"] = per_axis(0, 1)
    tensors += [random(group * outputs)] * draw(st.booleans())
    net = core.Net("shapes")
    getattr(net, op_type)(["x", "w", "b"][: len(tensors)], "y", **arguments)
    try:
        instantiate(net.Proto(), 0).output_specs([Spec.of(x) for x in tensors])
    except Error:
        assume(False)
    return tensors, arguments


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@given(data=st.data(), tuning=tunings)
def test_convolution(op_type, data, tuning):
    inputs, arguments = data.draw(convolutions(op_type))
    with patch.multiple(contraction, **tuning):
        check_with_gradient(op_type, inputs, len(inputs), **arguments)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@given(data=st.data())
def test_convolution_of_volumes(op_type, data):
    inputs, arguments = data.draw(convolutions(op_type, most_channels=3, ranks=[3]))
    check_with_gradient(op_type, inputs, len(inputs), **arguments)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_volumes_in_groups_with_a_bias(op_type):
    inputs = [random(2, 4, 5, 4, 3), random(4, 2, 3, 2, 2, seed=1), random(4)]
    window = {"strides": [2, 1, 1], "dilations": [2, 1, 1], "pads": [2, 0, 1, 1, 1, 0]}
    check_with_gradient(op_type, inputs, 3, group=2, **window)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@given(data=st.data())
def test_depthwise_windows(op_type, data):
    inputs, arguments = data.draw(convolutions(op_type, most_channels=1))
    check_with_gradient(op_type, inputs, len(inputs), **arguments)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_depthwise_convolution(order):
    x, w = random(3, 5, 19, 20), random(5, 1, 3, 3)
    if order == "NHWC":
        x, w = np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1)
    check_with_gradient("Conv", [x, w], 2, kernel=3, pad=1, stride=2, group=5, order=order)


def test_a_nan_in_an_image_reaches_only_its_windows():
    x, w = random(2, 3, 8, 8), random(4, 3, 3, 3)
    x[0, 1, 0, 7] = x[1, 2, 4, 4] = np.nan
    (y,) = check_kernel("Conv", [x, w], kernel=3, pad=1)
    assert np.isnan(y).sum() == 4 * (4 + 9)
    check_kernel("ConvGradient", [x, w, y], 3, kernel=3, pad=1)


pairs = st.tuples(st.integers(1, 7), st.integers(1, 7))
results = st.tuples(st.integers(1, 11), st.one_of(st.integers(1, 9), st.integers(30, 40)))


@given(st.integers(1, 3), st.integers(1, 4), st.integers(0, 3), pairs, results)
def test_correlation(batch, channels, filters, kernel, result):
    """No filters stands for the depthwise kind."""
    image = [size + span - 1 for size, span in zip(result, kernel)]
    inputs = [random(batch, channels, *image), random(batch, max(filters, 1) * channels, *kernel)]
    check_with_gradient("XCorr" if filters else "XCorrDepthwise", inputs, 2)


@pytest.mark.parametrize("excess", [0, 1])
def test_planes_that_just_fit_in_shared_memory_and_just_do_not(excess):
    x = random(1, 2, PLANE_CAPACITY // 64 - 2, 64 - 4 + excess)
    check_with_gradient("XCorrDepthwise", [x, random(1, 2, 3, 5)], 2)


PRODUCT = "contract_thin"
GRADIENTS = {
    "FCGradient": ([(4, 5), (3, 5), (4, 3)], [PRODUCT, "sum_channels", PRODUCT]),
    "ConvGradient": (
        [(1, 2, 4, 4), (3, 2, 2, 2), (1, 3, 3, 3)],
        [PRODUCT, "sum_channels", PRODUCT],
    ),
    "XCorrGradient": ([(2, 3, 4, 4), (2, 6, 2, 2), (2, 2, 3, 3)], [PRODUCT, PRODUCT]),
    "XCorrDepthwiseGradient": (
        [(2, 3, 5, 5), (2, 3, 2, 2), (2, 3, 4, 4)],
        ["depthwise_input_gradient", "depthwise_kernel_gradient"],
    ),
}


@pytest.mark.parametrize("op_type", GRADIENTS)
def test_only_needed_gradients_are_computed(standin, op_type):
    shapes, kernels = GRADIENTS[op_type]
    inputs = [random(*shape) for shape in shapes]
    for index, kernel in enumerate(kernels):
        operator_on_gpu(op_type, inputs, len(kernels))  # opens the GPU, which is a launch too
        standin.launches.clear()
        check_kernel(op_type, inputs, len(kernels), keep=[f"y{index}"])
        assert standin.launches == {kernel: 1}
