import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import brew, core, memonger
from blobgraph.model_helper import ModelHelper
from blobgraph.workspace import Workspace
from tests.support import assert_close, random

DEPTH, BATCH, WIDTH = 12, 4096, 16
BLOB_BYTES = BATCH * WIDTH * 4


def tower():
    model, blob = ModelHelper("tower"), "x"
    for layer in range(DEPTH):
        blob = brew.tanh(model, brew.fc(model, blob, f"fc{layer}", WIDTH, WIDTH), f"tanh{layer}")
    model.net.SumElements(blob, "loss")
    model.param_init_net.set_rand_seed(1)
    return model


def peak_and_result(model, net, result):
    for is_measured in (False, True):  # the first round loads the kernels
        ws = Workspace()
        ws.RunNetOnce(model.param_init_net)
        ws.FeedBlob("x", random(BATCH, WIDTH))
        if is_measured:
            tracemalloc.start()
        ws.RunNetOnce(net)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, ws.FetchBlob(result)


def assert_saves(model, optimized, result, blobs):
    before, want = peak_and_result(model, model.net, result)
    after, got = peak_and_result(model, optimized, result)
    assert_close(got, want)
    assert before - after > blobs * BLOB_BYTES


@pytest.mark.parametrize(("share_activations", "blobs"), [(False, 18), (True, 26)])
def test_sharing_gradients_saves_memory(share_activations, blobs):
    model = tower()
    model.AddGradientOperators(["loss"])
    shared = memonger.share_grad_blobs(
        model.net, ["loss"], model.param_to_grad.values(), "", share_activations=share_activations
    )
    assert_saves(model, shared, "fc0_w_grad", blobs)


INFERENCE = [
    lambda net, kept: memonger.optimize_inference_for_dag(net, kept),
    lambda net, kept: memonger.optimize_inference_fast(net.Proto(), kept),
    lambda net, kept: memonger.release_blobs_when_used(net.Proto(), kept),
]


@pytest.mark.parametrize("optimize", INFERENCE)
def test_inference_needs_only_a_few_activations(optimize):
    model = tower()
    assert_saves(model, optimize(model.net, ["x", "loss"]), "loss", 2 * DEPTH - 6)


def test_only_the_given_scope_is_shared():
    net = core.Net("net")
    for scope in ("gpu_1", "gpu_10"):
        with core.NameScope(scope):
            net.AddGradientOperators([net.Tanh(net.Tanh(net.Tanh("x", "a"), "b"), "c")])
    shared = memonger.share_grad_blobs(net, [], ["gpu_1/x_grad"], "gpu_1", ["gpu_1/b_grad"])
    written = {name for op in shared.op for name in op.output}
    assert {"gpu_1/x_grad", "gpu_1/b_grad", "gpu_10/a_grad"} <= written
    assert "gpu_1/a_grad" not in written


@pytest.mark.parametrize("optimize", INFERENCE)
@given(st.lists(st.tuples(*[st.sampled_from("abcdefg")] * 3), min_size=1, max_size=12))
def test_results_and_state_are_unchanged_over_two_runs(optimize, wiring):
    net = core.Net("net")
    for left, right, output in wiring:
        net.Sub([left, right], output)
    result, outcomes = wiring[-1][2], []
    for version in (net.Proto(), optimize(net, [result])):
        ws = Workspace()
        for seed, name in enumerate("abcdefg"):
            ws.FeedBlob(name, random(3, seed=seed, dtype=np.float64))
        ws.CreateNet(version)
        ws.RunNet(version, 2)
        outcomes.append(ws.FetchBlob(result))
    assert_close(*outcomes)
