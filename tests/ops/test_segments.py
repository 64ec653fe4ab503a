"""Segment reductions, embedding bags and packing, against loops over the groups."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.errors import Error
from tests.support import assert_close, check_gradients, random, run_operator

all_lengths = st.lists(st.integers(0, 4), max_size=6).map(lambda xs: np.array(xs, np.int32))
row_shapes = st.sampled_from([(), (1,), (3,), (2, 3), (0,)])
LENGTHS, INDICES = np.array([2, 0, 3, 1], np.int32), np.array([4, 0, 4, 4, 2, 1])
IDS = np.array([0, 0, 2, 2, 2, 3], np.int32)


def reduced(kind, groups, row):
    reduce = getattr(np, kind.lower())
    results = [reduce(group, axis=0) if len(group) else np.zeros(row) for group in groups]
    return np.reshape(results, (len(groups), *row))


def split(rows, lengths):
    return np.split(rows.astype(np.float64), np.cumsum(lengths))[:-1]


@given(st.sampled_from(["Sum", "Mean", "Max"]), all_lengths, row_shapes)
def test_reductions_by_lengths(kind, lengths, row):
    data = random(int(lengths.sum()), *row)
    got = run_operator(f"Lengths{kind}", [data, lengths])
    assert_close(got, reduced(kind, split(data, lengths), row))


@given(st.sampled_from(["Sum", "Mean"]), st.lists(st.integers(0, 5), max_size=9), row_shapes)
def test_reductions_by_ids(kind, ids, row):
    ids, data = np.array(ids, np.int64), random(len(ids), *row)
    want = reduced(kind, [data[ids == i] for i in range(7)], row)
    assert_close(run_operator(f"UnsortedSegment{kind}", [data, ids], num_segments=7), want)
    want, order = want[: ids.max(initial=-1) + 1], ids.argsort()
    assert_close(run_operator(f"UnsortedSegment{kind}", [data, ids]), want)
    assert_close(run_operator(f"SortedSegment{kind}", [data[order], ids[order]]), want)


@given(all_lengths, row_shapes, st.sampled_from([np.float16, np.float32, np.float64]))
def test_embedding_bags(lengths, row, dtype):
    table, weights = random(5, *row, dtype=dtype), random(int(lengths.sum()))
    indices = np.arange(lengths.sum()) ** 2 % 5
    for kind in ("Sum", "Mean"):
        got = run_operator(f"SparseLengths{kind}", [table, indices, lengths])
        assert got.dtype == (np.float64 if dtype == np.float64 else np.float32)
        assert_close(got, reduced(kind, split(table[indices], lengths), row))
    got = run_operator("SparseLengthsWeightedSum", [table, weights, indices, lengths])
    assert_close(got, reduced("Sum", split((table[indices].T * weights).T, lengths), row))


@pytest.mark.parametrize(
    ("op_type", "others", "arguments"),
    [(f"Lengths{kind}", [LENGTHS], {}) for kind in ("Sum", "Mean", "Max")]
    + [(f"SortedSegment{kind}", [IDS], {}) for kind in ("Sum", "Mean")]
    + [(f"UnsortedSegment{kind}", [INDICES], {"num_segments": 6}) for kind in ("Sum", "Mean")]
    + [(f"SparseLengths{kind}", [INDICES, LENGTHS], {}) for kind in ("Sum", "Mean")]
    + [("SparseLengthsWeightedSum", [random(6), INDICES, LENGTHS], {})],
)
def test_gradients(op_type, others, arguments):
    check_gradients(op_type, [random(6, 2, 3), *others], **arguments)


def test_gradient_of_the_weights():
    inputs = [random(5, 3), random(6), INDICES, LENGTHS]
    check_gradients("SparseLengthsWeightedSum", inputs, wrt=(0, 1), grad_on_weights=True)


def test_gradients_of_packing():
    check_gradients("PackSegments", [LENGTHS, random(6, 2)], wrt=(1,))
    check_gradients("UnpackSegments", [LENGTHS, random(4, 5, 2)], wrt=(1,), max_length=5)


@given(all_lengths, row_shapes)
def test_unpacking_undoes_packing(lengths, row):
    data = random(int(lengths.sum()), *row)
    packed = run_operator("PackSegments", [lengths, data])
    assert packed.shape == (len(lengths), lengths.max(initial=0), *row)
    np.testing.assert_array_equal(run_operator("UnpackSegments", [lengths, packed]), data)


def test_packing_pads_and_cuts():
    inputs = [np.int32([1, 3]), np.float32([1, 2, 3, 4])]
    packed, presence = run_operator("PackSegments", inputs, 2, max_length=2, pad_minf=True)
    assert packed.tolist() == [[1, -np.inf], [2, 3]]
    assert presence.tolist() == [[True, False], [True, True]]
    assert run_operator("UnpackSegments", [inputs[0], packed], max_length=2).tolist() == [1, 2, 3]
    with pytest.raises(Error, match="A length is 3, but the data is padded to 2"):
        run_operator("UnpackSegments", [inputs[0], packed])


def test_lengths_spelt_out():
    assert run_operator("LengthsRangeFill", [LENGTHS]).tolist() == [0, 1, 0, 1, 2, 0]
    assert run_operator("LengthsToSegmentIds", [LENGTHS]).tolist() == IDS.tolist()


@pytest.mark.parametrize(
    ("lengths", "complaint"),
    [
        ([1, 2], "add up to 3"),
        ([4, 4], "add up to 8"),
        ([7, -1], "length -1"),
        ([2**63 - 1, 2**63 - 1, 8], "must lie from 0"),  # these wrap round to the right sum
    ],
)
def test_bad_lengths_are_refused(lengths, complaint):
    data, lengths = random(6, 2), np.array(lengths)
    for op_type, inputs in {
        "LengthsSum": [data, lengths],
        "LengthsMax": [data, lengths],
        "PackSegments": [lengths, data],
        "SparseLengthsMean": [data, INDICES, lengths],
    }.items():
        with pytest.raises(Error, match=complaint):
            run_operator(op_type, inputs)


@pytest.mark.parametrize(
    ("op_type", "ids", "complaint"),
    [
        ("UnsortedSegmentSum", [0, -1], "out of range"),
        ("UnsortedSegmentSum", [0, 2**50], "past the limit"),
        ("SortedSegmentMean", [1, 0], "Use UnsortedSegmentMean"),
    ],
)
def test_bad_ids_are_refused(op_type, ids, complaint):
    with pytest.raises(Error, match=complaint):
        run_operator(op_type, [random(2, 2), np.array(ids)])
