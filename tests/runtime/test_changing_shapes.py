import gc
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest

from blobgraph import brew, core
from blobgraph.errors import Error
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.model_helper import ModelHelper
from blobgraph.runtime import executor
from blobgraph.workspace import Workspace
from tests.support import random


def detector():
    """A strided body on an image of a few sizes, and a head on any number of rows."""
    net, ws = core.Net("detector"), Workspace()
    ws.FeedBlob("w", random(8, 8, 3, 3))
    ws.FeedBlob("scale", random(8, seed=1))
    ws.FeedBlob("bias", random(8, seed=2))
    x = net.Tanh("image")
    for _ in range(3):
        x = net.Relu(net.AffineChannel([net.Conv([x, "w"], kernel=3, stride=2), "scale", "bias"]))
    net.Copy(x, "features")
    net.Concat(["rows", "rows"], ["joined", "sizes"], axis=0)
    net.Sigmoid(net.Sigmoid(net.Sigmoid(net.Sigmoid("scale"))), "fixed")
    net.Split(["joined", "sizes"], ["top", "bottom"], axis=0)
    ws.FeedBlob("image", random(1, 8, 32, 32))
    ws.FeedBlob("rows", random(1, 2))
    ws.CreateNet(net, keep=["features", "fixed", "bottom"])
    return ws


def run(ws, side, rows):
    ws.FeedBlob("image", random(1, 8, side, side))
    ws.FeedBlob("rows", random(rows, 2))
    ws.RunNet(*ws.Nets())
    np.testing.assert_array_equal(ws.FetchBlob("bottom"), random(rows, 2))
    return ws.FetchBlob("features")


@pytest.fixture
def compiled_types(monkeypatch):
    """The types of the operators that have been compiled."""
    types, original = [], executor.CompiledSegment

    def counting(trace, *arguments):
        types.extend(node.op.definition.type for node in trace.nodes)
        return original(trace, *arguments)

    monkeypatch.setattr(executor, "CompiledSegment", counting)
    return types


def test_new_sizes_are_not_compiled(compiled_types):
    ws = detector()
    for step in range(4):
        run(ws, 32 + step, step + 2)
    compiled_types.clear()
    for side in range(36, 70):
        run(ws, side, 3 * side)
    assert not compiled_types


def test_retinanets_losses_take_any_map_and_any_number_of_places(compiled_types):
    net, ws = core.Net("retinanet"), Workspace()
    net.AddGradientOperators(
        [
            net.SelectSmoothL1Loss(["deltas", "targets", "places", "count"], "box_loss", beta=1e-6),
            net.SigmoidFocalLoss(["logits", "labels", "count"], "class_loss", num_classes=4),
        ]
    )
    ws.CreateNet(net, input_blobs=["deltas", "targets", "places", "count", "logits", "labels"])
    for side in range(8, 20):
        if side == 12:
            compiled_types.clear()
        deltas, cells = random(2, 8, side, side + 1), np.arange(side - 3)
        ws.FeedBlob("deltas", deltas)
        ws.FeedBlob("logits", deltas)
        ws.FeedBlob("labels", np.ones((2, 2, side, side + 1), np.int32))
        ws.FeedBlob("places", np.float32([[1, 4, cell, cell] for cell in cells]))
        ws.FeedBlob("targets", np.zeros((len(cells), 4), np.float32))
        ws.FeedBlob("count", np.float32([1]))
        ws.RunNet(net)
        want = abs(deltas[1, 4:, cells, cells]).sum()
        assert ws.FetchBlob("box_loss") == pytest.approx(want, 1e-5)
    assert not compiled_types


def trained(add_layers):
    """A function that gives the loss and the gradients for a shape, always from the same net."""
    model, ws = ModelHelper("changing"), Workspace()
    model.param_init_net.Proto().device_option.random_seed = 1
    loss = model.net.AveragedLoss(model.net.Sqr(add_layers(model)), "loss")
    gradients = model.AddGradientOperators([loss])
    keep = [loss, *(gradients[param] for param in model.params)]
    ws.RunNetOnce(model.param_init_net)
    ws.CreateNet(model.net, input_blobs=["x"], keep=keep)

    def step(shape):
        ws.FeedBlob("x", random(*shape))
        ws.RunNet(model.net)
        return ws.FetchBlobs(keep)

    return step


def convolutions(m):
    x = brew.spatial_bn(m, brew.conv(m, "x", "c1", 16, 16, 3, pad=1), "bn", 16, is_test=False)
    x = brew.max_pool(m, brew.relu(m, x, x), "pool", kernel=2, stride=2)
    x = brew.conv(m, x, "depthwise", 16, 16, 5, pad=2, stride=2, group=16)
    x = brew.concat(m, [x, brew.conv(m, x, "pointwise", 16, 8, 1)], "joined", axis=1)
    return m.net.ResizeNearest(x, width_scale=2.0, height_scale=2.0)


def attention(m):
    x = brew.layer_norm(
        m, brew.attention(m, "x", "heads", 16, heads=2, causal=True), "n", 16, axis=2
    )
    return brew.fc(m, x[0] if isinstance(x, tuple) else x, "out", 16, 5, axis=2)


@pytest.mark.parametrize(
    ("add_layers", "least", "most"),
    [(convolutions, (1, 16, 2, 2), (4, 16, 70, 70)), (attention, (1, 1, 16), (4, 90, 16))],
)
def test_training_gives_the_bits_of_a_net_that_has_seen_no_other_size(add_layers, least, most):
    changing, rng = trained(add_layers), np.random.default_rng(0)
    for shape in rng.integers(least, most, (24, len(least)), endpoint=True):
        for got, want in zip(changing(shape), trained(add_layers)(shape), strict=True):
            np.testing.assert_array_equal(got, want)


def test_memory_stays_level_while_sizes_change():
    ws, rng, levels = detector(), np.random.default_rng(0), []
    tracemalloc.start()
    try:
        for _ in range(3):
            for side in [*rng.integers(32, 64, 150), 64]:
                run(ws, side, side)
            gc.collect()
            levels.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert levels[2] - levels[1] < 20_000


def test_a_result_keeps_its_memory_unless_it_is_read_meanwhile():
    ws, net, addresses = Workspace(), core.Net("n"), set()
    net.Transpose("x", "y")
    net.Transpose("state", "state")
    ws.CreateNet(net, input_blobs=["x", "state"])
    for rows in 40, 30, 20, 35, 40:
        for name in "x", "state":
            ws.FeedBlob(name, random(rows, 50))
        ws.RunNet(net)
        for name in "y", "state":
            np.testing.assert_array_equal(ws.FetchBlob(name), random(rows, 50).T)
        addresses.add(ws.blob("y").tensor.memory.address)
    assert len(addresses) == 1


def test_an_error_names_the_present_sizes():
    ws, net = Workspace(), core.Net("n")
    net.Gather(["table", "ids"], "rows")
    ws.CreateNet(net, input_blobs=["table", "ids"])
    for count in 3, 4, 5, 6:
        ws.FeedBlob("table", random(count, 2))
        ws.FeedBlob("ids", np.int32([0, 2 if count < 6 else 6]))
        with pytest.raises(Error, match=r"float32\[6, 2\]") if count == 6 else nullcontext():
            ws.RunNet(net)


def test_a_net_with_a_step_in_numpy_is_profiled_for_the_present_sizes():
    ws, net = Workspace(), core.Net("n")
    net.MatMul([net.Relu("x"), "x"], "y", trans_b=1)  # it has no kernel for float64
    ws.CreateNet(net, input_blobs=["x"])
    for rows in range(2, 7):
        x = random(rows, rows + 1).astype(np.float64)
        ws.FeedBlob("x", x)
        assert "plain" in str(ws.ProfileNet(net, 1))
        np.testing.assert_allclose(ws.FetchBlob("y"), np.maximum(x, 0) @ x.T, atol=1e-12)


def test_an_operator_may_keep_a_size_that_its_shape_rule_was_given():
    class Remembering(Operator):
        """One number, as often as `infer` saw."""

        def infer(self, x):
            self.count = x.shape[0]
            return x

        def run(self, x):
            return np.full(self.count, random(1)[0])

    try:
        ws, net = Workspace(), core.Net("n")
        net.Remembering("x", "y")
        ws.CreateNet(net, input_blobs=["x"])
        for count in range(2, 8):
            ws.FeedBlob("x", random(count))
            ws.RunNet(net)
            assert ws.FetchBlob("y").tolist() == [random(1)[0]] * count
    finally:
        del OPERATORS["Remembering"]


def _with_own_operator(infer, run):
    """Check a net that has such an operator against `run` itself, for many sizes."""
    type("Own", (Operator,), {"infer": infer, "run": run})
    try:
        ws, net = Workspace(), core.Net("n")
        net.Own("x", "y")
        ws.CreateNet(net, input_blobs=["x"])
        for count in 4, 5, 6, 7, 3, 12, 5:
            ws.FeedBlob("x", random(count))
            ws.RunNet(net)
            np.testing.assert_array_equal(ws.FetchBlob("y"), run(None, random(count)))
    finally:
        del OPERATORS["Own"]


@pytest.mark.parametrize(
    "number",
    [
        lambda x: {7: 2, 3: 5}.get(x.shape[0], 1),
        lambda x: 2 if np.shape(x) in {(7,), (3,)} else 1,
        lambda x: len(f"{x.size}"),
        lambda x: 2 if type(x.shape[0]) is int else 3,
        lambda x: 2 if (x.size > 6) is True else 1,
    ],
    ids=["key", "member", "text", "type", "identity"],
)
def test_an_operator_of_a_user_gets_plain_numbers(number):
    _with_own_operator(lambda _, x: x, lambda _, x: x * number(x))
    _with_own_operator(lambda _, x: x.with_shape(number(x)), lambda _, x: np.ones(number(x)))


def test_sizes_that_an_operator_of_a_user_does_not_read_stay_variable(compiled_types):
    _with_own_operator(lambda _, x: x, lambda _, x: np.maximum(x, 0) * x.ndim - x.max())
    assert len(compiled_types) <= 3


def test_a_blob_that_is_made_anew_gets_the_result():
    ws, net = Workspace(), core.Net("n")
    net.Scale("x", "x", scale=2.0)
    ws.CreateNet(net, input_blobs=["x"])
    for count in range(2, 7):
        ws.remove_blob("x")
        ws.FeedBlob("x", random(count))
        ws.RunNet(net)
        np.testing.assert_array_equal(ws.FetchBlob("x"), 2 * random(count))


def test_results_do_not_depend_on_earlier_shapes():
    ws = detector()
    for side in range(32, 60):
        np.testing.assert_array_equal(run(ws, side, 1), run(detector(), side, 1))


def test_a_segment_is_not_bound_to_a_shape_that_is_fed_while_it_compiles(monkeypatch):
    ws, net, original = Workspace(), core.Net("n"), executor.CompiledSegment
    net.Relu("x", "y")
    ws.FeedBlob("x", random(1000))
    ws.CreateNet(net)

    def interrupted(*arguments):
        ws.FeedBlob("x", random(2))  # as another thread might
        return original(*arguments)

    monkeypatch.setattr(executor, "CompiledSegment", interrupted)
    for size in 1000, 2:
        ws.RunNet(net)
        np.testing.assert_array_equal(ws.FetchBlob("y"), np.maximum(random(size), 0))
