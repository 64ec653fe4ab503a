"""Picking and placing rows, and encoding categories."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.errors import Error
from tests.support import check_gradients, random, run_operator


@pytest.mark.parametrize(
    ("op_type", "picks", "pick"),
    [
        ("BatchGather", [[3, 0], [3, 1]], lambda x, picks: x[:, picks]),
        ("BatchPermutation", [2, 0, 1], lambda x, picks: x[picks]),
        ("BatchPermutation", [2, 2, 1], lambda x, picks: x[picks]),
        ("BooleanMask", [True, False, True], lambda x, picks: x[picks]),
    ],
)
def test_picks_and_their_gradients(op_type, picks, pick):
    inputs = [random(3, 4, 2), np.array(picks)]
    np.testing.assert_array_equal(run_operator(op_type, inputs), pick(*inputs))
    check_gradients(op_type, inputs)


def test_ensure_dense_turns_a_sparse_gradient_dense():
    net = core.Net("dense")
    net.Gather([net.EnsureDense("table", "copy"), "ids"], "rows")
    assert not isinstance(net.AddGradientOperators(["rows"])["table"], core.GradientSlice)


@given(st.lists(st.integers(-4, 3), max_size=8))
def test_the_last_assignment_counts(indices):
    table, slices = random(4, 2), random(len(indices), 2, seed=1)
    got = run_operator("ScatterAssign", [table, np.array(indices, np.int32), slices])
    for index, row in zip(indices, slices):
        table[index] = row
    np.testing.assert_array_equal(got, table)


@given(st.lists(st.integers(-3, 3), max_size=9))
def test_unique(values):
    distinct, positions = run_operator("Unique", [np.array(values, np.int64)], 2)
    assert distinct.tolist() == sorted(set(values))
    assert distinct[positions].tolist() == values


def test_one_hot():
    assert run_operator("OneHot", [np.array([2, 0]), np.array(3)]).tolist() == [
        [0, 0, 1],
        [1, 0, 0],
    ]
    inputs = [np.int32([[1, 2], [3, 4]]), np.int32([2, 1]), np.int32([3, 1, 4])]
    assert run_operator("BatchOneHot", inputs).tolist() == [[0, 1, 0], [1, 0, 1]]


@pytest.mark.parametrize("index", [2, -3, 2**32])
def test_indices_out_of_range_are_refused(index):
    x, indices = random(2, 2), np.array([0, index])
    for op_type, inputs in {
        "BatchGather": [x, indices],
        "BatchPermutation": [x, indices],
        "ScatterAssign": [x, indices, x],
        "OneHot": [indices, np.array(2)],
    }.items():
        with pytest.raises(Error, match=f"index {index}, at position 1, is out of range"):
            run_operator(op_type, inputs)
