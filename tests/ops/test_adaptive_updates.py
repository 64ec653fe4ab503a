"""The adaptive updates, against Caffe2's results and against each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import Error
from tests.support import assert_close, random, run_operator

LR = np.float32([-0.1])
TABLE, MOMENT = np.float32([[1, 2], [3, 4]]), np.float32([[1, 1], [2, 2]])
ROW_ONE = np.int32([1]), np.float32([[0.5, 1]]), LR


def floats(*inputs):
    return [np.array(x, np.float32, ndmin=1) for x in inputs]


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments", "want"),
    [
        (
            "Adagrad",
            floats(2, 1, 0.5, -0.1),
            {"weight_decay": 0.5, "decay": 0.5, "epsilon": 0.1},
            [1.914690, 2.75, -0.056872, -0.085309],
        ),
        (
            "Adam",
            [*floats(2, 1, 1, 0.5, -0.1), np.array([3])],
            {},
            [1.982535, 0.95, 0.99925, 0.174643],
        ),
        ("Adadelta", floats(2, 1, 1e-5, 0.5, -0.1), {}, [1.999772, 0.9625, 9.759737e-06]),
        (
            "RmsProp",
            floats(2, 1, 1, -0.1),
            {"momentum": 0.5, "epsilon": 1},
            [0.368123, 1.3, 0.368123],
        ),
        ("MomentumSGD", floats(2, 1, -0.1), {"momentum": 0.5}, [0.3, 0.3]),
        ("Lars", floats([3, 4], [6, 8], 0.1, 2, 9), {}, [0.769230]),
        ("Lars", floats([0, 0], [6, 8], 0.1, 2, 9), {}, [1]),
        ("Lars", floats([3, 4], [6, 8], 0.1, 2, 0.1), {"lr_min": 0.2}, [0.2]),
        ("ClipTensorByScaling", floats([3, 4], 5, 2), {"threshold": 1}, [1.2, 1.6]),
        ("ClipTensorByScaling", floats([3, 4], 5), {"threshold": 6}, [3, 4]),
        ("LearningRateAdaption", floats(-0.1, [3, 4], [1, 2]), {}, [-0.099016]),
    ],
)
def test_dense_results_are_those_of_caffe2(op_type, inputs, arguments, want):
    got = run_operator(op_type, inputs, len(want) if inputs[0].size == 1 else 1, **arguments)
    np.testing.assert_allclose(np.ravel(got), want, rtol=5e-5)


@pytest.mark.parametrize(
    ("iteration", "want"), [(4, [2.548240, 3.536031]), (30, [2.997331, 3.997260])]
)
def test_rectified_adam_is_that_of_caffe2(iteration, want):
    inputs = [TABLE, MOMENT, MOMENT, *ROW_ONE, np.array([iteration])]
    assert_close(run_operator("SparseAdam", inputs, 3, enableRAdam=True)[0], [[1, 2], want], 2e-6)


@pytest.mark.parametrize(("count", "want"), [(4, [2.942834, 3.908534]), (0, [2.931400, 3.897101])])
def test_counts_scale_the_weight_decay_as_in_caffe2(count, want):
    inputs = [TABLE, np.float32([1, 2]), *ROW_ONE, np.float64([1, count])]
    got = run_operator("RowWiseSparseAdagrad", inputs, 2, weight_decay=0.5, counter_halflife=2)
    assert_close(got[0], [[1, 2], want], 2e-6)


@pytest.mark.parametrize(
    ("dense", "count", "extra", "arguments"),
    [
        ("Adagrad", 2, [], {"weight_decay": 0.25}),
        ("Adadelta", 3, [], {"decay": 0.5}),
        ("Adam", 3, [np.array([2])], {"beta1": 0.5}),
    ],
)
@given(indices=st.lists(st.integers(-4, 3), max_size=7))
def test_a_sparse_update_is_the_dense_one_row_by_row(dense, count, extra, arguments, indices):
    tables = [np.abs(random(4, 3, seed=n, dtype=np.float64)) for n in range(count)]
    gradient = random(len(indices), 3, seed=9, dtype=np.float64)
    inputs = [*tables, np.array(indices, np.int64), gradient, LR, *extra]
    got = run_operator(f"Sparse{dense}", inputs, count, **arguments)
    for index, slope in zip(indices, gradient):
        inputs = [*(table[index] for table in tables), slope, LR, *extra]
        for table, row in zip(tables, run_operator(dense, inputs, count, **arguments)):
            table[index] = row
    assert_close(np.array(got), tables, 1e-12)


@pytest.mark.parametrize(
    ("op_type", "inputs", "outputs", "arguments", "complaint"),
    [
        ("SparseAdagrad", [TABLE, MOMENT, *ROW_ONE], 2, {"decay": 0.5}, "decay must be 1"),
        ("RowWiseSparseAdagrad", [TABLE, MOMENT, *ROW_ONE], 2, {}, "one for each row"),
        ("Adam", [*floats(1, 1, 1, 1, 1), np.array([0])], 3, {"beta2": 1}, "less than 1"),
        ("Adam", [*floats(1, 1, 1, 1, 1), np.array([-1])], 3, {}, "is negative"),
        ("Adagrad", floats(1, 1, [1, 2], 1), 2, {}, "gradient must hold one value"),
    ],
)
def test_bad_input_is_refused(op_type, inputs, outputs, arguments, complaint):
    with pytest.raises(Error, match=complaint):
        run_operator(op_type, inputs, outputs, **arguments)
