"""A traced formula gives what NumPy gives, or else it is left to NumPy."""

import inspect

import numpy as np
import pytest

from blobgraph import core
from blobgraph.errors import Error, require
from blobgraph.ops import Spec
from blobgraph.workspace import Workspace
from tests.cpu.formulas import compiled, operator_for, results_of, temporary_operators
from tests.support import random

ARRAYS = {
    "x": random(3, 4, 5),
    "small": np.int8([100, -128, 7, 0, 127]),
    "flags": np.array([True, False, True, True, False]),
    "n": np.int64([356]),
    "rate": np.float32([0.1]),
}


def accumulating(x):
    y = x * 2
    same = y
    y += 1
    np.multiply(y, x, out=y)
    return same


def changing_a_table(x):
    table = np.arange(5, dtype=np.float32)
    y = x * table
    table += 1
    return y + table


def changing_a_clipped_copy(x):
    y = x + 1
    z = y.clip(None, 1)
    z *= 2
    return y, z


def changing_a_number(rate, x):
    old = new = rate.item()
    new *= 3
    return x * old + new


def changing_what_is_viewed(x):
    y = x + 1
    view = y[1:]
    y *= 2
    return view


def changing_a_view(x):
    y = x + 1
    view = y.T
    view *= 2
    return y


def writing_floats_into_integers(small):
    y = small + small
    y += 0.5
    return y


TRACED = [
    accumulating,
    changing_a_table,
    changing_a_clipped_copy,
    changing_a_number,
    lambda small, n: (small < n.item(), small == n.item()),
    lambda n: (n.item() > 0) + (n.item() > 1) - ~(n.item() > 2),
    lambda n, x: x * (1 - 0.9 ** (n.item() + 1)) + n.item() ** 2 % 7,
    lambda flags: np.square(flags) + np.square(flags),
    lambda flags, x: (flags + flags, flags * x, flags.sum(), flags.mean()),
    lambda x: np.greater(x, 0.5, dtype=bool),
    lambda small: (np.add(small, small, dtype=np.int32), small + small, small / 3, small**2),
    lambda small, flags: (np.vdot(small, small), np.vdot(flags, flags), small.sum(dtype=np.int8)),
    lambda x: (x * 3).mean(axis=0, dtype=np.int64),
    lambda x: (x.var((0, -1)), x.std(-2, keepdims=True), x.max(initial=9), x.min(axis=())),
    lambda x: (x**3, x**-1, abs(x) ** 0.5, 2**x, np.reciprocal(x), np.degrees(x), np.radians(x)),
    lambda x: (x[-1, ..., None, ::-2], x[1, 2, 3], np.flip(x, (0, -1)), x.flatten()),
    lambda x: (x.T * 2).ravel()[4:1:-1],
    lambda x: (np.moveaxis(x, 0, -1), x.swapaxes(-1, 1), x.transpose(-1, 0, 1), x.T),
    lambda x: np.split(x, [3, 1], -1),
    lambda x: (np.triu(x), np.tril(x, -1), np.triu(x[0, 0], 1), np.atleast_1d(x.sum())),
    lambda x: (np.tile(x, 2), np.tile(x, (2, 1, 3, 1)), np.roll(x, -7, -1), np.roll(x, 4, 1)),
    lambda x: (sum(x), np.concatenate([x[:0], x]), np.zeros_like(x, np.int32), x / np.size(x)),
    lambda x, small: (np.where(x > 0, small, 1.5), np.concatenate([small, x[0, 0]])),
]

LEFT_TO_NUMPY = [
    changing_what_is_viewed,
    changing_a_view,
    lambda x: x if x.sum() > 0 else -x,
    lambda x: x.reshape(5, 12, order="F"),
    lambda x: x.var(ddof=1),
    lambda x: x.sum(where=x > 0),
    lambda x: np.add.reduce(x),
    lambda x: x[[2, 0]],
    lambda x: x[True],
    lambda x: np.pad(x, 1, "edge"),
    lambda x: np.roll(x, 1),
    lambda x: np.frompyfunc(abs, 1, 1)(x).astype(np.float32),
    lambda small: small // small[2],
    lambda n: n.astype(np.uint64).item() > 0,
]

REFUSED_BY_NUMPY = [
    writing_floats_into_integers,
    lambda x: x.sum((0, -3)),
    lambda x: x.flip(),
    lambda x: sum(x.sum()),
    lambda x: np.full_like(x, x[0, 0, :2]),
    lambda x, rate: np.vdot(x, rate),
]


def source_of(function):
    return inspect.getsource(function).strip().splitlines()[0]


def inputs_of(function):
    return [ARRAYS[name] for name in inspect.signature(function).parameters]


@pytest.mark.parametrize("function", [*TRACED, *LEFT_TO_NUMPY], ids=source_of)
def test_the_results_are_numpys(function):
    results, is_generated = compiled(function, *inputs_of(function))
    for got, want in zip(results, results_of(function, *inputs_of(function)), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)
    assert is_generated == (function in TRACED)


@pytest.mark.parametrize("function", REFUSED_BY_NUMPY, ids=source_of)
@pytest.mark.parametrize("shape", [(), (5,), (4, 5), (3, 4, 5)])
def test_what_numpy_refuses_is_refused(function, shape):
    with pytest.raises(Error):
        compiled(function, *inputs_of(function), specs=[Spec(shape)])


@pytest.mark.skipif(np.__version__ < "2", reason="older versions choose dtypes by value")
def test_only_pythons_numbers_take_on_an_arrays_dtype():
    small, n = ARRAYS["small"], ARRAYS["n"]
    (wide,), is_generated = compiled(lambda small, n: np.abs(n.item()) + small, small, n)
    assert is_generated and wide.tolist() == [456, 228, 363, 356, 483]
    with pytest.raises(Error, match="out of bounds"):
        compiled(lambda small, n: n.item() + small, small, n, specs=[Spec.of(small)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x[::-1],
        lambda x: x.T + 1,
        lambda x: x - x[0],
        lambda x: x - x.max(0) + x.sum(1, keepdims=True),
        lambda x: np.roll(x, 1, 0),
        lambda x: np.concatenate([x[:, ::-1].ravel()[3:], x[0, :3]]).reshape(x.shape),
    ],
    ids=source_of,
)
def test_an_operator_in_place_reads_the_old_values(function):
    x = np.arange(40 * 40, dtype=np.float32).reshape(40, 40)
    ws, net = Workspace(), core.Net("overwriting")
    ws.FeedBlob("x", x)
    with temporary_operators():
        getattr(net, operator_for(function, [Spec.of(x)]))("x", "x")
        ws.CreateNet(net)
        ws.RunNet(net, 2)
    np.testing.assert_array_equal(ws.FetchBlob("x"), function(function(x)))


@pytest.mark.parametrize("summary", [np.max, np.all], ids=["of a result", "of all elements"])
def test_a_failed_check_leaves_an_input_that_is_updated_in_place(summary):
    def falling(x):
        y = x - 1
        require(summary(y != 0 if summary is np.all else y) > 0, "It has reached zero.")
        return y

    ws, net = Workspace(), core.Net("checked")
    ws.FeedBlob("x", np.full(40, 2, np.float32))
    with temporary_operators():
        getattr(net, operator_for(falling, [Spec((40,))]))("x", "x")
        ws.CreateNet(net)
        ws.RunNet(net)
    with pytest.raises(Error, match="reached zero"):
        ws.RunNet(net)
    assert ws.FetchBlob("x").tolist() == [1] * 40
