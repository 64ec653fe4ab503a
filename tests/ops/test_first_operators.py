"""The operators that a first net needs: against formulas written out, and finite differences."""

import itertools

import numpy as np
import pytest

from blobgraph import core, utils, workspace
from tests.support import assert_close, check_gradients, random, run_operator

f32, i32 = np.float32, np.int32
X, IMAGE, LABELS = random(3, 4), random(2, 4, 6, 5), i32([1, 0, 3])
VECTORS = [random(4, seed=1), random(4, seed=2), random(4, seed=3), np.abs(random(4)) + 1]


def test_conv_is_the_sum_that_defines_it():
    w, b = random(6, 2, 3, 2), random(6)
    padded = np.pad(IMAGE.astype(float), [(0, 0), (0, 0), (1, 2), (0, 1)])
    want = np.zeros((2, 6, 4, 4))
    for n, m, i, j in np.ndindex(want.shape):
        patch = padded[n, m // 3 * 2 : m // 3 * 2 + 2, 2 * i : 2 * i + 3, j : j + 3 : 2]
        want[n, m, i, j] = np.sum(patch * w[m]) + b[m]
    arguments = {"strides": [2, 1], "pads": [1, 0, 2, 1], "dilations": [1, 2], "group": 2}
    for dtype in (np.float32, np.float64):
        inputs = [array.astype(dtype) for array in (IMAGE, w, b)]
        assert_close(run_operator("Conv", inputs, **arguments), want)


def test_correlations_are_the_sums_that_define_them():
    k, windows = (
        random(2, 12, 3, 2),
        np.lib.stride_tricks.sliding_window_view(IMAGE, (3, 2), (2, 3)),
    )
    for dtype in (np.float32, np.float64):
        x, filters = IMAGE.astype(dtype), k.astype(dtype)
        depthwise = np.einsum("ncijuv,ncuv->ncij", windows, k[:, :4], dtype=float)
        assert_close(run_operator("XCorrDepthwise", [x, filters[:, :4]]), depthwise)
        up = np.einsum("ncijuv,nmcuv->nmij", windows, k.reshape(2, 3, 4, 3, 2), dtype=float)
        assert_close(run_operator("XCorr", [x, filters]), up)


@pytest.mark.parametrize(
    ("op_type", "inputs", "wrt", "arguments"),
    [
        *(
            (name, [X], [0], {})
            for name in ["Relu", "Sigmoid", "Tanh", "Softmax", "Sqr", "Negative", "Copy", "Flatten"]
        ),
        *((name, [X], [0], {}) for name in ("SumElements", "AveragedLoss")),
        *(
            (name, [IMAGE, X[0] + 4], [0, 1], {"broadcast": 1, "axis": 1})
            for name in ("Add", "Sub", "Mul", "Div")
        ),
        ("Mul", [X[:, :1], X[:1]], [0, 1], {}),
        ("Clip", [X], [0], {"min": -0.5, "max": 0.5}),
        ("Cast", [X], [0], {"to": "double"}),
        ("FC", [IMAGE, random(3, 30), random(3)], [0, 1, 2], {"axis": 2}),
        (
            "Conv",
            [IMAGE, random(6, 2, 3, 3), random(6)],
            [0, 1, 2],
            {"group": 2, "stride": 2, "pad": 1},
        ),
        ("Conv", [random(1, 3, 4, 4, 2), random(3, 2, 2, 2, 2)], [0, 1], {"order": "NHWC"}),
        (
            "ConvTranspose",
            [IMAGE, random(4, 3, 3, 3), random(3)],
            [0, 1, 2],
            {"stride": 2, "adj": 1},
        ),
        ("XCorrDepthwise", [IMAGE, random(2, 4, 3, 2)], [0, 1], {}),
        ("XCorr", [IMAGE, random(2, 8, 3, 2)], [0, 1], {}),
        ("MaxPool", [IMAGE], [0], {"kernel": 3, "stride": 2, "pad": 1}),
        ("AveragePool", [IMAGE], [0], {"kernel": 3, "stride": 2, "legacy_pad": 3}),
        ("SpatialBN", [IMAGE, *VECTORS], [0, 1, 2], {"is_test": 0, "outputs": 5}),
        ("SpatialBN", [IMAGE, *VECTORS], [0, 1, 2], {"is_test": 1}),
        ("AffineChannel", [IMAGE, *VECTORS[:2]], [0, 1, 2], {"is_learnable": 1}),
        (
            "SoftmaxWithLoss",
            [X, LABELS, f32([1, 2, 0])],
            [0],
            {"outputs": 2, "of": 1, "scale": 2.0},
        ),
        ("SoftmaxWithLoss", [X, LABELS], [0], {"outputs": 2, "of": 0}),
        ("LabelCrossEntropy", [np.abs(X), LABELS], [0], {}),
        ("SquaredL2Distance", [X, X[::-1]], [0, 1], {}),
        ("WeightedSum", [X, f32([2]), X[::-1], f32([3])], [0, 1, 2, 3], {"grad_on_w": 1}),
        ("Gather", [X, i32([[2, 0], [2, -1]])], [0], {}),
        ("Gather", [X, i32([3, 3])], [0], {"axis": 1}),
        ("Split", [X], [0], {"split": [1, 3], "outputs": 2, "of": 1}),
        ("Concat", [X, X[::-1]], [0, 1], {"axis": 2, "add_axis": 1, "outputs": 2}),
        ("Reshape", [X], [0], {"shape": [0, 2, -1], "outputs": 2}),
    ],
)
def test_gradient(op_type, inputs, wrt, arguments):
    check_gradients(op_type, inputs, wrt, **arguments)


def test_the_first_of_several_maxima_gets_the_gradient():
    x, y = np.ones((1, 1, 2, 2), f32), np.ones((1, 1, 1, 1), f32)
    assert run_operator("MaxPoolGradient", [x, y, 5 * y], kernel=2).ravel().tolist() == [5, 0, 0, 0]


def test_integers_divide_towards_zero_but_not_by_it():
    assert run_operator("Div", [i32([7, -7]), i32([2, 2])]).tolist() == [3, -3]
    with pytest.raises(RuntimeError, match="zero"):
        run_operator("Div", [i32([7]), i32([0])])


@pytest.mark.parametrize(
    ("op_type", "arguments", "std", "bound"),
    [
        ("XavierFill", {}, (1 / 450) ** 0.5, (3 / 450) ** 0.5),
        ("MSRAFill", {}, (2 / 1800) ** 0.5, np.inf),
        ("GaussianFill", {"std": 3.0}, 3, np.inf),
        ("UniformFill", {"min": -2.0, "max": 2.0}, 4 / 12**0.5, 2),
        ("UniformIntFill", {"min": -1, "max": 1}, (2 / 3) ** 0.5, 1),
    ],
)
def test_random_fills_have_their_distributions(op_type, arguments, std, bound):
    values = run_operator(op_type, [], shape=[200, 50, 3, 3], random_seed=1, **arguments)
    assert values.std() == pytest.approx(std, rel=0.02)
    assert abs(values.mean()) < 0.02 * std
    assert np.abs(values).max() <= bound * (1 + 1e-6)


def test_a_seed_repeats_a_net_but_not_one_layer_in_the_next():
    def draws(seed):
        net = core.Net("seeded")
        blobs = [net.GaussianFill([], name, shape=[4]) for name in "ab"]
        if seed is not None:
            net.Proto().device_option.random_seed = seed
        workspace.CreateNet(net)
        return [
            x.tolist()
            for _ in range(2)
            if workspace.RunNet(net)
            for x in workspace.FetchBlobs(blobs)
        ]

    assert draws(1) == draws(1) != draws(2)
    assert draws(None) != draws(None)
    assert all(a != b for a, b in itertools.combinations(draws(1), 2))


WARMUP = {
    "start_warmup_multiplier": 0.2,
    "constant_warmup_num_iter": 2,
    "linear_warmup_num_iter": 2,
}


@pytest.mark.parametrize(
    ("policy", "arguments", "factors"),
    [
        ("fixed", {}, [1] * 6),
        ("step", {"stepsize": 2, "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("exp", {"gamma": 0.5}, [1, 0.5, 0.25, 0.125]),
        ("inv", {"gamma": 1.0, "power": 2.0}, [1, 1 / 4, 1 / 9]),
        ("poly", {"max_iter": 2, "power": 2.0}, [1, 0.25, 0, 0]),
        ("warmupCosine", {"num_iter": 2, "max_iter": 5}, [0, 0.5, 1, 0.75, 0.25, 0, 0]),
        ("warmupCosine", {"max_iter": 2, "end_multiplier": 0.2}, [1, 0.6, 0.2, 0.2]),
        (
            "warmupCosine",
            {"num_iter": 2, "max_iter": 3, "start_multiplier": 0.5},
            [0.5, 0.75, 1, 0],
        ),
        ("alter", {"active_period": 1, "inactive_period": 2, "active_first": 0}, [0, 0, 1, 0]),
        (
            "hill",
            {"num_iter": 2, "gamma": 1.0, "power": 1.0, "end_multiplier": 0.4},
            [0, 0.5, 1, 0.5, 0.4],
        ),
        ("slope", {"num_iter_1": 1, "num_iter_2": 3, "multiplier_2": 0.5}, [1, 1, 0.75, 0.5, 0.5]),
        ("gate", {"num_iter": 1, "multiplier_2": 0.5}, [1, 0.5]),
        ("linearWarmup", {"num_iter": 2}, [0, 0.5, 1, 1]),
        ("constantWarmup", {"num_iter": 2}, [0.5, 0.5, 1]),
        ("pieceWarmup", {"m1": 0.1, "n1": 1, "m2": 0.3, "n2": 2, "m3": 0.7}, [0.1, 0.3, 0.7]),
        ("cyclical", {"max_lr": 6.0, "stepsize": 2, "decay": 0.5}, [1, 2, 3, 2, 1, 1.5, 2]),
        (
            "cosine",
            {"max_lr": 3.0, "min_lr": 1.0, "period": 2, "t_mult": 2.0, "lr_shrink": 0.5},
            [3, 2, 1.5, 1.35355, 1],
        ),
        ("constantThenLinearWarmup", WARMUP, [0.2, 0.2, 0.2, 0.6, 1]),
        ("compositeCosine", WARMUP, [0.2, 0.2, 0.2, 0.6, 0.5, 0.49961]),
    ],
)
def test_learning_rate_policies(policy, arguments, factors):
    rates = [
        run_operator("LearningRate", [np.int64([step])], base_lr=2.0, policy=policy, **arguments)
        for step in range(len(factors))
    ]
    assert np.array(rates) / 2 == pytest.approx(factors, abs=1e-5)


@pytest.mark.parametrize(("kind", "dtype"), [("Double", np.float64), ("Int64", np.int64)])
def test_a_typed_fill_ignores_a_stored_dtype(kind, dtype):
    stored = [utils.MakeArgument("dtype", core.DataType.INT32)]
    filled = run_operator(f"GivenTensor{kind}Fill", [], shape=[2], values=[1, 2], arg=stored)
    assert filled.dtype == dtype and filled.tolist() == [1, 2]
