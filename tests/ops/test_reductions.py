"""Reductions, norms and distances."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.ops.tables import Case, Refusal, each, floats, gradients_of, ints
from tests.support import random, run_operator

X, Y = random(2, 3, 4, seed=5), random(2, 3, 4, seed=6)
EMPTY = random(0, 2)
LOWEST = float(np.finfo(np.float32).min)

REDUCTIONS = {
    "Sum": np.sum,
    "Mean": np.mean,
    "Max": np.max,
    "Min": np.min,
    "L1": lambda x, **how: abs(x).sum(**how),
    "L2": lambda x, **how: (x * x).sum(**how) ** 0.5,
}


@given(st.sampled_from(list(REDUCTIONS)), arrays.array_shapes(min_dims=0, max_dims=4), st.data())
def test_reductions_over_any_axes(name, shape, data):
    axes = data.draw(arrays.valid_tuple_axes(len(shape)))
    keepdims = data.draw(st.booleans())
    Case(
        f"Reduce{name}",
        [random(*shape, seed=4)],
        lambda x: REDUCTIONS[name](x, axis=axes or None, keepdims=keepdims),
        keepdims=keepdims,
        **({"axes": axes} if axes else {}),
    ).check()


@pytest.mark.parametrize("name", ["Sum", "Mean", "Max"])
def test_reductions_at_either_end(name):
    reduce = REDUCTIONS[name]
    for count in range(4):
        ends = {"Front": tuple(range(count)), "Back": tuple(range(3 - count, 3))}
        for end, axes in ends.items():
            Case(
                f"Reduce{end}{name}", [X], lambda x, a=axes: reduce(x, a), num_reduce_dim=count
            ).check()

    def of_rows(rows, lengths):
        return [reduce(row[:length]) for row, length in zip(rows, lengths)]

    Case(f"ReduceBack{name}", [X[0], ints([4, 1, 2])], of_rows).check()
    Case(f"ReduceFront{name}", [X[0], ints([3, 1, 2, 2])], lambda x, n: of_rows(x.T, n)).check()


def rows(x):
    return x.reshape(len(x), -1)


def unit(x, axis=-1):
    return x / np.linalg.norm(x, axis=axis, keepdims=True)


@each(
    *(
        Case(f"Reduce{n}", [X], lambda x, f=f: f(x, axis=1, keepdims=True), axes=[1])
        for n, f in REDUCTIONS.items()
    ),
    *(
        Case(
            "Moments",
            [X],
            lambda x: (x.mean((0, 2)), x.var((0, 2))),
            outputs=2,
            of=of,
            axes=[2, 0],
            keepdims=0,
        )
        for of in (0, 1)
    ),
    Case("RowwiseMax", [X], lambda x: x.max(2)),
    Case("ColwiseMax", [X], lambda x: x.max(1)),
    Case("ArgMax", [X], lambda x: x.argmax(2)[..., None], wrt=()),
    Case("ArgMin", [X], lambda x: x.argmin(0), wrt=(), axis=0, keepdims=0),
    Case(
        "TopK",
        [X],
        lambda x: (-np.sort(-x, 1)[:, :2], (-x).argsort(1)[:, :2]),
        outputs=2,
        k=2,
        axis=1,
    ),
    Case(
        "TopK",
        [X, ints([1])],
        lambda x, _: (x.max(2)[..., None], x.argmax(2)[..., None]),
        outputs=2,
    ),
    Case(
        "TopK",
        [floats([[1, 2], [4, 3]])],
        lambda _: ([[2.0, 1, 0], [4, 3, 0]], [[1, 0, -1], [0, 1, -1]], [1, 0, -1, 2, 3, -1]),
        outputs=3,
        k=3,
    ),
    Case("TopK", [ints([-(2**31), 5, 5])], lambda _: (ints([5, 5]), [1, 2]), (), 2, k=2),
    Case("SumSqrElements", [X], lambda x: (x * x).sum()),
    Case("SumSqrElements", [X], lambda x: (x * x).mean(), average=1),
    Case("LpNorm", [X], lambda x: [(x * x).sum()]),
    Case("LpNorm", [X], lambda x: [abs(x).mean()], p=1, average=1),
    Case("Normalize", [X], unit),
    Case("Normalize", [X], lambda x: unit(x, 1), axis=1),
    Case("SumReduceLike", [X, Y[0]], lambda x, _: x.sum(0), wrt=()),
    Case("SumReduceLike", [X, Y[0, :, 0]], lambda x, _: x.sum((0, 2)), wrt=(), axis=1),
    Case("DotProduct", [X, Y], lambda a, b: rows(a * b).sum(1), wrt=(0, 1)),
    Case("L1Distance", [X, Y], lambda a, b: rows(abs(a - b)).sum(1), wrt=(0, 1)),
    Case("CosineSimilarity", [X, Y], lambda a, b: (unit(rows(a)) * unit(rows(b))).sum(1), (0, 1)),
)
def test_values_and_gradients(case):
    case.check()


@each(
    Case("ReduceMean", [EMPTY], lambda _: [[0.0, 0]], axes=[0]),
    Case("ReduceMax", [EMPTY], lambda _: [[LOWEST] * 2], axes=[0]),
    Case("ReduceMin", [EMPTY], lambda _: np.zeros((0, 1)), axes=[1]),
    Case("ReduceFrontMean", [EMPTY], lambda _: [0.0, 0]),
    Case("ReduceBackMax", [EMPTY], lambda _: np.zeros(0)),
    Case("ReduceBackMean", [floats([[1, 3], [5, 7]]), ints([0, 2])], lambda *_: [0.0, 6]),
    Case("CosineSimilarity", [EMPTY, EMPTY], lambda *_: np.zeros(0), wrt=(0, 1)),
    Case("Normalize", [floats([[0, 0]])], lambda x: x, wrt=()),
)
def test_reducing_nothing(case):
    case.check()


def test_only_the_first_of_a_tie_gets_the_gradient():
    x = floats([[[0, 2], [2, 2]]])
    assert gradients_of("ReduceMax", [x])[0].ravel().tolist() == [0, 1, 0, 0]
    assert gradients_of("ReduceBackMax", [x])[0].ravel().tolist() == [0, 1, 1, 0]
    assert gradients_of("ColwiseMax", [x])[0].ravel().tolist() == [0, 1, 1, 0]
    assert [dx.tolist() for dx in gradients_of("Max", list(x[0]))] == [[0, 1], [1, 0]]


def test_the_length_of_zeros_has_the_gradient_zero():
    assert gradients_of("ReduceL2", [floats([0, 0])])[0].tolist() == [0, 0]


def test_long_sums_along_an_outer_axis_stay_accurate():
    x = np.full((1 << 20, 2), 0.1, np.float32)
    np.testing.assert_allclose(run_operator("ReduceFrontMean", [x]), 0.1, rtol=1e-6)


@each(
    Refusal("ReduceSum", [X], "axes=3 is out of range", axes=[3]),
    Refusal("ReduceBackSum", [X], "num_reduce_dim=4", num_reduce_dim=4),
    Refusal("ReduceBackSum", [X[0], ints([1, 5, 1])], "length 5, at position 1"),
    Refusal("ReduceBackMax", [X[0], ints([1, 1, -1])], "length -1, at position 2"),
    Refusal("ReduceFrontMean", [X[0], ints([1, 1, 1])], "must hold 4 values"),
    Refusal("RowwiseMax", [X[0]], "3 dimensions"),
    Refusal("ArgMax", [EMPTY], "is empty", axis=0),
    Refusal("TopK", [X], "Give k", outputs=2),
    Refusal("TopK", [X, ints([-1])], "must be positive", outputs=2),
    Refusal("TopK", [X, np.array([1 << 60])], "past the limit", outputs=2),
    Refusal("TopKGradient", [floats(1), ints(0), floats([1, 2])], "like x"),
    Refusal("LpNorm", [X], "1 or 2", p=3),
    Refusal("DotProduct", [X, Y[0]], "must have the shape"),
)
def test_bad_input(case):
    case.check()
