"""The other kernels, against their plain forms in float64."""

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cuda import device
from blobgraph.errors import Error
from blobgraph.ops.cuda import common
from tests.cuda.support import GPU, check_kernel, given, operator_on_gpu, placements, plain_results
from tests.support import assert_close, random

pytestmark = pytest.mark.usefixtures("cupy")

EXTREMES = np.array([np.nan, np.inf, -np.inf, 0, 200, -200, 0.5], np.float32)

counts = st.one_of(st.integers(1, 9), st.integers(1020, 1030))
widths = st.one_of(st.integers(1, 40), st.integers(125, 135), st.integers(1020, 1030))
label_types = st.sampled_from([np.int32, np.int64])


def labels_for(rows, classes, dtype):
    return np.random.default_rng([rows, classes]).integers(classes, size=rows).astype(dtype)


def distributions(rows, classes):
    weights = np.exp(random(rows, classes, seed=7))
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("op_type", ["Relu", "Sigmoid", "Tanh"])
@given(count=counts, output=st.sampled_from(["y", "x0"]))
def test_activation(op_type, count, output):
    (y,) = check_kernel(op_type, [3 * random(count)], [output])
    check_kernel(f"{op_type}Gradient", [y, random(count, seed=1)], [output], floor=0.1)


@pytest.mark.parametrize("op_type", ["Relu", "Sigmoid", "Tanh"])
def test_activation_at_the_extremes(op_type):
    check_kernel(op_type, [EXTREMES])
    check_kernel(f"{op_type}Gradient", [grid.ravel() for grid in np.meshgrid(EXTREMES, EXTREMES)])


@given(counts, st.integers(1, 4), st.integers(0, 4))
def test_sums_of_tensors_into_any_of_them(count, terms, target):
    tensors = [random(count, seed=seed) for seed in range(terms)]
    check_kernel("Sum", tensors, [f"x{target}"], floor=1)
    weighted = [x for seed, tensor in enumerate(tensors) for x in (tensor, random(1, seed=seed))]
    check_kernel("WeightedSum", weighted, [f"x{2 * target}"], floor=1)


@given(counts, st.booleans(), st.sampled_from([3, ["x0", "x1", "x3"], ["x3", "x0", "x1"]]))
def test_momentum_update(count, nesterov, outputs):
    inputs = [random(count), random(count, seed=1), np.float32([0.1]), random(count, seed=2)]
    check_kernel("MomentumSGDUpdate", inputs, outputs, floor=1, momentum=0.9, nesterov=nesterov)


def test_momentum_update_without_its_step():
    inputs = [random(9), random(9, seed=1), np.float32([0.1]), random(9, seed=2)]
    check_kernel("MomentumSGDUpdate", inputs, 3, keep=["y1", "y2"], momentum=0.5)


@pytest.mark.parametrize(
    ("data_type", "value"),
    [
        ("BOOL", np.True_),
        ("INT8", np.int8(-3)),
        ("FLOAT", np.float32(-0.1)),
        ("INT64", np.int64(-(2**40) - 1)),
        ("DOUBLE", np.float64(-2.5)),
    ],
)
def test_constant_fill(data_type, value):
    dtype = getattr(core.DataType, data_type)
    (y,) = check_kernel("ConstantFill", [], shape=[3, 101], value=value.item(), dtype=dtype)
    assert y.dtype == value.dtype
    assert (y == value).all()


def test_more_elements_than_the_grid_has_threads(monkeypatch):
    monkeypatch.setattr("blobgraph.backends.cuda.source._MAX_STRIDING_BLOCKS", 2)
    check_kernel("Sigmoid", [random(5003)])
    check_kernel("MaxPool", [random(2, 3, 30, 30)], kernel=2)
    check_kernel("Copy", [random(5003)])


@given(st.one_of(counts, st.just(70_001)), st.booleans())
def test_total(count, average):
    check_kernel("SumElements", [random(count)], average=average)
    check_kernel("SumElementsGradient", [random(count), random(1)], average=average)
    check_kernel("AveragedLoss", [random(count)])
    check_kernel("AveragedLossGradient", [random(count), random(1)])


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("channels", [1, 3, 37])
def test_long_bias_gradients(order, channels):
    x, w, dy = random(3, 1, 80, 75), random(channels, 1, 1, 1), random(3, channels, 80, 75)
    inputs = [np.moveaxis(a, 1, -1) if order == "NHWC" else a for a in (x, w, dy)]
    check_kernel("ConvGradient", inputs, 3, keep=["y1"], kernel=1, order=order)


@st.composite
def poolings(draw):
    rank = draw(st.sampled_from([2, 2, 3, 3, 1]))
    kernel = [draw(st.integers(1, 4)) for _ in range(rank)]
    image = [draw(st.integers(size, 11)) for size in kernel]
    strides = [draw(st.integers(1, 4)) for _ in kernel]
    pads = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    windows = [
        {"kernels": kernel, "strides": strides, "pads": pads},
        {"kernels": kernel, "strides": strides, "legacy_pad": 2},
        {"kernels": kernel, "strides": list(map(min, strides, kernel)), "legacy_pad": 3},
        {"global_pooling": True},
    ]
    x = random(draw(st.integers(1, 3)), draw(st.integers(1, 5)), *image)
    if draw(st.booleans()):
        x = np.round(x)  # many ties
    x.flat[draw(st.integers(0, x.size - 1))] = draw(st.sampled_from([0, np.nan, -np.inf]))
    order = draw(st.sampled_from(["NCHW", "NHWC"]))
    arguments = {"order": order, **draw(st.sampled_from(windows))}
    return np.moveaxis(x, 1, -1) if order == "NHWC" else x, arguments


@pytest.mark.parametrize(
    ("op_type", "flags"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": True})],
)
@given(pooling=poolings())
def test_pooling(op_type, flags, pooling):
    x, arguments = pooling
    (y,) = check_kernel(op_type, [x], floor=1, **arguments, **flags)
    check_kernel(f"{op_type}Gradient", [x, y, random(*y.shape)], **arguments, **flags)


@given(st.integers(1, 5), widths, st.sampled_from(["y", "x0"]))
def test_softmax(rows, classes, output):
    (y,) = check_kernel("Softmax", [5 * random(rows, classes) + 100], [output])
    check_kernel("SoftmaxGradient", [y, random(rows, classes)], [output], floor=0.1)


def test_softmax_at_the_extremes():
    x = np.stack([grid.ravel() for grid in np.meshgrid(EXTREMES, EXTREMES)], axis=1)
    check_kernel("Softmax", [x])
    for row in x:
        check_kernel("SoftmaxWithLoss", [row[None], np.int32([0])], 2, floor=1)
        check_kernel("SoftmaxWithLoss", [row[None], np.float32([[0, 1]])], 2, floor=1, label_prob=1)
        check_kernel("LabelCrossEntropy", [row[None], np.int32([0])])
        check_kernel("Accuracy", [row[None], np.int32([1])])


@given(
    rows=st.integers(1, 40),
    classes=widths,
    dtype=st.sampled_from([np.int32, np.int64, np.float32]),
    weight=st.sampled_from([None, 1, 0]),
    scale=st.sampled_from([1.0, 0.25]),
    by_batch=st.booleans(),
)
def test_softmax_with_loss(rows, classes, dtype, weight, scale, by_batch):
    is_soft, x = dtype is np.float32, 3 * random(rows, classes)
    labels = distributions(rows, classes) if is_soft else labels_for(rows, classes, dtype)
    inputs = [x, labels, *([] if weight is None else [weight * np.abs(random(rows))])]
    arguments = {"scale": scale, "label_prob": is_soft, "average_by_batch_size": by_batch}
    probabilities, _ = check_kernel("SoftmaxWithLoss", inputs, 2, floor=0.1, **arguments)
    check_kernel("SoftmaxWithLoss", inputs, 2, keep=["y1"], floor=0.1, **arguments)
    check_kernel("SoftmaxWithLossGradient", [*inputs, probabilities, random()], **arguments)


@pytest.mark.parametrize(("rows", "classes"), [(9, 5), (3, 300)])
def test_softmax_with_loss_smoothed_and_with_rows_ignored(rows, classes):
    x, labels = 3 * random(rows, classes), labels_for(rows, classes, np.int64)
    labels[::2] = -100
    for inputs, arguments in [
        ([x, distributions(rows, classes)], {"label_smoothing": 0.2, "label_prob": True}),
        ([x, labels], {"label_smoothing": 0.2, "ignore_index": -100}),
        ([x, np.int32(labels), np.abs(random(rows))], {"ignore_index": -100}),
        ([x * np.nan, np.zeros(rows, np.int32)], {"ignore_index": 0}),
    ]:
        probabilities, _ = check_kernel("SoftmaxWithLoss", inputs, 2, **arguments)
        check_kernel("SoftmaxWithLossGradient", [*inputs, probabilities, random()], **arguments)


@given(st.integers(1, 300), st.integers(1, 12), label_types)
def test_label_cross_entropy(rows, classes, dtype):
    inputs = [distributions(rows, classes), labels_for(rows, classes, dtype)]
    check_kernel("LabelCrossEntropy", inputs)
    check_kernel("LabelCrossEntropyGradient", [*inputs, random(rows)])


@given(st.integers(1, 40), widths, label_types, st.sampled_from([1, 3, 200, 2**40]))
def test_accuracy(rows, classes, dtype, top_k):
    labels = labels_for(rows, classes + 2, dtype) - 1  # some are no class
    check_kernel("Accuracy", [np.round(random(rows, classes)), labels], top_k=top_k)


@pytest.mark.parametrize("label", [np.int32(-1), np.int32(3), np.int64(2**32 + 1)])
@pytest.mark.parametrize(
    ("op_type", "more", "outputs"),
    [
        ("SoftmaxWithLoss", [], 2),
        ("SoftmaxWithLossGradient", [(2, 3), ()], 1),
        ("LabelCrossEntropy", [], 1),
        ("LabelCrossEntropyGradient", [(2,)], 1),
    ],
)
def test_a_label_out_of_range_is_refused(op_type, more, outputs, label):
    inputs = [distributions(2, 3), np.array([0, label], label.dtype), *(random(*s) for s in more)]
    ws, net = operator_on_gpu(op_type, inputs, outputs)
    assert placements(ws, net) == [(op_type, "cuda")]
    with pytest.raises(Error, match=f"label {label}, at position 1, is out of range"):
        ws.RunNet(net)


@pytest.mark.parametrize("wrong", [[0.5, 0.4], [1.5, -0.5], [np.nan, 1]])
def test_labels_that_are_no_distribution_are_refused(wrong):
    inputs = [random(2, 2), np.float32([[1, 0], wrong])]
    ws, net = operator_on_gpu("SoftmaxWithLoss", inputs, 2, label_prob=1)
    with pytest.raises(Error, match="must sum to one"):
        ws.RunNet(net)


@pytest.mark.parametrize(
    "arguments",
    [
        {"policy": "fixed"},
        {"policy": "step", "gamma": 0.9, "stepsize": 49},
        {"policy": "exp", "gamma": 0.999},
        {"policy": "inv", "gamma": 0.01, "power": 0.75},
        {"policy": "poly", "max_iter": 500, "power": 1.5},
    ],
    ids=lambda arguments: arguments["policy"],
)
def test_learning_rate(arguments):
    for iteration in (0, 48, 49, 98, 499, 500, 3000):
        check_kernel("LearningRate", [np.int64([iteration])], base_lr=-0.1, **arguments)
    ws, net = operator_on_gpu("LearningRate", [np.int64([-2])], base_lr=0.1, **arguments)
    with pytest.raises(Error, match="iteration -2 is negative"):
        ws.RunNet(net)


def test_iter_counts_past_32_bits():
    ws, net = operator_on_gpu("Iter", [np.int64([2**32 - 2])], ["x0"])
    assert placements(ws, net) == [("Iter", "cuda")]
    ws.RunNet(net, 5)
    assert ws.FetchBlob("x0").tolist() == [2**32 + 3]


@pytest.mark.parametrize(
    ("op_type", "inputs", "arguments"),
    [
        ("MatMul", [random(5, 5, dtype=np.float64)] * 2, {}),
        ("Sigmoid", [random(101)], {}),
        ("Conv", [random(1, 1, 3, 3, 3, 3), random(2, 1, 2, 2, 2, 2)], {"kernels": [2] * 4}),
        ("LabelCrossEntropy", [distributions(2, 3), np.int8([2, 0])], {}),
    ],
)
def test_what_no_kernel_takes_runs_on_the_host(monkeypatch, op_type, inputs, arguments):
    for module in (common, device):
        monkeypatch.setattr(module, "MAX_ELEMENTS", 100)
    ws, net = operator_on_gpu(op_type, inputs, **arguments)
    assert placements(ws, net) != [(op_type, "cuda")]
    ws.RunNet(net)
    assert_close(ws.FetchBlob("y0"), plain_results(net, inputs)[0])


def test_a_sum_may_name_its_output_twice():
    ws, _ = operator_on_gpu("Relu", [random(70)])
    ws.RunOperatorOnce(core.CreateOperator("Sum", ["x0"] * 4, "x0", device_option=GPU))
    assert_close(ws.FetchBlob("x0"), 4 * random(70))
