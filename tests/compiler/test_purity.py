"""A user's operator is traced only if calling its `run` once is as good as calling it each time."""

import functools
import math
import operator
import time
from unittest import mock

import numpy as np
import pytest
from numpy import loadtxt, tanh
from numpy.random import rand

from blobgraph import core
from blobgraph.compiler.expressions.expression import Untraceable
from blobgraph.compiler.expressions.purity import check_purity
from blobgraph.errors import warn
from blobgraph.graph.operator import OPERATORS
from blobgraph.ops import Floats, Operator, Spec, require
from blobgraph.ops.optim.adagrad import Adagrad
from blobgraph.workspace import Workspace

SETTINGS = {"gain": 2.0}
GAIN = 2.0


@pytest.fixture(autouse=True)
def forgotten_operators():
    with mock.patch.dict(OPERATORS):
        yield


def doubled(x, factors=(2,), dtype=np.float32):
    return (x * factors[0]).astype(dtype)


def amplified(x):
    return x * SETTINGS["gain"]


def remembering(x, seen=[]):  # noqa: B006
    seen.append(x)
    return x


def tunable(x):
    return x * tunable.gain


tunable.gain = 2


def forgiving(x):
    try:
        return x * float(x.sum())
    except Exception:
        return x


def counting():
    calls = 0

    def count(x):
        nonlocal calls
        calls += 1
        return x * calls

    return count


@functools.wraps(np.exp)
def disguised(x):
    return x * GAIN


counted, bound = counting(), functools.partial(amplified)
vectorized, made_ufunc = np.vectorize(amplified), np.frompyfunc(amplified, 1, 1)


class _Base(Operator):
    axis: int = 0
    table = [1.0]  # noqa: RUF012

    def infer(self, x: Spec) -> Spec:
        return x

    @staticmethod
    def halved(x):
        return x / 2

    @property
    def next_axis(self):
        return self.axis + 1

    @property
    def gain(self):
        return GAIN

    def remember(self, x):
        self.last = x


def checked(self, x):
    require((x > 0).all(), f"{self.input_names[0]} must be positive.")
    if x.ndim > 3:
        raise RuntimeError("Too many dimensions.")
    return x


PURE = [
    lambda self, x: np.flip(x, self.axis) * math.sqrt(len(x)),
    lambda self, x: tanh(doubled(x)),
    lambda self, x: self.halved(x).sum(self.next_axis),
    lambda self, x: functools.reduce(operator.add, [x * k for k in range(3)]),
    checked,
]
IMPURE = [
    lambda self, x: x * GAIN,
    lambda self, x: amplified(x),
    lambda self, x: [row * GAIN for row in x],
    lambda self, x: x * self.table[0],
    lambda self, x: x * self.gain,
    lambda self, x: x * self.arguments["axis"],
    lambda self, x: x * self.__dict__["later"],
    lambda self, x: x * operator.attrgetter("later")(self),
    lambda self, x: self.remember(x),
    lambda self, x: x * np.random.rand(),
    lambda self, x: x * rand(),
    lambda self, x: x * self.rng.random(),
    lambda self, x: x * time.time(),
    lambda self, x: x * loadtxt("gain.txt"),
    lambda self, x: np.save("shape.npy", x.shape),
    lambda self, x: print(x.shape),
    lambda self, x: warn("It ran."),
    lambda self, x: x * isinstance(x, np.ndarray),
    lambda self, x: x * np.isscalar(x.sum()),
    lambda self, x: remembering(x),
    lambda self, x: tunable(x),
    lambda self, x: forgiving(x),
    lambda self, x: counted(x),
    lambda self, x: disguised(x),
    lambda self, x: bound(x),
    lambda self, x: x * vectorized(1.0),
    lambda self, x: x * made_ufunc(1.0),
]


def instance(base, inputs=1, outputs=1, **members):
    kind = type("Own", (base,), members)
    names = [f"x{i}" for i in range(inputs)], [f"y{i}" for i in range(outputs)]
    return kind(core.CreateOperator("Own", *names))


@pytest.mark.parametrize("run", PURE)
def test_pure_code_passes(run):
    assert check_purity(instance(_Base, run=run)) is None


@pytest.mark.parametrize("run", IMPURE)
def test_what_could_change_or_has_effects_is_refused(run):
    with pytest.raises(Untraceable):
        check_purity(instance(_Base, run=run))


def test_a_method_that_built_in_code_calls_is_checked_too():
    check_purity(instance(Adagrad, 4, 2, square=lambda self, gradient: abs(gradient)))
    with pytest.raises(Untraceable, match="GAIN"):
        check_purity(instance(Adagrad, 4, 2, square=lambda self, gradient: gradient * GAIN))


def test_an_operator_that_reads_a_setting_follows_it_and_explain_says_why(monkeypatch):
    class Amplify(_Base):
        def run(self, x: Floats):
            return amplified(x)

    ws, net = Workspace(), core.Net("amplifier")
    ws.FeedBlob("x", np.ones(3, np.float32))
    net.Amplify("x", "y")
    ws.CreateNet(net)
    for gain in (2, 5):
        monkeypatch.setitem(SETTINGS, "gain", gain)
        ws.RunNet(net)
        assert ws.FetchBlob("y").tolist() == [gain] * 3
    assert '"SETTINGS", which could change' in str(ws.ExplainNet(net))
