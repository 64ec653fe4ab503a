"""Functions of single elements: values against float64 formulas, gradients against differences."""

import math
import operator

import numpy as np
import pytest

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.ops.tables import Case, Refusal, each, floats, gradients_of, ints
from tests.support import assert_close, random, run_operator, single_operator

X, Y, Z = (random(3, 4, seed=seed) for seed in (5, 6, 7))
UNIT = 1 / (1 + np.exp(-X))
FLAGS = X > 0


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x, alpha):
    return np.where(x > 0, x, alpha * (np.exp(x) - 1))


FUNCTIONS = {
    "Abs": np.abs,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "Cube": lambda x: x**3,
    "Cbrt": np.cbrt,
    "Reciprocal": lambda x: 1 / x,
    "Softplus": lambda x: np.log(1 + np.exp(x)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x: x * sigmoid(x),
    "Mish": lambda x: x * np.tanh(np.log(1 + np.exp(x))),
    "Gelu": np.vectorize(lambda x: x * math.erfc(-x / 2**0.5) / 2),
    "Elu": lambda x: elu(x, 1),
    "Selu": lambda x: 1.050701 * elu(x, 1.673263),
    "LeakyRelu": lambda x: np.maximum(x, x / 100),
    "HardSigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
    "ReluN": lambda x: np.clip(x, 0, 6),
}
FUNCTIONS_OF_FRACTIONS = {
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: x**-0.5,
    "Log": np.log,
    "Log1p": lambda x: np.log(1 + x),
    "Logit": lambda x: np.log(x) - np.log(1 - x),
    "Asin": np.arcsin,
    "Acos": np.arccos,
}
COPIES = ["Alias", "CopyCPUToGPU", "CopyGPUToCPU", "CopyFromCPUInput", "EnsureCPUOutput"]


@each(
    *(Case(name, [x], formula) for name, formula in FUNCTIONS.items() for x in (X, X[0, 0])),
    *(Case(name, [UNIT], formula) for name, formula in FUNCTIONS_OF_FRACTIONS.items()),
    *(Case(name, [X], lambda x: x) for name in [*COPIES, "NanCheck"]),
    *(Case(name, [X], getattr(np, name.lower()), wrt=()) for name in ("Floor", "Ceil", "Sign")),
    *(
        Case("LeakyRelu", [X], lambda x, a=alpha: np.where(x > 0, x, a * x), alpha=alpha)
        for alpha in (-0.5, 0.0, 2.0)
    ),
    *(Case("Elu", [X], lambda x, a=alpha: elu(x, a), alpha=alpha) for alpha in (0.0, 0.25)),
    Case("Selu", [X], lambda x: 2 * elu(x, 0.5), alpha=0.5, scale=2.0),
    Case("HardSigmoid", [X], lambda x: np.clip(0.25 - 2 * x, 0, 1), alpha=-2.0, beta=0.25),
    Case("ReluN", [X], lambda x: np.clip(x, 0, 0.5), n=0.5),
    Case(
        "Gelu",
        [X],
        lambda x: x * sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)),
        fast_gelu=1,
    ),
    Case("Logit", [UNIT], lambda x: -np.log(1 / np.clip(x, 0.375, 0.625) - 1), eps=0.375),
    Case("Glu", [X], lambda x: x[:, :2] * sigmoid(x[:, 2:])),
    Case("Glu", [X.T], lambda x: x[:2] * sigmoid(x[2:]), dim=0),
    Case("PRelu", [X, Y[0]], lambda x, w: np.where(x > 0, x, x * w), wrt=(0, 1)),
    Case("PRelu", [X, Y[0, :1]], lambda x, w: np.where(x > 0, x, x * w), wrt=(0, 1)),
    Case(
        "PRelu", [X[None], Y[0]], lambda x, w: np.where(x > 0, x, x * w), wrt=(0, 1), order="NHWC"
    ),
    Case("Pow", [X], lambda x: x**3, exponent=3.0),
    Case("Pow", [UNIT], lambda x: x**-0.25, exponent=-0.25),
    Case("Mean", [X, Y, Z], lambda *xs: np.mean(xs, 0), wrt=(0, 1, 2)),
    Case("Max", [X, Y, Z], lambda *xs: np.max(xs, 0), wrt=(0, 1, 2)),
    Case("Min", [X, Y], np.minimum, wrt=(0, 1)),
    Case("Mod", [ints([-7, 7, 6])], lambda _: ints([-1, 1, 0]), wrt=(), divisor=3),
    Case("Mod", [ints([-7, 7])], lambda _: ints([2, 1]), (), divisor=3, sign_follow_divisor=1),
    Case("Where", [FLAGS, Y, Z], np.where, wrt=(1, 2)),
    Case("Conditional", [FLAGS[:, 0], Y, Z], lambda c, a, b: np.where(c, a.T, b.T).T, wrt=(1, 2)),
    Case("IsNaN", [floats([1, np.nan])], lambda _: np.uint8([0, 1]), wrt=()),
    Case("ReplaceNaN", [floats([1, np.nan])], lambda _: [1.0, 5.0], value=5.0),
    Case("Not", [FLAGS], np.logical_not, wrt=()),
    Case("HalfToFloat", [X.astype(np.float16)], lambda x: x, wrt=()),
    Case("FloatToHalf", [floats([1e6, 0.1])], lambda _: np.float16([65504, 0.1]), wrt=(), clip=1),
)
def test_values_and_gradients(case):
    case.check()


@pytest.mark.parametrize("name", ["LT", "LE", "GT", "GE", "EQ", "NE", "And", "Or", "Xor"])
def test_predicates_broadcast_in_both_ways(name):
    compare = getattr(operator, {"And": "and_", "Or": "or_"}.get(name, name.lower()))
    a, b = (X.round(), Y.round()) if name.isupper() else (X > 0, Y > 0)
    Case(name, [a, b[0]], compare, wrt=()).check()
    Case(name, [a, b[:, 0]], lambda a, b: compare(a.T, b).T, (), broadcast=1, axis=0).check()


def test_power_of_a_tensor_has_both_gradients():
    x, power = UNIT.astype(float), Y[:, :1].astype(float)
    dx, dpower = gradients_of("Pow", [UNIT, Y[:, 0]], broadcast=1, axis=0)
    assert_close(dx, power * x ** (power - 1))
    assert_close(dpower, (x**power * np.log(x)).sum(axis=1))
    assert_close(gradients_of("Pow", [UNIT, Y])[1], x**Y * np.log(x))


@pytest.mark.parametrize(
    ("name", "arguments", "slope"),
    [
        ("Sqrt", {}, lambda x: 0.5 / np.sqrt(x)),
        ("Log", {}, lambda x: 1 / x),
        ("Pow", {"exponent": 3.0}, lambda x: 3 * x * x),
    ],
)
def test_gradients_of_several_steps_survive_fan_out_and_running_in_place(name, arguments, slope):
    ws, net = Workspace(), core.Net("shared")
    ws.FeedBlob("x", UNIT)
    net.Copy("x", "c")
    net.Sum([getattr(net, name)(source, to, **arguments) for source, to in ("xa", "xb", "cc")], "y")
    gradients = net.AddGradientOperators(["y"])
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob(gradients["x"]), 3 * slope(UNIT))


@pytest.mark.parametrize("name", ["Softplus", "Swish", "Mish", "Gelu", "Elu"])
def test_activations_stay_finite_far_from_zero(name):
    x = floats([-500, 500])
    assert run_operator(name, [x]).tolist() == [-1 if name == "Elu" else 0, 500]
    assert gradients_of(name, [x])[0].tolist() == [0, 1]


def test_floor_has_no_gradient_and_suggests_stopping_it():
    with pytest.raises(Error, match="StopGradient"):
        gradients_of("Floor", [X])


def test_dropout_drops_its_share_and_passes_the_gradient_through_the_mask():
    x = random(200, 100)
    ws, net = single_operator("Dropout", [x], 2, ratio=0.25, is_test=0)
    gradients = net.AddGradientOperators(["y0"])
    ws.CreateNet(net)
    ws.RunNet(net)
    y, mask, dx = ws.FetchBlobs(["y0", "y1", gradients["x0"]])
    assert mask.mean() == pytest.approx(0.75, abs=0.02)
    assert_close(y, x * mask / 0.75)
    assert_close(dx, mask / 0.75)
    ws.RunNet(net)
    assert (ws.FetchBlob("y1") != mask).any()


def test_nan_check_does_not_overwrite_what_it_only_shows():
    ws = Workspace()
    ws.FeedBlob("x", X)
    ws.FeedBlob("shown", Y)
    with pytest.raises(Error, match="only its first input"):
        ws.RunOperatorOnce(core.CreateOperator("NanCheck", ["x", "shown"], "shown"))


def test_dropout_repeats_under_a_seed():
    seeded = {"is_test": 0, "device_option": core.DeviceOption(0, random_seed=7)}
    first, second = (run_operator("Dropout", [random(100)], **seeded) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@each(
    Case("Dropout", [X], lambda x: x, is_test=1),
    Case("Dropout", [X], lambda x: (x, x == x), outputs=2, is_test=1),
)
def test_dropout_changes_nothing_in_testing(case):
    case.check()


@each(
    Refusal("Dropout", [X], '"is_test"'),
    Refusal("Dropout", [X], "ratio=1", is_test=0, ratio=1.0),
    Refusal("Pow", [X], "either as the argument"),
    Refusal("Pow", [X, Y[0]], "broadcast=1"),
    Refusal("Logit", [X], "eps=0.5", eps=0.5),
    Refusal("Mod", [ints([1])], "not be zero", divisor=0),
    Refusal("Mod", [ints([-1])], "do not fit", divisor=2**40, sign_follow_divisor=1),
    Refusal("Glu", [X], "even size", dim=0),
    Refusal("PRelu", [X, Y[:, 0]], "each of the 4 channels"),
    Refusal("Max", [X, Y[0]], "must have the shape"),
    Refusal("And", [X, Y], "booleans"),
    Refusal("LT", [X, Y.astype(np.int32)], "astype"),
    Refusal("Where", [FLAGS[:, 0], X, Y], "broadcast_on_rows"),
    Refusal("NanCheck", [floats([[1, np.inf]]), ints([42])], r'inf, at \[0, 1\]. "x1" is \[42\]'),
)
def test_bad_input(case):
    case.check()
