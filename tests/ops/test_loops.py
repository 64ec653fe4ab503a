"""While loops whose rounds are compiled once, against NumPy and against their unrolled form."""

import numpy as np
import pytest

from blobgraph import brew, core
from blobgraph.backends.cpu import table
from blobgraph.errors import Error
from blobgraph.model_helper import ModelHelper
from blobgraph.runtime import executor, recording
from blobgraph.workspace import Workspace
from tests.support import assert_close, calls_of, dense_gradient, random

BLOBS = {
    "first": random(1, 3, 4),
    "w": random(4, 4, seed=1) / 2,
    "b": random(4, seed=2),
    "x": random(40, 3, 4, seed=3),
    "one": np.int32([1]),
}


def recurrent_round(net):
    """It swaps two states, updates one in place, and writes a blob that it never reads."""
    net.Tanh(net.Add([net.FC(["h", "w", "b"], axis=2), net.Gather(["x", "i"])]), "new")
    net.Copy("g", "h")
    net.Mul(["new", "g"], "product")
    net.Copy("new", "g")
    net.Add(["i", "one"], "i")


def repeating(add_round, unrolled=None):
    """A workspace, and a net that adds rounds while "i" is below "n", or else that many."""
    ws, model, body, test = Workspace(), *map(ModelHelper, ("whole", "body", "test"))
    for name, value in BLOBS.items():
        ws.FeedBlob(name, value)
    for name in "h", "g", "product":
        model.net.Copy("first", name)
    model.net.ZerosLike("one", "i")
    if unrolled is None:
        add_round(body.net)
        test.net.LT(["i", "n"], "more")
        brew.loop(model, "more", ["h", "g", "product", "i"], body, test)
    for _ in range(unrolled or 0):
        add_round(model.net)
    return ws, model.net


def trained(unrolled=None):
    """A function from the number of rounds to the loss and the gradients."""
    ws, net = repeating(recurrent_round, unrolled)
    gradients = net.AddGradientOperators([net.SumElements(net.Add(["h", "product"]), "loss")])
    ws.CreateNet(net, input_blobs=["n"])

    def run(rounds):
        ws.FeedBlob("n", np.int32([rounds]))
        ws.RunNet(net)
        names = "first", "w", "b", "x"
        return [ws.FetchBlob("loss")] + [
            dense_gradient(ws, gradients[n], BLOBS[n]) if n in gradients else 0 * BLOBS[n]
            for n in names
        ]

    return run


def test_a_loop_has_the_gradients_of_its_unrolled_form():
    run = trained()
    for rounds in 3, 0, 1, 21, 4, 5:
        for got, want in zip(run(rounds), trained(rounds)(rounds), strict=True):
            assert_close(got, want, 1e-5)


def _convolution(net):
    joined, _ = net.Concat([net.Relu(net.Conv(["h", "filters"], kernel=3, pad=1)), "g"], 2, axis=1)
    net.Copy("h", "g")
    net.Tanh(net.Conv([joined, "mixer"], kernel=1), "h")


def _attention(net):
    weights = net.Softmax(net.BatchMatMul(["h", "first"], trans_b=1), axis=3)
    net.Transpose(net.BatchMatMul([weights, "g"]), "h", axes=[0, 1, 3, 2])


def _reshaping(net):
    flat, shape = net.Reshape(net.Mul(["h", "h"]), 2, shape=[2, -1])
    net.Reshape([net.LayerNorm(flat, 3)[0], shape], ["h", "flat_shape"])


@pytest.mark.parametrize("add", [_convolution, _attention, _reshaping])
def test_a_round_may_use_any_kernel_layout_and_view(add):
    blobs = {"first": random(2, 4, 6, 6), "filters": random(4, 4, 3, 3) / 6}
    blobs |= {"mixer": random(4, 8, 1, 1) / 3, "n": np.int32([5])}
    results = []
    for unrolled in None, 5:
        ws, net = repeating(lambda net: (add(net), net.Add(["i", "one"], "i")), unrolled)
        gradients = net.AddGradientOperators([net.SumElements(net.Sin("h"))])
        for name, value in blobs.items():
            ws.FeedBlob(name, value)
        ws.RunNetOnce(net)
        results.append(ws.FetchBlobs(["h", *(gradients[n] for n in blobs if n in gradients)]))
    for got, want in zip(*results, strict=True):
        assert_close(got, want, 1e-4)


def test_more_rounds_need_no_differentiating_no_compiling_and_no_more_native_calls(monkeypatch):
    run = trained()
    for rounds in 40, 30, 39, 31:
        run(rounds)
    compiled = calls_of(monkeypatch, executor, "CompiledSegment")
    differentiated = calls_of(monkeypatch, recording, "differentiate")
    native = calls_of(monkeypatch, table, "run_table")
    run(37)
    assert (compiled, differentiated) == ([], [])
    assert len(native) < 20


def test_a_loop_may_end_on_what_it_computes():
    body, net, ws = core.Net("body"), core.Net("net"), Workspace()
    body.GT([body.SumElements(body.Scale("x", "x", scale=0.9)), "least"], "more")
    net.While(net.Const(True, "more"), [], loop_net=body.Proto())
    ws.FeedBlob("x", np.ones(2, np.float32))
    ws.FeedBlob("least", np.float32(0.01))
    ws.RunNetOnce(net)
    assert_close(ws.FetchBlob("x"), np.full(2, 0.9**51), 1e-5)


def test_a_bad_index_in_a_late_round_is_named_and_the_next_run_is_right():
    ws, net = repeating(recurrent_round)
    ws.CreateNet(net, input_blobs=["n"])
    ws.FeedBlob("n", np.int32([41]))
    with pytest.raises(Error, match=r"(?s)Gather: .*40.*test_loops\.py"):
        ws.RunNet(net)
    ws.FeedBlob("n", np.int32([6]))
    ws.RunNet(net)
    other, unrolled = repeating(recurrent_round, 6)
    other.RunNetOnce(unrolled)
    assert_close(ws.FetchBlob("h"), other.FetchBlob("h"), 1e-5)


@pytest.mark.parametrize(
    ("change", "shape", "factor"),
    [
        (lambda net: net.Concat(["h", "first"], ["h", "sizes"], axis=0), (6, 3, 4), 6),
        (
            lambda net: net.Copy(net.Add(["h", net.Tile("first", tiles=2, axis=0)]), "h"),
            (2, 3, 4),
            12,
        ),
    ],
    ids=["in each round", "in the first round"],
)
def test_shapes_may_change(change, shape, factor):
    ws, net = repeating(lambda net: (change(net), net.Add(["i", "one"], "i")))
    gradients = net.AddGradientOperators([net.SumElements("h")])
    ws.FeedBlob("n", np.int32([5]))
    ws.RunNetOnce(net)
    assert ws.FetchBlob("h").shape == shape
    assert_close(ws.FetchBlob(gradients["first"]), np.full((1, 3, 4), factor))


def test_each_round_draws_a_mask_of_its_own_which_its_gradient_uses():
    def thin(net):
        net.Dropout("h", ["h", "mask"], ratio=0.5, is_test=0)
        net.Add(["i", "one"], "i")

    ws, net = repeating(thin)
    net.set_rand_seed(1)
    gradients = net.AddGradientOperators([net.SumElements("h")])
    ws.FeedBlob("first", np.ones(4000, np.float32))
    ws.FeedBlob("n", np.int32([3]))
    ws.RunNetOnce(net)
    assert 400 < np.count_nonzero(ws.FetchBlob("h")) < 600
    assert_close(ws.FetchBlob(gradients["first"]), ws.FetchBlob("h"))
