"""Operators on 8-bit integers, which the GPU computes in floats."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph.backends.interface import Launch
from blobgraph.errors import Error
from tests.cuda.support import given, operator_on_gpu
from tests.integer_cases import KINDS, long_sums, random_bytes
from tests.support import run_operator

pytestmark = pytest.mark.usefixtures("cupy")


def result_on_gpu(op_type, inputs, arguments):
    ws, net = operator_on_gpu(op_type, inputs, **arguments)
    steps = ws.created_net(net).segment_at(0).compiled.builder.steps
    assert steps and all(isinstance(step, Launch) and step.device.kind == "cuda" for step in steps)
    ws.RunNet(net)
    return ws.FetchBlob("y0")


@pytest.mark.parametrize("kind", KINDS)
@given(st.data())
def test_random_products(kind, data):
    *case, want = data.draw(KINDS[kind])
    got = result_on_gpu(*case)
    assert (got.dtype, got.shape) == (np.int32, want.shape)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max())


def test_the_longest_sum_does_not_wrap_around():
    inputs = [np.full((1, 131071), -128, np.int8), np.full((131071, 1), -128, np.int8)]
    assert result_on_gpu("MatMulInteger", inputs, {}).item() == 131071 * 128 * 128
    longer = [np.full((1, 131072), -128, np.int8), np.full((131072, 1), -128, np.int8)]
    assert result_on_gpu("MatMulInteger", longer, {"widens": 1}).item() == 2**31
    with pytest.raises(Error, match="does not fit into int32"):
        result_on_gpu("MatMulInteger", longer, {})


def test_a_long_convolution():
    kind, inputs, arguments, want = long_sums("NHWC")
    got = result_on_gpu(kind, inputs, arguments | {"widens": 1})
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_max_pooling_of_bytes(dtype):
    x, arguments = random_bytes(dtype, 2, 5, 7, 6), {"kernel": 3, "stride": 2, "pad": 1}
    want = run_operator("MaxPool", [x.astype(np.float64)], **arguments).astype(dtype)
    np.testing.assert_array_equal(result_on_gpu("MaxPool", [x], arguments), want, strict=True)
