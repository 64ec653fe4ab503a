"""Kernels for operators whose outputs' shapes depend on data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import core, workspace
from blobgraph.errors import Error
from blobgraph.runtime.profile import profile
from tests.support import assert_close, random, run_operator, single_operator


@given(st.lists(st.integers(0, 9) | st.sampled_from([2**31 - 1, 2**31, -1]), max_size=30))
def test_unique(values):
    x = np.array(values, np.int32 if max(values, default=0) < 2**31 else np.int64)
    distinct, positions = run_operator("Unique", [x], 2)
    assert (distinct.dtype, positions.dtype) == (x.dtype, np.int32)
    assert distinct.tolist() == sorted(set(values))
    assert distinct[positions].tolist() == values


@pytest.mark.parametrize("end", [1, 2, 600, 10**5, 10**7, 2**31])
def test_unique_of_many(end):
    x = np.random.default_rng(end).integers(0, end, 3000)
    for got, want in zip(run_operator("Unique", [x], 2), np.unique(x, return_inverse=True)):
        np.testing.assert_array_equal(got, want)


@given(
    st.lists(st.integers(0, 9), min_size=1),
    st.lists(st.integers(0, 19), max_size=2),
    st.sampled_from([np.int32, np.int64]),
)
def test_segment_sums(ids, row_shape, dtype):
    data, sums = random(len(ids), *row_shape), np.zeros((max(ids) + 1, *row_shape))
    np.add.at(sums, ids, data)
    assert_close(run_operator("UnsortedSegmentSum", [data, np.array(ids, dtype)]), sums)


@pytest.mark.parametrize("output", ["data", "sums"])
def test_what_the_output_held_before_does_not_count(output):
    workspace.FeedBlob("sums", np.float32([7, 7, 7]))
    workspace.FeedBlob("data", np.float32([1, 2, 4]))
    workspace.FeedBlob("ids", np.int32([2, 0, 2]))
    workspace.RunOperatorOnce(core.CreateOperator("UnsortedSegmentSum", ["data", "ids"], output))
    assert workspace.FetchBlob(output).tolist() == [2, 0, 5]


def test_a_negative_id_is_refused():
    with pytest.raises(Error, match="segment id"):
        run_operator("UnsortedSegmentSum", [random(2, 3), np.int32([0, -1])])


@pytest.mark.parametrize(("dtype", "kernel"), [("float32", "cpu eager"), ("float64", "plain")])
def test_profiles_say_which_ran(dtype, kernel):
    ws, net = single_operator("UnsortedSegmentSum", [np.ones(2, dtype), np.int32([1, 1])])
    assert [timing.kernel for timing in profile(ws.compile(net.Proto()), runs=1)] == [kernel]
