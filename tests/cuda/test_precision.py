"""Lower precisions on the GPU: each route rounds as the CPU does, and takes half floats as such."""

import re

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cuda import autotune
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.workspace import Workspace
from tests import rounded_cases
from tests.compiler.test_precision import each_precision, lstm_results, trained
from tests.cuda.support import CPU, GPU, at_length, check_kernel
from tests.cuda.test_routes import costs, fresh_autotuning, preferring  # noqa: F401
from tests.rounded_cases import BITS, CASES
from tests.support import assert_close, random

HALVES = ["bfloat16", "float16"]
QUICK = "FC", "Conv", "pointwise", "ConvTranspose", "BatchMatMul", "broadcast"


@each_precision
@pytest.mark.parametrize("route", ["own", "cuBLAS", "cuDNN 1"])
@pytest.mark.parametrize(
    "case", [case if case in QUICK else pytest.param(case, marks=at_length) for case in CASES]
)
def test_every_route_rounds_as_documented(case, route, precision):
    with preferring(route) as taken:
        explanation = rounded_cases.check(case, precision, GPU)
    assert taken == {route if "Conv" in CASES[case][0] or route == "cuBLAS" else "own"}
    assert "cpu" not in explanation


@pytest.mark.parametrize("precision", HALVES)
@pytest.mark.parametrize(
    ("case", "route"), [("FC", "cuBLAS"), ("BatchMatMul", "cuBLAS"), ("Conv", "cuDNN 1")]
)
def test_the_libraries_are_given_half_floats(cupy, case, route, precision):
    ws, (net, _) = Workspace(), rounded_cases.net_for(case)
    net.RunAllOnGPU()
    for name, array in rounded_cases.blobs_for(case).items():
        ws.FeedBlob(name, array, GPU)
    ws.CreateNet(net, precision=precision)
    with preferring(route):
        steps = ws.created_net(net).segment_at(0).compiled.builder.steps
    calls = [step for step in steps if getattr(step.kernel, "name", "").startswith("cu")]
    assert [{buffer.dtype.name for buffer in call.arguments[:3]} for call in calls] == [
        {precision}
    ] * 3


@each_precision
@pytest.mark.parametrize(("library", "route"), [("cudnn", "cuDNN"), ("cublas", "cuBLAS")])
def test_autotuning_tries_the_routes_in_the_precision(costs, library, route, precision):  # noqa: F811
    costs[library] = -50
    assert re.search(f"{route}.* in {precision}", rounded_cases.check("Conv", precision, GPU))


def test_each_precision_is_autotuned_by_itself(costs):  # noqa: F811
    for precision in "float32", *BITS:
        rounded_cases.run("MatMul", rounded_cases.blobs_for("MatMul"), GPU, precision=precision)
    assert len(autotune._rankings) == 4 * 3


@pytest.mark.parametrize("precision", HALVES)
def test_a_library_that_refuses_leaves_the_same_results(costs, monkeypatch, precision):  # noqa: F811
    costs["cudnn"] = -50
    monkeypatch.setattr("cuda.cudnn.library.failure", lambda: 3000)
    assert "cuDNN" not in rounded_cases.check("Conv", precision, GPU)


@pytest.mark.parametrize("case", ["FC", "Conv"])
def test_a_gpu_without_bfloat16_gives_the_same_results(standin, monkeypatch, case):
    facts = standin.cuda.runtime.getDeviceProperties(0) | {"major": 7, "minor": 5}
    monkeypatch.setattr(standin.cuda.runtime, "getDeviceProperties", lambda _: facts)
    monkeypatch.setattr(open_gpu(0), "_facts", facts)
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    assert re.search("cu(BLAS|DNN)", rounded_cases.check(case, "bfloat16", GPU))


@pytest.mark.parametrize("route", ["cuBLAS", "cuDNN 1"])
def test_tf32_is_off_by_default(route):
    with preferring(route) as taken:
        check_kernel("Conv", [random(2, 8, 5, 5), random(4, 8, 3, 3)], kernel=3)
    assert taken == {route}


@each_precision
def test_a_training_step_is_that_of_the_cpu(monkeypatch, precision):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    on_gpu, on_cpu = (trained(precision, 3, keep=["loss"], device=d)[2] for d in (GPU, CPU))
    for got, want in zip(on_gpu, on_cpu):
        assert_close(got, want, 2.0 ** -BITS[precision])


@pytest.mark.parametrize("case", ["FC", "Conv"])
def test_float16_scales_each_sample_by_itself(monkeypatch, case):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    rounded_cases.check_uneven_samples(case, GPU)


def test_activations_are_stored_only_in_half_precision(monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    ws, net = Workspace(), core.Net("deep")
    ws.FeedBlob("x", random(2, 8, 6, 6), GPU)
    ws.FeedBlob("w", random(8, 8, 3, 3), GPU)
    ws.FeedBlob("b", random(8), GPU)
    with core.DeviceScope(GPU):
        x = "x"
        for layer in range(3):
            x = net.Relu(net.Conv([x, "w", "b"], f"c{layer}", pad=1), f"r{layer}")
        net.AddGradientOperators([net.SumSqrElements(x, "loss")])
    ws.CreateNet(net, keep=["w_grad"], precision="bfloat16")
    offsets = ws.created_net(net).segment_at(0).compiled.memory.offsets
    images = [each.form for each in offsets if each.form and each.form.spec.shape == (2, 8, 6, 6)]
    assert {form.spec.dtype.name for form in images} == {"bfloat16"}


@at_length
@each_precision
def test_a_recurrent_net_is_that_of_the_cpu(monkeypatch, precision):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    for got, want in zip(*(lstm_results(precision, device)[1] for device in (GPU, CPU))):
        assert_close(got, want, 2.0 ** (1 - BITS[precision]))


def test_a_model_in_float16_takes_the_libraries_too():
    ws, net = Workspace(), core.Net("half")
    x, w = np.float16(random(2, 4, 5, 5)), np.float16(random(6, 4, 1, 1))
    ws.FeedBlob("x", x, GPU)
    ws.FeedBlob("w", w, GPU)
    net.Relu(net.Conv(["x", "w"], "c"), "y")
    net.RunAllOnGPU()
    ws.CreateNet(net, keep=["y"])
    with preferring("cuDNN 1") as taken:
        ws.RunNet(net)
    want = np.einsum("nchw,mc->nmhw", np.float64(x), np.float64(w[..., 0, 0])).clip(0)
    assert taken == {"cuDNN 1"}
    assert_close(np.float64(ws.FetchBlob("y")), want, 1e-3)
