"""Elementwise operators, broadcasting, reductions and normalization."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from tests.cuda.layouts import check, compare_devices
from tests.cuda.support import given
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, 6, -3, 0.5, 7])
PAIRS = [grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL)]
shapes = st.lists(st.integers(1, 4), max_size=5).map(tuple)


@pytest.mark.parametrize(
    ("op_type", "operands", "arguments"),
    [
        *((name, 1, {}) for name in ["Negative", "Sqr", "Abs", "Exp", "Log", "Sqrt", "Copy"]),
        *((name, 2, {}) for name in ["AbsGradient", "Max", "Min", "Mean", "Add", "Sub", "Mul"]),
        *((name, 2, {}) for name in ["Div", "LT", "LE", "GT", "GE", "EQ", "NE"]),
        *((name, 1, {}) for name in ["ReluN", "LeakyRelu", "ZerosLike"]),
        ("ReluNGradient", 2, {}),
        ("LeakyReluGradient", 2, {"alpha": 0.1}),
        ("LeakyReluGradient", 2, {"alpha": 0.0}),
        ("Clip", 1, {"min": 0.0, "max": 6.0}),
        ("Clip", 1, {}),
        ("ClipGradient", 2, {"min": 0.0, "max": 6.0}),
        ("Scale", 1, {"scale": -2.5}),
        ("Pow", 1, {"exponent": 3.0}),
    ],
)
def test_each_element(op_type, operands, arguments):
    check(op_type, [random(2, 3, 13, 15, seed=i) for i in range(operands)], **arguments)
    check(op_type, PAIRS[:operands], **arguments)


@pytest.mark.parametrize("terms", [3, 4, 64, 65])
def test_long_sums(terms):
    tensors = [random(2, 3, 3, seed=i) for i in range(terms)]
    check("Mean", tensors, [f"x{terms - 1}"])
    check("WeightedSum", [x for t in tensors for x in (t, t.ravel()[:1])], ["x2"])
    check("MeanGradient", tensors[:1], terms)


@pytest.mark.parametrize("outputs", [2, 4])
def test_gradients_of_a_weighted_sum(outputs):
    dy, a, b = (random(2, 3, 1500, seed=seed) for seed in range(3))
    check("WeightedSumGradient", [dy, a, random(1), b, random()], outputs)


@pytest.mark.parametrize("norm", [0.5, 3, np.nan])
def test_clipping_by_norm(norm):
    check("ClipTensorByScaling", [random(2, 3, 5), np.float32([norm])], ["x0"], threshold=2.0)


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div"])
@given(whole=shapes, data=st.data())
def test_broadcasting(op_type, whole, data):
    def operand(seed):
        shape = [data.draw(st.sampled_from([size, size, 1])) for size in whole]
        return np.asarray(random(*shape[data.draw(st.sampled_from([0, 0, 1])) :], seed=seed) + 4)

    a, b = operand(0), operand(1)
    (c,) = check(op_type, [a, b], floor=1)
    check(f"{op_type}Gradient", [random(*c.shape), a, b, c][: 3 + (op_type == "Div")], 2, floor=1)


@pytest.mark.parametrize("keep", [None, ["y0"], ["y1"]])
@pytest.mark.parametrize(("shape", "axis"), [((3,), 1), ((1,), 0), ((3, 4), 1), ((4, 5), -1)])
def test_the_older_broadcasting(shape, axis, keep):
    a, b, lining = random(2, 3, 4, 5), random(*shape) + 4, {"broadcast": 1, "axis": axis}
    check("Mul", [a, b], ["x0"], **lining)
    check("GT", [a, b - 4], **lining)
    check("MulGradient", [a + 1, a, b], 2, keep, **lining)
    check("DivGradient", [a + 1, a, b, a - 1], 2, keep, **lining)
    check("SumReduceLike", [a, b], axis=axis)


@pytest.mark.parametrize("op_type", ["ReduceSum", "ReduceMean"])
@given(shape=shapes.filter(len), keepdims=st.booleans(), data=st.data())
def test_reduction_over_axes(op_type, shape, keepdims, data):
    axes = data.draw(st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True))
    (y,) = check(op_type, [random(*shape)], floor=1, axes=axes, keepdims=keepdims)
    check(f"{op_type}Gradient", [y, random(*shape), y], axes=axes, keepdims=keepdims)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((3, 3000, 3), [0, 2]), ((40, 3, 301), [0, 2]), ((2, 2100, 3), [1]), ((600, 37), [0])],
)
def test_long_reductions(shape, axes):
    check("ReduceSum", [random(*shape)], axes=axes)


@pytest.mark.parametrize("kind", ["BackSum", "BackMean", "FrontSum", "FrontMean"])
@pytest.mark.parametrize("count", [0, 1, 2])
def test_reduction_at_an_end(kind, count):
    (y,) = check(f"Reduce{kind}", [random(3, 4, 5)], num_reduce_dim=count)
    check(f"Reduce{kind}Gradient", [y, random(3, 4, 5)], num_reduce_dim=count)


@pytest.mark.parametrize("shape", [(), (2, 3, 5), (3, 3001)])
def test_norms_and_distances(shape):
    x, other = (np.asarray(random(*shape, seed=seed)) for seed in (0, 1))
    check("SumSqrElements", [x], average=True)
    for p in (1, 2):
        check("LpNorm", [x], p=p)
        check("LpNormGradient", [x, random(1)], p=p, average=True)
    (y,) = check("SquaredL2Distance", [x, other])
    check("SquaredL2DistanceGradient", [x, other, y], 2)


DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize("source", DTYPES)
def test_casts(source):
    x = np.array([0, 1, 2.7, 100, 127, *[-1, -2.7] * (source[0] in "if")]).astype(source)
    for target in DTYPES:
        name = {"float32": "FLOAT", "float64": "DOUBLE"}.get(target, target.upper())
        (y,) = check("Cast", [x], to=getattr(core.DataType, name))
        assert y.tobytes() == x.astype(target).tobytes()
    check("CastGradient", [x, random(len(x))])


@st.composite
def images(draw):
    pixels = draw(st.sampled_from([(), (5,), (1, 1), (3, 3), (4, 2), (2, 3, 2)]))
    shape = draw(st.integers(2, 3)), draw(st.sampled_from([1, 3, 4, 8, 37])), *pixels
    order = draw(st.sampled_from(["NCHW", "NHWC"]))
    x, dy = (random(*shape, seed=seed) for seed in (0, 1))
    if order == "NHWC":
        x, dy = (np.ascontiguousarray(np.moveaxis(array, 1, -1)) for array in (x, dy))
    vectors = [random(shape[1], seed=seed) for seed in range(3)]
    return x, dy, [*vectors, 0.5 + np.abs(random(shape[1]))], order


@given(images(), st.sampled_from([5, ["x0", "x3", "x4", "y3", "y4"]]))
def test_batch_norm_in_training(case, outputs):
    x, dy, vectors, order = case
    settings = {"order": order, "is_test": 0, "epsilon": 0.01}
    *_, mean, spread = check("SpatialBN", [x, *vectors], outputs, momentum=0.7, **settings)
    check("SpatialBNGradient", [x, vectors[0], dy, mean, spread], 3, floor=1, **settings)


@given(images(), st.sampled_from([None, ["y0"], ["y1"]]))
def test_batch_norm_in_inference(case, keep):
    x, dy, vectors, order = case
    check("SpatialBN", [x, *vectors], order=order, is_test=1)
    check("SpatialBNGradient", [x, vectors[0], dy, *vectors[2:]], 3, keep, order=order, is_test=1)


@given(images())
def test_affine_channel(case):
    x, dy, (scale, bias, *_), order = case
    check("AffineChannel", [x, scale, bias], ["x0"], order=order)
    check("AffineChannelGradient", [dy, scale], order=order)
    check("AffineChannelGradient", [dy, x, scale], 3, order=order)


def test_statistics_of_many_values_far_from_zero():
    x, ones = 1000 + random(4, 3, 47, 49), np.ones(3, np.float32)
    keep = ["y1", "y2", "y3", "y4"]
    *_, mean, spread = check("SpatialBN", [x, ones, ones, ones, ones], 5, keep, is_test=0)
    check("SpatialBNGradient", [x, ones, random(*x.shape, seed=1), mean, spread], 3, ["y1", "y2"])


@pytest.mark.parametrize(("is_test", "launches"), [(0, 3), (1, 2)])
def test_a_norm_fuses_the_residual_sum_and_the_clip(is_test, launches):
    def build(net):
        outputs = ["y", *["m", "v", "mean", "spread"] * (not is_test)]
        net.SpatialBN(["x", "s", "b", "m", "v"], outputs, is_test=is_test)
        net.Clip(net.Sum(["y", "x"], "z"), "z", min=0.0, max=1.5)

    blobs = {"x": random(2, 4, 3, 3), "s": random(4), "b": random(4, seed=1), "m": random(4)}
    assert len(compare_devices(build, blobs | {"v": random(4) ** 2}, ["z"], runs=2)) == launches
