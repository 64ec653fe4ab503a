"""The tuned kernels that are no matrix products, against the plain forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.cpu.compare import compare_operator
from tests.cpu.test_products import channels, ints, ordered, orders
from tests.support import random, run_operator

sizes = st.one_of(ints(1, 40), st.just(1001))
EXTREMES = np.float32([np.nan, np.inf, -np.inf, 0, 1e-30, -1e-4, 0.29, -0.31, 20, -87, 89, -1e4])


@pytest.mark.parametrize("op_type", ["Relu", "Sigmoid", "Tanh", "Negative", "Sqr", "Scale", "Clip"])
@given(size=sizes)
def test_unary(op_type, size):
    arguments = {"Scale": {"scale": -1.5}, "Clip": {"min": -0.5, "max": 1.0}}.get(op_type, {})
    compare_operator(op_type, [2 * random(size)], tolerance=1e-5, **arguments)


@pytest.mark.parametrize(
    ("op_type", "exact"),
    [
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Tanh", np.tanh),
        ("Sigmoid", lambda x: np.exp(-np.logaddexp(0, -x))),
    ],
)
def test_activations_are_accurate_in_every_element(op_type, exact):
    x = np.concatenate([EXTREMES, np.linspace(-30, 30, 5001, dtype=np.float32)])
    with np.errstate(invalid="ignore"):
        want = exact(x.astype(np.float64))
    np.testing.assert_allclose(run_operator(op_type, [x]), want, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div"])
@given(size=sizes)
def test_binary(op_type, size):
    of = 0 if op_type == "Add" else None
    compare_operator(op_type, [random(size), random(size, seed=1) + 9], of=of)


@given(sizes, ints(1, 4))
def test_sums(size, count):
    terms = [random(size, seed=i) + 3 for i in range(count)]
    compare_operator("Sum", terms, of=None)
    compare_operator("WeightedSum", [x for t in terms for x in (t, t[:1])], of=None)
    compare_operator("SumElements", terms[:1], average=count % 2)
    compare_operator("AveragedLoss", terms[:1])


@given(sizes, st.booleans())
def test_momentum(size, nesterov):
    inputs = [random(size), random(size, seed=1), np.float32([0.1]), random(size, seed=2)]
    compare_operator("MomentumSGDUpdate", inputs, 3, of=None, momentum=0.9, nesterov=nesterov)


@given(ints(1, 20), ints(2, 40), st.sampled_from([np.int32, np.int64]))
def test_softmax_and_its_losses(rows, classes, dtype):
    x, labels = 3 * random(rows, classes), (np.arange(rows) * 7 % classes).astype(dtype)
    compare_operator("Softmax", [x], tolerance=1e-4)
    compare_operator("LabelCrossEntropy", [np.abs(x), labels])
    compare_operator("Accuracy", [np.round(x), labels], of=None, top_k=1 + rows % 3)


@given(ints(1, 20), ints(2, 40), st.sampled_from(["i4", "i8", "f4"]), st.booleans(), st.booleans())
def test_softmax_with_loss(rows, classes, dtype, is_weighted, by_batch_size):
    labels = (np.arange(rows) * 7 % classes).astype(dtype)
    if dtype == "f4":
        labels = np.abs(random(rows, classes, seed=1))
        labels /= labels.sum(axis=1, keepdims=True)
    inputs = [2 * random(rows, classes), labels, *[np.abs(random(rows))] * is_weighted]
    arguments = {"scale": 0.5, "label_prob": dtype == "f4", "average_by_batch_size": by_batch_size}
    compare_operator("SoftmaxWithLoss", inputs, 2, of=1, tolerance=1e-4, **arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"label_smoothing": 0.2},
        {"ignore_index": 7},
        {"ignore_index": 0, "label_smoothing": 1.0, "average_by_batch_size": True},
    ],
)
def test_softmax_with_loss_smoothed_and_with_rows_ignored(arguments):
    x, labels, weights = 2 * random(9, 21), np.arange(9) * 7 % 21, np.abs(random(9))
    compare_operator("SoftmaxWithLoss", [x, labels], 2, of=1, **arguments)
    compare_operator("SoftmaxWithLoss", [x, np.int32(labels), weights], 2, of=1, **arguments)


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@given(batch=ints(1, 3), depth=channels, data=st.data(), order=orders, counts_padding=st.booleans())
def test_pooling(op_type, batch, depth, data, order, counts_padding):
    kernels = data.draw(st.lists(ints(1, 4), min_size=1, max_size=2))
    pads = [data.draw(ints(0, k - 1)) for k in kernels * 2]
    strides = [data.draw(ints(1, 3)) for _ in kernels]
    x = np.round(ordered(order, batch, depth, *(k + data.draw(ints(0, 8)) for k in kernels)))
    arguments = {"kernels": kernels, "pads": pads, "strides": strides, "order": order}
    if op_type == "AveragePool":
        arguments["count_include_pad"] = counts_padding
    compare_operator(op_type, [x], **arguments)
    compare_operator(op_type, [x], global_pooling=True, order=order)


def test_max_pool_passes_nan_on():
    x = random(1, 3, 4, 4)
    x[0, 1, 1, 0] = x[0, 2, 3, 3] = np.nan
    x[0, 0] = -np.inf
    compare_operator("MaxPool", [x], kernel=2, stride=2, pad=1)


@pytest.mark.parametrize("op_type", ["ResizeNearest", "UpsampleBilinear"])
@settings(max_examples=20)
@given(batch=ints(1, 2), depth=channels, size=st.tuples(ints(3, 9), ints(3, 9)), data=st.data())
def test_resizing(op_type, batch, depth, size, data):
    order, scales = data.draw(orders), st.sampled_from([0.4, 1.0, 2.0, 2.07, 5.0])
    arguments = {"height_scale": data.draw(scales), "width_scale": data.draw(scales)}
    compare_operator(op_type, [ordered(order, batch, depth, *size)], order=order, **arguments)


def test_the_gradient_of_a_greatly_enlarged_pixel_does_not_drift():
    dy, x = np.full((1, 2, 500, 500), 0.1, np.float32), random(1, 2, 1, 1)
    dx = run_operator("ResizeNearestGradient", [dy, x], height_scale=500.0, width_scale=500.0)
    np.testing.assert_allclose(dx, 25000, rtol=1e-6)


@pytest.mark.parametrize("mode", ["reflect", "edge"])
@settings(max_examples=20)
@given(depth=channels, pads=st.lists(ints(-2, 7), min_size=4, max_size=4), order=orders)
def test_padding(mode, depth, pads, order):
    compare_operator(
        "PadImage", [ordered(order, 2, depth, 5, 6)], mode=mode, pads=pads, order=order
    )


@settings(max_examples=20)
@given(channels, st.sampled_from([1, 5, 41]), st.sampled_from([0.75, 0.4]), orders, ints(1, 2))
def test_local_response(depth, size, beta, order, outputs):
    arguments = {"size": size, "alpha": 0.7, "beta": beta, "bias": 1.5, "order": order}
    compare_operator("LRN", [ordered(order, 2, depth, 3, 4)], outputs, **arguments)


def channel_vectors(depth):
    return [random(depth, seed=i) for i in (1, 2, 3)] + [np.abs(random(depth, seed=4)) + 0.5]


@given(ints(2, 4), channels, st.lists(ints(2, 14), min_size=1, max_size=3), orders, st.booleans())
def test_batch_norm(batch, depth, size, order, is_test):
    inputs = [ordered(order, batch, depth, *size), *channel_vectors(depth)]
    outputs = 1 if is_test else 5
    compare_operator("SpatialBN", inputs, outputs, tolerance=1e-4, is_test=is_test, order=order)


def test_batch_norm_of_values_far_from_zero():
    inputs = [random(4, 5, 20, 20) + 1000, *channel_vectors(5)]
    compare_operator("SpatialBN", inputs, 5, tolerance=3e-4, is_test=False)


@pytest.mark.parametrize(
    ("op_type", "arguments"), [("InstanceNorm", {}), ("GroupNorm", {"group": 2})]
)
def test_group_norms_of_values_whose_squares_overflow(op_type, arguments):
    inputs = [random(2, 4, 3, 5) * np.float32(1e25), *channel_vectors(4)[:2]]
    compare_operator(op_type, inputs, 3, **arguments)


@given(ints(1, 3), channels, ints(1, 14), orders, st.booleans())
def test_affine_channel(batch, depth, size, order, is_learnable):
    inputs = [ordered(order, batch, depth, size, 13), *channel_vectors(depth)[:2]]
    compare_operator(
        "AffineChannel", inputs, tolerance=1e-4, order=order, is_learnable=is_learnable
    )


@given(st.lists(ints(1, 9), min_size=1, max_size=4), st.data(), st.booleans())
def test_concat_and_split(shape, data, add_axis):
    axis = data.draw(ints(0, len(shape) - 1))
    lengths = (
        [shape[axis]] * 3 if add_axis else data.draw(st.lists(ints(1, 20), min_size=1, max_size=3))
    )
    parts = [random(*shape[:axis], n, *shape[axis + 1 :], seed=i) for i, n in enumerate(lengths)]
    compare_operator("Concat", parts, 2, axis=axis, add_axis=add_axis)
