"""Long sums do not drift, and a value that is not finite stays within its windows."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.ops.cuda.math import contraction
from blobgraph.ops.cuda.nn import routes
from blobgraph.workspace import Workspace
from tests.cuda.support import GPU, check_kernel, given, operator_on_gpu, placements
from tests.cuda.test_products import convolutions
from tests.support import random

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


@pytest.fixture(autouse=True)
def own_kernels(cupy, monkeypatch):
    monkeypatch.setattr(routes, "LEAST_TUNED_FLOPS", 1 << 60)


def tenths(*shape):
    """Equal terms all round the same way."""
    return np.full(shape, 0.1, np.float32)


def test_the_gradient_of_a_bias_over_three_million_values():
    ws, net = Workspace(), core.Net("bias")
    with core.DeviceScope(GPU):
        ws.FeedBlob("x", tenths(1 << 20, 3))
        ws.FeedBlob("b", tenths(3))
        loss = net.SumElements(net.Add(["x", "b"], "y"), "loss", average=1)
        net.AddGradientOperators([loss])
    ws.CreateNet(net)
    ws.RunNet(net)
    assert {where for _, where in placements(ws, net)} == {"cuda"}
    np.testing.assert_allclose(ws.FetchBlob("b_grad"), 1 / 3, rtol=1e-6)
    np.testing.assert_allclose(ws.FetchBlob(loss), 0.2, rtol=1e-6)


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        ("AveragePool", [tenths(1, 1, 200, 201)], {"kernel": 200}),
        ("RoIAlign", [tenths(1, 1, 200, 200), np.float32([[0, 0, 0, 199, 199]])], {}),
        ("SparseToDense", [np.zeros(8000, np.int32), tenths(8000), tenths(1)], {}),
        ("SoftmaxGradient", [tenths(1, 1 << 21), 10 * tenths(1, 1 << 21)], {}),
    ],
)
def test_a_thread_with_many_terms(op_type, inputs, arguments):
    check_kernel(op_type, inputs, **arguments)


@pytest.mark.parametrize(
    ("op_type", "shapes", "terms"),
    [
        ("MatMul", [(6, 40_000), (40_000, 6)], 40_000),
        ("XCorrDepthwise", [(1, 1, 200, 201), (1, 1, 200, 200)], 40_000),
    ],
)
def test_a_long_product_that_has_blocks_enough(monkeypatch, op_type, shapes, terms):
    monkeypatch.setattr(contraction, "BUSY_BLOCKS", 1)
    ws, net = operator_on_gpu(op_type, [tenths(*shape) for shape in shapes])
    ws.RunNet(net)
    np.testing.assert_allclose(ws.FetchBlob("y0"), terms / 100, rtol=6e-5)


@pytest.mark.parametrize("values", [(np.inf, 1), (np.inf, -np.inf), (-np.inf, -np.inf)])
def test_a_compensated_sum_keeps_its_infinities(values):
    x = random(1, 1, 4, 4)
    x[0, 0, 1, :2] = values
    check_kernel("AveragePool", [x], kernel=3)


def with_nan(array, seed):
    array = array.copy()
    array.flat[np.random.default_rng(seed).integers(array.size)] = np.nan
    return array


def check_a_nan_in_each_image(op_type, x, w, seed, **arguments):
    (y,) = check_kernel(op_type, [x := with_nan(x, seed), w], floor=1, **arguments)
    flags = {"no_bias": 1} if "Conv" in op_type else {}
    dy = with_nan(random(*y.shape), seed + 1)
    check_kernel(f"{op_type}Gradient", [x, w, dy], 2, floor=1, **flags, **arguments)


@given(convolutions("Conv"), st.integers(0, 999))
def test_a_nan_stays_within_the_windows_of_a_convolution(case, seed):
    (x, w, *_), arguments = case
    check_a_nan_in_each_image("Conv", x, w, seed, **arguments)


@pytest.mark.parametrize("side", [2, 5])
@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 999))
def test_a_nan_stays_within_the_windows_of_a_correlation(side, taller, wider, seed):
    x, k = random(2, 3, side + taller, side + wider), random(2, 3, side, side)
    check_a_nan_in_each_image("XCorrDepthwise", x, k, seed)
