"""Sums of many equal terms, which drift in float32 when they are added one by one."""

import numpy as np
import pytest

from blobgraph import core
from tests.cpu.compare import workspaces
from tests.support import assert_close, dense_gradient

N = 300_000
SAME = np.zeros(N, np.int32)


def tenths(*shape):
    return np.full(shape, 0.1, np.float32)


def stripes(*shape):
    return np.resize(np.float32([0.1, 0.7, 0.3, 1.9, 0.2]), shape)


CASES = {
    "Add": ([tenths(N, 3), tenths(3)], {}),
    "Mul": ([tenths(N, 3), tenths(1, 3)], {}),
    "FC": ([tenths(N, 2), tenths(3, 2), tenths(3)], {}),
    "FC wide": ([tenths(2, N), tenths(3, N), tenths(3)], {}),
    "FCTransposed": ([tenths(N, 2), tenths(2, 3), tenths(3)], {}),
    "MatMul": ([tenths(N, 2), tenths(2, 3)], {}),
    "ElementwiseLinear": ([tenths(N, 3), tenths(3), tenths(3)], {}),
    "Conv": ([tenths(1, 2, 600, 500), tenths(2, 2, 1, 1), tenths(2)], {"kernel": 1}),
    "Conv depthwise": ([tenths(1, 2, 1, N), tenths(2, 1, 1, 1)], {"kernel": 1, "group": 2}),
    "AffineChannel": ([tenths(4, 2, 1, N), tenths(2), tenths(2)], {"is_learnable": 1}),
    "Softmax": ([stripes(1, 4 * N)], {}),
    "Tile": ([tenths(1, 3)], {"tiles": N, "axis": 0}),
    "Expand": ([tenths(1, 3), np.int64([N, 3])], {}),
    "LengthsSum": ([tenths(N, 3), np.int32([N])], {}),
    "SparseLengthsSum": ([tenths(2, 3), SAME, np.int32([N - 1, 1])], {}),
    "UnsortedSegmentSum": ([tenths(N, 3), SAME], {}),
    "SparseToDense": ([SAME, tenths(N, 3)], {}),
    "BatchGather": ([tenths(1, 2, 3), SAME], {}),
}


@pytest.mark.parametrize("case", CASES)
def test_results_and_gradients_are_as_in_float64(case):
    inputs, arguments = CASES[case]
    feeds, net = {f"x{i}": x for i, x in enumerate(inputs)}, core.Net("long")
    getattr(net, case.split()[0])(list(feeds), "y", **arguments)
    _, exact = workspaces(feeds)
    exact.RunNetOnce(net)
    feeds["dy"] = 2 * stripes(*exact.FetchBlob("y").shape) ** 2
    gradients = net.AddGradientOperators({"y": "dy"})
    tuned, exact = workspaces(feeds)
    tuned.RunNetOnce(net)
    exact.RunNetOnce(net)
    assert_close(tuned.FetchBlob("y"), exact.FetchBlob("y"), 5e-5)
    for name, gradient in gradients.items():
        like = exact.FetchBlob(name)
        assert_close(*(dense_gradient(ws, gradient, like) for ws in (tuned, exact)), 5e-5)


@pytest.mark.parametrize("shape", [(1, 2, 1, N), (1, 2, N, 1)])
def test_a_global_average(shape):
    tuned, _ = workspaces({"x": tenths(*shape)})
    tuned.RunOperatorOnce(core.CreateOperator("AveragePool", "x", "y", global_pooling=1))
    assert_close(tuned.FetchBlob("y").ravel(), [0.1, 0.1], 1e-6)


def test_the_statistics_of_a_huge_batch():
    x = 100 + stripes(20 * N, 1, 1, 1)
    tuned, _ = workspaces({"x": x} | dict.fromkeys("sbmv", tenths(1)))
    outputs = ["y", "m", "v", "mean", "inverse_std"]
    tuned.RunOperatorOnce(core.CreateOperator("SpatialBN", list("xsbmv"), outputs, is_test=0))
    assert_close(tuned.FetchBlob("mean"), [x.mean(dtype=float)], 2e-7)
    assert_close(tuned.FetchBlob("inverse_std"), [(x.var(dtype=float) + 1e-5) ** -0.5], 2e-6)
