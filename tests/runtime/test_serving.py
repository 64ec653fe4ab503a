"""One Predictor in several threads and processes."""

import copy
import gc
import multiprocessing
import os
import pickle
import threading
import time
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from blobgraph import brew, core, model_helper, rnn_cell, workspace
from blobgraph.errors import Error
from blobgraph.graph.operator import OPERATORS, Operator
from blobgraph.runtime.binding import BoundSegment
from blobgraph.runtime.executor import CompiledNet
from blobgraph.runtime.prepacked import PrepackedWeights
from tests.support import assert_close, random


def perceptron():
    weights = {"h_w": random(24, 16), "h_b": random(24), "y_w": random(5, 24), "y_b": random(5)}
    net = core.Net("perceptron")
    net.FC([net.Relu(net.FC(["x", "h_w", "h_b"], "h"), "active"), "y_w", "y_b"], "y")
    return weights, net


def branching():
    net, then, otherwise = (core.Net(name) for name in ("branching", "then", "else"))
    net.GT([net.SumElements("x"), net.Const(0.0)], "is_positive")
    then.Mul(["x", "w"], "y")
    otherwise.Sub(["x", "w"], "y")
    net.If("is_positive", [], then_net=then.Proto(), else_net=otherwise.Proto())
    net.Proto().external_output.append("y")
    return {"w": random(16)}, net


def convolutional():
    model = model_helper.ModelHelper("convolutional")
    x = model.net.Reshape("x", 2, shape=(1, 16, -1, 1))[0]
    x = brew.spatial_bn(model, brew.conv(model, x, "c", 16, 8, 3, pad=1), "n", 8, is_test=True)
    brew.softmax(model, brew.dropout(model, brew.relu(model, x, x), x, is_test=True), "y")
    workspace.RunNetOnce(model.param_init_net)
    return {name: workspace.FetchBlob(name) for name in workspace.Blobs()}, model.net


def recurrent():
    model = model_helper.ModelHelper("recurrent")
    x = model.net.ExpandDims("x", dims=[1])
    model.net.Copy(rnn_cell.LSTM(model, x, None, None, 16, 8, scope="lstm")[0], "y")
    workspace.RunNetOnce(model.param_init_net)
    return {name: workspace.FetchBlob(name) for name in workspace.Blobs()}, model.net


def looping():
    net, test, body = (core.Net(name) for name in ("looping", "test", "body"))
    net.Copy("x", "y")
    net.Const(True, "goes_on")
    test.LT([test.SumSqrElements("y"), test.Const(1e5)], "goes_on")
    body.Mul(["y", "w"], "y")
    net.While("goes_on", [], cond_net=test.Proto(), loop_net=body.Proto())
    net.Copy("y", "result")
    return {"w": np.full(16, 1.5, np.float32)}, net


def counting():
    net = core.Net("counting")
    net.Add(["total", "x"], "total")
    return {"total": np.zeros(1, np.float32)}, net


def at_once(monkeypatch, predictor, batches):
    """Each call waits within its run until all have got that far."""
    barrier, run = threading.Barrier(len(batches), timeout=60), CompiledNet.run
    nested = threading.local()

    def meeting(net, times=1):
        if not vars(nested):
            nested.has_met = True
            barrier.wait()
        run(net, times)

    with monkeypatch.context() as patch, ThreadPoolExecutor(len(batches)) as pool:
        patch.setattr(CompiledNet, "run", meeting)
        return list(pool.map(lambda x: predictor.run([x])[0], batches))


def calls_of(monkeypatch, owner, name):
    """A list that gains the object of each call of this method."""
    calls, method = [], getattr(owner, name)

    def noting(self, *arguments):
        calls.append(self)
        return method(self, *arguments)

    monkeypatch.setattr(owner, name, noting)
    return calls


@pytest.mark.parametrize("model", [perceptron, branching, convolutional, recurrent, looping])
def test_calls_overlap_and_give_the_bits_of_a_lone_call(monkeypatch, model):
    parts, rng = model(), np.random.default_rng(0)
    shared, alone = workspace.Predictor(*parts), workspace.Predictor(*parts)
    shared.run([random(1, 16)])
    for most in 2, 9, 40, 200, 30, 200:
        batches = [rng.standard_normal((n, 16), np.float32) for n in rng.integers(1, most, 3)]
        for x, y in zip(batches, at_once(monkeypatch, shared, batches)):
            assert np.array_equal(y, alone.run([x])[0])


def test_a_lane_keeps_to_its_own_room_when_another_needs_more():
    weights, net = perceptron()
    net.FC([net.Concat([net.FC(["x", "h_w", "h_b"]), "y"], 2, axis=1)[0], "z_w", "y_b"], "z")
    weights["z_w"] = random(5, 29)
    predictor, alone = (workspace.Predictor(weights, net) for _ in range(2))
    for rows in 33, 34:
        predictor.run([random(rows, 16)])
    (lanes,) = (setup.lanes for setup in predictor._setups.values())
    for rows in 48, 60, 400, 500:
        x, small = random(rows, 16), lanes._borrow()
        predictor.run([x])
        lanes._idle.clear()
        lanes._idle.append(small)
        assert np.array_equal(predictor.run([x])[0], alone.run([x])[0])


def test_threads_share_what_is_compiled_and_prepacked(monkeypatch):
    predictor, x = workspace.Predictor(*convolutional()), random(8, 16)
    refreshed = calls_of(monkeypatch, PrepackedWeights, "refresh")
    predictor.run([x])
    first, compiled = (
        {id(w._result) for w in refreshed},
        calls_of(monkeypatch, CompiledNet, "trace"),
    )
    at_once(monkeypatch, predictor, [x] * 3)
    assert len(set(refreshed)) == 3 * len(first) > 0
    assert {id(weights._result) for weights in refreshed} == first and not compiled


def test_threads_that_have_gone_leave_no_memory(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    predictor, x = workspace.Predictor(*perceptron()), random(8, 16)
    predictor.run([x])
    ran = calls_of(monkeypatch, BoundSegment, "run")
    for _ in range(4):
        at_once(monkeypatch, predictor, [x] * 6)
    bindings = weakref.WeakSet(ran)
    ran.clear()
    gc.collect()
    assert 2 <= len(bindings) <= 3  # the idle ones, and the first


def test_a_net_with_state_counts_every_call():
    predictor, one = workspace.Predictor(*counting()), np.ones(1, np.float32)

    def client(number):
        return predictor.run([one], ["total", "x"][: 1 + number % 2])[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(client, range(400))) == list(range(1, 401))


def test_state_in_an_output_or_a_random_stream_goes_on():
    def count(inputs, outputs):
        outputs[0].feed(outputs[0].data + 1)

    net = core.Net("drawing")
    net.AddExternalOutput(net.Python(count)([], "count"))
    net.AddExternalOutput(net.UniformFill("x", "drawn", random_seed=1))
    predictor = workspace.Predictor({"count": np.int64([10])}, net)
    with ThreadPoolExecutor(4) as pool:
        counts, drawn = zip(*pool.map(lambda _: predictor.run([random(4)]), range(100)))
    assert sorted(np.concatenate(counts)) == list(range(11, 111))
    assert len({each.tobytes() for each in drawn}) == 100


def test_calls_take_turns_in_a_users_own_operator():
    inside = threading.Lock()

    class NotThreadSafe(Operator):
        def run(self, x):
            is_alone = inside.acquire(blocking=False)
            time.sleep(0.001)
            if is_alone:
                inside.release()
            return np.array(is_alone)

    net = core.Net("own")
    net.NotThreadSafe("x", "y")
    try:
        predictor = workspace.Predictor({}, net)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: predictor.run([random(1)])[0], range(40)))
    finally:
        del OPERATORS["NotThreadSafe"]


def test_intermediate_blobs():
    weights, net = perceptron()
    net.Sqr("y_b", "folded")
    net.AddExternalOutput("y")
    predictor, x = workspace.Predictor(weights, net), random(3, 16)
    hidden = x.astype(np.float64) @ weights["h_w"].T + weights["h_b"]
    expected = {"h": hidden, "active": hidden.clip(0), "x": x, "folded": weights["y_b"] ** 2}
    expected |= {"y": hidden.clip(0) @ weights["y_w"].T + weights["y_b"], "h_w": weights["h_w"]}
    for name, value in expected.items():
        assert_close(predictor.run([x], name)[0], value, 1e-4)
    for got, value in zip(predictor.run({"x": x}, expected), expected.values(), strict=True):
        assert_close(got, value, 1e-4)
    assert_close(predictor.run([x])[0], expected["y"], 1e-4)
    with pytest.raises(Error, match=r'no blob "activ"\. Did you mean "active"'):
        predictor.run([x], ["activ"])


def test_no_caller_can_ask_for_anothers_input():
    net = core.Net("deploy")
    net.AddExternalInput("x", "label")
    net.Relu("x", "y")
    predictor, x = workspace.Predictor({}, net), random(2)
    assert predictor.run({"x": x, "label": np.int32([7])}, "label") == [7]
    with pytest.raises(Error, match="label"):
        predictor.run({"x": x}, "label")


def pickled(predictor):
    return pickle.loads(pickle.dumps(predictor))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_starts_from_the_present_state_and_goes_its_own_way(duplicate):
    original, one = workspace.Predictor(*counting()), np.ones(1, np.float32)
    original.run([one])
    second = duplicate(original)
    assert (second.run([10 * one]), original.run([one])) == ([11], [2])


@pytest.mark.parametrize("model", [perceptron, branching])
def test_a_pickle_holds_nothing_of_a_call(model):
    predictor, secret = workspace.Predictor(*model()), np.full((1, 16), 1234.5, np.float32)
    (y,) = predictor.run([secret])
    data = pickle.dumps(predictor)
    assert secret.tobytes() not in data and y.tobytes() not in data
    assert np.array_equal(pickle.loads(data).run([secret])[0], y)


def doubled(inputs, outputs):
    outputs[0].feed(2 * inputs[0].data)


def test_a_spawned_process_gets_the_model_with_its_functions():
    net = core.Net("python")
    net.Python(doubled)("w", "y")
    predictor = workspace.Predictor({"w": np.float32([21])}, net)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(predictor.run, []).result() == [42]


def test_a_blob_that_is_no_tensor_is_not_pickled():
    init, net = core.Net("init"), core.Net("counted")
    net.CountUp(init.CreateCounter([], "counter"), "count")
    with pytest.raises(Error, match='blob "counter" holds no tensor'):
        pickle.dumps(workspace.Predictor(init, net))
