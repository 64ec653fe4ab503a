"""Feeding, fetching and running, and segments that follow what changes between runs."""

import copy
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, optimizer, workspace
from blobgraph.graph.operator import OPERATORS
from blobgraph.ops import Floats, Operator, Spec, via
from blobgraph.ops.math.fills import GaussianFill
from blobgraph.workspace import Workspace
from tests.support import assert_close, check_gradients, random


def test_feeding_and_fetching_copy():
    source = random(4, 6)
    for array in (
        source,
        source.T,
        source[::-1, ::2],
        source.astype(">f4"),
        np.broadcast_to(source, (2, 4, 6)),
    ):
        workspace.FeedBlob("x", array)
        workspace.FetchBlob("x")[...] = 0
        fetched = workspace.FetchBlob("x")
        assert np.array_equal(fetched, array) and fetched.dtype == np.float32
    workspace.FeedBlob("x", source)
    source[...] = 0
    assert workspace.FetchBlob("x").all()


def test_workspaces_share_nothing():
    own = Workspace()
    own.FeedBlob("x", np.float32([1]))
    workspace.SwitchWorkspace("another", create_if_missing=True)
    workspace.FeedBlob("y", np.float32([2]))
    assert (own.Blobs(), workspace.Blobs()) == (["x"], ["y"])
    workspace.ResetWorkspace()
    workspace.SwitchWorkspace("default")
    assert not workspace.HasBlob("y") and own.HasBlob("x")


def test_state_carries_over_iterations_even_when_blobs_trade_places():
    net = core.Net("fibonacci")
    net.Copy("b", "old")
    net.Add(["a", "b"], "b")
    net.Copy("old", "a")
    workspace.FeedBlob("a", np.float32([0]))
    workspace.FeedBlob("b", np.float32([1]))
    workspace.CreateNet(net)
    workspace.RunNet(net, 0)
    workspace.RunNet(net.Name(), 10)
    assert workspace.FetchBlobs(["a", "b"]) == [55, 89]


def test_a_net_may_change_the_shape_of_its_own_input():
    net = core.Net("doubling")
    net.Concat(["x", "x"], ["x", "sizes"], axis=0)
    workspace.FeedBlob("x", np.float32([1]))
    workspace.CreateNet(net)
    workspace.RunNet(net, 12)
    assert workspace.FetchBlob("x").tolist() == [1] * 4096


def test_prepacked_weights_follow_every_kind_of_write():
    def negate(inputs, outputs):
        inputs[0].data[...] *= -1

    net, halving, negating = core.Net("layer"), core.Net("halving"), core.Net("negating")
    net.FC(["x", "w", "b"], "y")
    halving.Scale("w", "w", scale=0.5)
    negating.Python(negate)(["w"], [])
    x, w = random(3, 5), random(4, 5)
    for name, array in {"x": x, "w": np.zeros_like(w), "b": np.zeros(4, "f4")}.items():
        workspace.FeedBlob(name, array)
    workspace.CreateNet(net)
    workspace.RunNet(net)
    changes = [
        lambda: workspace.FeedBlob("w", w),
        lambda: workspace.RunNetOnce(halving),
        lambda: workspace.RunNetOnce(negating),
    ]
    for change, factor in zip(changes, (1, 0.5, -0.5)):
        change()
        workspace.RunNet(net)
        assert_close(workspace.FetchBlob("y"), factor * x @ w.T)


def test_keep_drops_the_rest_and_says_so():
    net = core.Net("kept")
    net.Negative(net.Scale("x", "hidden", scale=2.0), "y")
    net.Add(["total", "y"], "total")
    for name in ("x", "total", "hidden"):
        workspace.FeedBlob(name, np.float32([1]))
    with pytest.raises(RuntimeError, match=r'no blob "Y" to keep\. Did you mean "y"'):
        workspace.CreateNet(net, keep=["Y"])
    workspace.CreateNet(net, keep=["y"])
    workspace.RunNet(net, 2)
    assert workspace.FetchBlobs(["y", "total"]) == [-2, -3]
    with pytest.raises(RuntimeError, match=r'"hidden" was dropped.*keep'):
        workspace.FetchBlob("hidden")


def small_lenet():
    model = model_helper.ModelHelper(name="small")
    x = brew.max_pool(model, brew.conv(model, "data", "conv", 1, 6, 3), "pool", kernel=2, stride=2)
    scores = brew.fc(model, brew.relu(model, x, x), "scores", 54, 3)
    model.AddGradientOperators([model.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])[1]])
    optimizer.build_sgd(model, 0.1, momentum=0.9)
    model.param_init_net.set_rand_seed(1)
    return model


def train(model, batch_sizes):
    ws = Workspace()
    ws.RunNetOnce(model.param_init_net)
    ws.CreateNet(model.net, input_blobs=["data", "label"])
    for size in batch_sizes:
        ws.FeedBlob("data", random(size, 1, 8, 8))
        ws.FeedBlob("label", np.arange(size) % 3)
        ws.RunNet(model.net, 3)
    return ws


def test_seeded_training_repeats_exactly_even_among_other_threads():
    model = small_lenet()
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: train(model, [200, 7, 200] * 3), range(3))
    for other in others:
        assert all(np.array_equal(first.FetchBlob(p), other.FetchBlob(p)) for p in model.params)


def test_an_empty_batch_has_no_loss_and_changes_nothing():
    model = small_lenet()
    untrained, trained = train(model, []), train(model, [0])
    assert trained.FetchBlob("loss") == 0 and trained.FetchBlob("pool").shape == (0, 6, 3, 3)
    assert all(np.array_equal(untrained.FetchBlob(p), trained.FetchBlob(p)) for p in model.params)


def test_a_bad_label_is_named_and_spoils_nothing():
    model = small_lenet()
    ws = train(model, [4])
    before = ws.FetchBlobs(model.params)
    ws.FeedBlob("label", np.int64([0, 1, 2**32, 1]))
    with pytest.raises(
        RuntimeError,
        match=r"(?s)SoftmaxWithLoss: The label 4294967296, at position 2.*test_running.py",
    ):
        ws.RunNet(model.net)
    assert all(map(np.array_equal, before, ws.FetchBlobs(model.params)))
    ws.FeedBlob("label", np.int32([0, 1, 2, 1]))
    assert ws.RunNet(model.net)


def test_ctrl_c_stops_a_long_run():
    net = core.Net("endless")
    net.Tanh("x", "x")
    workspace.FeedBlob("x", random(100))
    workspace.CreateNet(net)
    workspace.RunNet(net)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            workspace.RunNet(net, 10**12)
    finally:
        signal.signal(signal.SIGINT, previous)
    workspace.FeedBlob("x", np.float32([1]))
    workspace.RunNet(net)
    assert_close(workspace.FetchBlob("x"), np.tanh([1]))


def test_python_operators_shape_their_outputs_and_have_gradients():
    def keep_positive(inputs, outputs):
        kept = inputs[0].data[inputs[0].data > 0]
        outputs[0].reshape(kept.shape)
        outputs[0].data[...] = kept

    def scatter(inputs, outputs):
        x, _, dy = (tensor.data for tensor in inputs)
        outputs[0].init(x.shape, core.DataType.FLOAT)
        outputs[0].data[x > 0] = dy

    net = core.Net("python")
    kept = net.Python(keep_positive, scatter)([net.Scale("x", scale=2.0)], ["kept"])
    gradients = net.AddGradientOperators([net.SumElements(net.Sqr(kept), "loss")])
    workspace.CreateNet(net, input_blobs=["x"], keep=["loss", gradients["x"]])
    for x in map(np.float32, ([1, -2, 3], [-1], [[2, 1]])):
        workspace.FeedBlob("x", x)
        workspace.RunNet(net)
        assert workspace.FetchBlob("loss") == 4 * np.sum(x[x > 0] ** 2)
        assert np.array_equal(workspace.FetchBlob(gradients["x"]), 8 * np.maximum(x, 0))


def test_a_python_operators_exception_passes_through_and_its_silence_is_named():
    def picky(inputs, outputs):
        return {1: "fine"}[inputs[0].data.item()]

    net = core.Net("picky")
    net.Python(picky)(["x"], ["y"])
    for value, kind, message in (
        (0, KeyError, "0"),
        (1, RuntimeError, 'picky never set its output "y"'),
    ):
        workspace.FeedBlob("x", np.int32(value))
        with pytest.raises(kind, match=message):
            workspace.RunNetOnce(net)


def test_users_define_operators_like_the_built_in_ones():
    class Reversed(Operator):
        """x back to front."""

        axis: int = 0

        def infer(self, x: Spec) -> Spec:
            return x

        def run(self, x: Floats):
            return np.flip(x, self.axis)

        gradient = via("Reversed", "dy -> dx")

    try:
        check_gradients("Reversed", [random(3, 4)], axis=1)
        workspace.FeedBlob("x", np.float32([1, 2, 3]))
        workspace.RunOperatorOnce(core.CreateOperator("Reversed", "x", "x"))
        assert workspace.FetchBlob("x").tolist() == [3, 2, 1]
    finally:
        del OPERATORS["Reversed"]


@pytest.mark.parametrize("seed", [None, 3])
def test_forked_processes_draw_alike_only_with_a_seed(seed, monkeypatch):
    def drawn_in(process):
        forked = copy.deepcopy(op)
        monkeypatch.setattr(os, "getpid", lambda: process)
        return forked.rng.random()

    definition = core.CreateOperator("GaussianFill", [], "x", shape=[1])
    op = GaussianFill(definition, seed and [seed])
    op.rng.random()
    assert (drawn_in(1) == drawn_in(2)) == (seed is not None)
