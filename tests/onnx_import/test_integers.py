"""Arithmetic on integers that are too large for floats to hold."""

import math

import numpy as np
import pytest
from onnx import defs

from blobgraph.io.onnx import backend
from tests.onnx_import.support import compare, make_model

TYPES = pytest.mark.parametrize("dtype", [np.int32, np.int64])


def large(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min // 8 * 7, limits.max, shape, dtype)


def run(nodes, opset=20, **inputs):
    return backend.run_model(make_model(nodes, inputs, opset), inputs)[0]


def assert_equal(got, want, dtype):
    np.testing.assert_array_equal(got, np.array(want, dtype), strict=True)


@TYPES
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 2)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((4,), (4,)),
        ((2, 1, 3, 4), (5, 4, 2)),
    ],
)
def test_products(dtype, left, right):
    inputs = {"a": large(dtype, *left), "b": large(dtype, *right)}
    compare(make_model("y = MatMul(a, b)", inputs), inputs)


@TYPES
def test_transposed_and_scaled_products(dtype):
    a, b, c = large(dtype, 4, 3), large(dtype, 2, 4), large(dtype, 2)
    got = run("y = Gemm<transA = 1, transB = 1, alpha = 3.0>(a, b, c)", a=a, b=b, c=c)
    assert_equal(got, 3 * (a.T @ b.T) + c, dtype)


@TYPES
def test_means(dtype):
    x = large(dtype, 20, 7)
    x[0], x[1] = np.iinfo(dtype).max, np.iinfo(dtype).min
    want = [abs(total) // 7 * (1 if total > 0 else -1) for total in map(sum, x.tolist())]
    assert_equal(run("y = ReduceMean<axes = [1], keepdims = 0>(x)", 13, x=x), want, dtype)


@TYPES
def test_scattered_means(dtype):
    x, new, opset = large(dtype, 3), large(dtype, 4), defs.onnx_opset_version()
    nodes = 'y = ScatterElements<reduction = "mean">(x, at, new)'
    got = run(nodes, opset, x=x, at=np.int64([2, 0, -1, 2]), new=new)
    (a, b, c), (p, q, r, s) = x.tolist(), new.tolist()
    assert_equal(got, [(a + q) // 2, b, (c + p + r + s) // 4], dtype)


@pytest.mark.parametrize(("dtype", "size"), [(np.int32, 10**8), (np.int64, 10**12)])
def test_a_norm_whose_square_overflows(dtype, size):
    x = np.array([size, -2 * size], dtype)
    assert_equal(run("y = ReduceL2(x)", x=x), [math.isqrt(5 * size**2)], dtype)


@pytest.mark.parametrize(
    ("x", "exponent", "want"),
    [
        (np.int64([3, 3, 17]), np.float32([39, -1, 0.5]), [3**39, 0, 4]),
        (np.int64([3]), np.int32([39]), [3**39]),
        (np.int32([2, -1]), np.int64([-(2**32), 2**32 + 1]), [0, -1]),
        (np.float32([-1, 2]), np.int64([2**24 + 1, 3]), [-1, 8]),
    ],
)
def test_powers_of_mixed_types(x, exponent, want):
    assert_equal(run("y = Pow(x, exponent)", x=x, exponent=exponent), want, x.dtype)
