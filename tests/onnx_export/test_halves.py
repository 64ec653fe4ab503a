"""Nets in float16 and bfloat16, also beside float32."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.io.onnx import export_onnx
from tests.half_casts import HALVES
from tests.half_nets import epsilon
from tests.onnx_export.support import run_model, run_net
from tests.support import assert_close, random


@pytest.mark.parametrize("half", HALVES, ids=str)
@pytest.mark.parametrize("is_mixed", [False, True])
def test_onnx_runtime_agrees(half, is_mixed):
    """The ends are float32, since ONNX Runtime takes no bfloat16 from NumPy."""
    net, stored = core.Net("halves"), np.float32 if is_mixed else half
    weights = {"w": random(4, 3, 3, 3, dtype=half), "b": random(4, dtype=stored)}
    weights |= {"dense": random(5, 36, dtype=stored), "bias": random(5, dtype=half)}
    y = net.Conv([net.Cast("x", to=half.name), "w", "b"], kernel=3)
    net.Cast(net.FC([net.Tanh(y), "dense", "bias"]), "y", to="float")
    feed = {"x": random(2, 3, 5, 5)}
    (got,) = run_model(export_onnx(weights, net, feed), feed)
    assert_close(got, run_net(net, weights | feed, ["y"])[0], 2 * epsilon(half))


def test_a_sum_of_squares_is_float32():
    net, feed = core.Net("squares"), {"x": np.float16([256, 3])}
    net.SumSqrElements("x", "y")
    (got,) = run_model(export_onnx({}, net, feed), feed)
    assert (got.dtype, got.item()) == (np.float32, 256**2 + 9)
