"""cuBLAS, cuDNN and TF32, what is fused into products, and the choice among the routes."""

import gc
import importlib
import itertools
import json
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.backends.cuda import autotune, libraries
from blobgraph.backends.cuda.cudnn import Cudnn
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.backends.interface import Buffer, Storage
from blobgraph.errors import BlobgraphWarning, Error
from blobgraph.ops.cuda.math import blas
from blobgraph.ops.cuda.nn import routes
from blobgraph.runtime.profile import profile
from blobgraph.workspace import Workspace
from tests.cuda.layouts import compare_devices
from tests.cuda.support import CPU, GPU, check_kernel, given, operator_on_gpu, plain_results
from tests.cuda.test_products import check_with_gradient, convolutions, dense_inputs, sizes
from tests.support import assert_close, random

ROUTES = ["own", "cuBLAS", "cuBLAS by sample", "cuDNN 1"]
X, W, BIAS = random(2, 4, 7, 7), random(6, 4, 3, 3), random(6)


@pytest.fixture(autouse=True)
def fresh_autotuning(cupy, monkeypatch, tmp_path):
    monkeypatch.setattr(routes, "LEAST_TUNED_FLOPS", 0)
    monkeypatch.setattr(routes, "_MOST_REPEATS", 1)
    monkeypatch.setattr(autotune, "_SAMPLES", 1)
    monkeypatch.setattr(autotune, "_rankings", {})
    monkeypatch.setattr(autotune, "_attempts", Counter())
    monkeypatch.setattr(autotune, "_folder", lambda: tmp_path)


@pytest.fixture
def costs(standin, monkeypatch):
    """What a call of each library costs in autotuning. A kernel costs 1."""
    finder = importlib.import_module("cuda.pathfinder")
    monkeypatch.setattr(finder, "costs", {"cublas": 100, "cudnn": 100})
    return finder.costs


@contextmanager
def preferring(name):
    """Gives the names of the routes that have been taken."""
    taken, launch = set(), routes.launch_product
    with (
        patch.object(routes, "_ranking", lambda gpu, product, offered, _: {name} & offered.keys()),
        patch("blobgraph.ops.cuda.nn.convolution.launch_product") as spy,
    ):
        spy.side_effect = lambda *arguments: taken.add(route := launch(*arguments)) or route
        yield taken


def route_of(ws, net):
    return profile(ws.created_net(net), 1)[0].kernel.split(maxsplit=2)[2]


def conv_route(x=X, **arguments):
    ws, net = operator_on_gpu("Conv", [x, W], kernel=3, **arguments)
    route = route_of(ws, net)
    assert_close(ws.FetchBlob("y0"), plain_results(net, [x, W])[0], 1e-4)
    return route


@pytest.mark.parametrize("op_type", ["FC", "FCTransposed"])
@given(sizes, sizes, sizes)
def test_dense_layers_through_cublas(op_type, rows, inputs, outputs):
    x, w, bias = dense_inputs(rows, inputs, outputs)
    with preferring("cuBLAS") as taken:
        check_with_gradient(op_type, [x, w if op_type == "FC" else w.T, bias], 3)
    assert taken == {"cuBLAS"}


@pytest.mark.parametrize("route", ["own", "cuBLAS"])
@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
@pytest.mark.parametrize(("op_type", "batch"), [("MatMul", ()), ("BatchMatMul", (2, 3))])
def test_products_of_matrices(route, trans_a, trans_b, op_type, batch):
    a, b = random(*batch, 4, 7), random(*batch, 7, 5)
    inputs = [x.swapaxes(-1, -2) if flip else x for x, flip in ((a, trans_a), (b, trans_b))]
    with preferring(route) as taken:
        (y,) = check_kernel(op_type, inputs, trans_a=trans_a, trans_b=trans_b)
    assert taken == {route}
    assert_close(y, a @ b)


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@given(data=st.data())
def test_convolutions_through_cublas(op_type, data):
    inputs, arguments = data.draw(convolutions(op_type))
    with preferring("cuBLAS") as taken:
        check_with_gradient(op_type, inputs, len(inputs), **arguments)
    assert taken == {"cuBLAS"}


@given(
    st.integers(1, 3), st.integers(1, 3), st.integers(0, 1), st.integers(1, 3), st.integers(1, 40)
)
def test_convolutions_through_cublas_by_sample(kernel, stride, pad, inputs, outputs):
    tensors = [random(3, inputs, 5, 30), random(outputs, inputs, kernel, kernel), random(outputs)]
    with preferring("cuBLAS by sample") as taken:
        check_with_gradient("Conv", tensors, 3, kernel=kernel, stride=stride, pad=pad)
    assert taken == {"cuBLAS by sample"}


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@given(data=st.data())
def test_convolutions_through_cudnn(standin, op_type, data):
    is_even = data.draw(st.booleans())
    inputs, arguments = data.draw(convolutions(op_type, is_padded_evenly=is_even))
    with preferring("cuDNN 1") as taken:
        check_with_gradient(op_type, inputs, len(inputs), **arguments)
    assert taken == {"cuDNN 1"} or not is_even or any(arguments.get("adjs", ()))


@pytest.mark.parametrize(
    ("route", "x", "order"),
    [
        ("cuBLAS", random(1, 4, 5, 5), "NCHW"),
        ("cuBLAS", random(3, 5, 5, 4), "NHWC"),
        ("cuBLAS by sample", random(3, 4, 5, 5), "NCHW"),
    ],
)
def test_pointwise_convolutions_copy_nothing(standin, route, x, order):
    w = random(6, 4, 1, 1) if order == "NCHW" else random(6, 1, 1, 4)
    standin.launches.clear()
    with preferring(route):
        check_with_gradient("Conv", [x, w], 2, kernel=1, order=order)
    assert "repack" not in standin.launches
    assert sum(n for name, n in standin.launches.items() if name.startswith("cublas")) == 3


def test_patches_that_would_take_too_much_memory_are_not_copied(monkeypatch):
    monkeypatch.setattr(blas, "MOST_COPIED", 100)
    with preferring("cuBLAS"):
        assert conv_route() == "own"


def residual_block(device, order, group, keep):
    ws, net = Workspace(), core.Net("block")
    blobs = {"x": random(2, 6, 7, 7), "w": random(6, 6 // group, 3, 3), "b": BIAS}
    blobs |= {name: random(6, seed=seed) for seed, name in enumerate(["scale", "bias", "mean"], 1)}
    blobs["x"][0, 0, 0, 0], blobs["variance"] = np.nan, 1 + random(6) ** 2
    for name, array in blobs.items():
        is_turned = array.ndim == 4 and order == "NHWC"
        home = CPU if name in ("w", "scale") else device
        ws.FeedBlob(name, np.moveaxis(array, 1, -1) if is_turned else array, home)
    with core.DeviceScope(device):
        net.Conv(["x", "w", "b"], "c", kernel=3, pad=1, group=group, order=order)
        net.SpatialBN(["c", "scale", "bias", "mean", "variance"], "n", is_test=1, order=order)
        net.Clip(net.Sum(["n", "x"], "s"), "y", min=0.0, max=6.0)
    ws.CreateNet(net, keep=keep)
    ws.RunNet(net, 2)
    ws.FeedBlob("mean", BIAS)  # what was folded must follow
    ws.RunNet(net)
    return ws, net


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("order", "group"), [("NCHW", 1), ("NHWC", 2), ("NCHW", 6)])
def test_batch_norm_residual_and_bounds_are_fused(route, order, group):
    with preferring(route):
        ws, net = residual_block(GPU, order, group, keep=["y"])
    kernels = [timing.kernel for timing in profile(ws.created_net(net), 1)]
    assert kernels[1:] == ["fused into Conv"] * 3
    assert_close(ws.FetchBlob("y"), residual_block(CPU, order, group, None)[0].FetchBlob("y"))


@pytest.mark.parametrize("route", ["own", "cuBLAS", "cuDNN 1"])
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_volumes_take_every_route_with_an_epilogue(route, op_type):
    def build(net):
        c = getattr(net, op_type)(["x", "w", "b"], "c", pad=1, group=2)
        net.AddGradientOperators({net.Relu(net.Sum([c, "skip"], "s"), "y"): "dy"})

    blobs = {name: random(2, 6, 3, 4, 5, seed=i) for i, name in enumerate(["x", "skip", "dy"])}
    blobs |= {"w": random(6, 3, 3, 3, 3), "b": BIAS}
    with preferring(route) as taken:
        compare_devices(build, blobs, keep=["y", "x_grad", "w_grad", "b_grad"])
    assert route in taken


@pytest.mark.parametrize("route", ["cuBLAS", "cuDNN 1"])
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_tf32_rounds_more_and_puts_the_channels_last(standin, monkeypatch, route, op_type):
    monkeypatch.setenv("BLOBGRAPH_TF32", "1")
    x = X if op_type == "Conv" else random(2, 6, 7, 7)
    y = random(2, 6, 5, 5) if op_type == "Conv" else random(2, 4, 9, 9)
    for kind, inputs, outputs in ((op_type, [x, W], 1), (f"{op_type}Gradient", [x, W, y], 3)):
        with preferring(route):
            ws, net = operator_on_gpu(kind, inputs, outputs, kernel=3)
            ws.RunNet(net)
        for index, want in enumerate(plain_results(net, inputs)):
            assert_close(ws.FetchBlob(f"y{index}"), want, 2e-3)
        assert np.abs(ws.FetchBlob(f"y{index}") - want).max() > 1e-4
        assert ws.blob(f"y{index}").contents().form.layout.name == "CHANNELS_LAST"


@pytest.mark.parametrize(
    ("switched_off", "route"),
    [([], "cuDNN"), (["CUDNN"], "cuBLAS"), (["CUDNN", "CUBLAS"], "own")],
)
def test_without_autotuning_the_order_is_fixed(monkeypatch, switched_off, route):
    for name in ["CUDA_TUNING", *switched_off]:
        monkeypatch.setenv(f"BLOBGRAPH_{name}", "0")
    assert conv_route().startswith(route)
    assert not autotune._rankings


def test_without_own_kernels_only_the_libraries_use_the_gpu(monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CUDA_KERNELS", "0")
    assert conv_route() != "own"
    ws, net = operator_on_gpu("Relu", [X])
    assert profile(ws.created_net(net), 1)[0].kernel.startswith("cpu")


def test_uneven_padding_falls_back_from_cudnn(monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    assert conv_route(pads=[0, 1, 2, 1]).startswith("cuBLAS")


def test_missing_libraries_leave_our_own_kernels(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_LACKS", "cublas cudnn")
    monkeypatch.setattr(libraries, "_has_wheel", lambda _: False)
    monkeypatch.setattr(open_gpu(0), "_libraries", {})
    assert conv_route() == "own"


@pytest.mark.parametrize("fault", ["UNKNOWN", "DAMAGED", "LACKS"])
def test_an_installed_library_is_not_dropped_in_silence(standin, monkeypatch, tmp_path, fault):
    if fault == "LACKS":  # as when the wheel is there, but not those that it depends on
        (tmp_path / "nvidia_cudnn_cu13-9.12.dist-info").mkdir()
        monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv(f"STANDIN_{fault}", "cudnn")
    monkeypatch.setattr(open_gpu(0), "_libraries", {})
    with pytest.warns(BlobgraphWarning, match="cudnn did not load.*cuda-pathfinder>=1.7"):
        assert not conv_route().startswith("cuDNN")


def test_a_library_that_does_not_start_is_one_warning(standin, monkeypatch):
    def fail(self, gpu):
        raise Error("cudnnCreate failed.")

    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", "0")
    monkeypatch.setattr(Cudnn, "__init__", fail)
    monkeypatch.setattr(open_gpu(0), "_libraries", {})
    with pytest.warns(BlobgraphWarning, match="cudnnCreate failed"):
        conv_route()
    assert conv_route().startswith("cuBLAS")


@pytest.mark.parametrize(
    ("cheap", "route"), [("cudnn", "cuDNN"), ("cublas", "cuBLAS"), ("", "own")]
)
def test_the_fastest_route_wins(costs, cheap, route):
    costs[cheap] = -5
    assert conv_route().startswith(route)


def test_a_route_that_is_wrong_is_dropped(costs, monkeypatch, tmp_path):
    costs["cudnn"] = -5
    model = importlib.import_module("cuda.cudnn")
    monkeypatch.setattr(model, "as_multiplied", lambda array, _: array * 1.001)
    assert conv_route() == "own"
    (record,) = tmp_path.glob("*.json")
    assert "It is off by" in json.loads(record.read_text())["out"]["cuDNN 1"]


@pytest.mark.parametrize("tuning", ["0", "1"])
def test_cudnn_keeps_a_nan_within_its_windows(costs, monkeypatch, tuning):
    monkeypatch.setenv("BLOBGRAPH_CUDA_TUNING", tuning)
    costs["cudnn"] = -5
    x, dy = X.copy(), random(2, 6, 5, 5)
    x[1, 2, 0, 6] = dy[0, 3, 4, 0] = np.nan
    assert conv_route(x).startswith("cuDNN")
    ws, net = operator_on_gpu("ConvGradient", [x, W, dy], 3, kernel=3)
    assert route_of(ws, net) == "cuDNN 1"
    check_kernel("ConvGradient", [x, W, dy], 3, kernel=3)


def test_a_route_that_spreads_a_nan_is_dropped(costs, monkeypatch, tmp_path):
    costs["cudnn"] = -5
    monkeypatch.setattr(importlib.import_module("cuda.cudnn").FORWARD, "special", (0, 1, 2))
    assert conv_route() == "own"
    (record,) = tmp_path.glob("*.json")
    assert "one NaN" in json.loads(record.read_text())["out"]["cuDNN 1"]


def test_a_route_whose_sums_drift_is_dropped(costs, monkeypatch, tmp_path):
    def one_by_one(left, right):
        terms = left[..., None] * right[:, None]
        return np.cumsum(terms, axis=2, dtype=np.float32)[:, :, -1]

    costs["cublas"] = -5
    monkeypatch.setattr(importlib.import_module("cuda.cublas"), "matmul", one_by_one)
    assert route_of(*operator_on_gpu("FC", dense_inputs(1, 1 << 20, 1))) == "own"
    (record,) = tmp_path.glob("*.json")
    assert "equal numbers" in json.loads(record.read_text())["out"]["cuBLAS"]


@pytest.mark.parametrize(
    ("name", "status", "only_in_capture"),
    [("cuDNN", 4004, False), ("cuDNN", 3009, False), ("cuBLAS", 3, False), ("cuDNN", 3000, True)],
)
def test_a_passing_failure_is_not_remembered(costs, tmp_path, name, status, only_in_capture):
    costs[name.lower()] = -5
    library, stream = importlib.import_module(f"cuda.{name.lower()}").library, open_gpu(0).stream
    with patch.object(
        library, "failure", lambda: status * bool(stream.native.capturer or not only_in_capture)
    ):
        assert conv_route() == "own"
    assert not list(tmp_path.glob("*.json"))
    assert conv_route().startswith(name)


@pytest.mark.parametrize(("status", "tries"), [(3000, 1), (4004, 3)])
def test_a_lasting_failure_ends_the_retries(costs, monkeypatch, tmp_path, status, tries):
    monkeypatch.setattr(importlib.import_module("cuda.cudnn").library, "failure", lambda: status)
    with patch.object(autotune, "_tune", wraps=autotune._tune) as hold:
        assert {conv_route() for _ in range(4)} == {"own"}
    assert hold.call_count == tries
    assert bool(list(tmp_path.glob("*.json"))) == (status == 3000)


def test_autotuning_gives_its_memory_back(standin):
    def fail(buffers):
        raise Error("It is out of memory.")

    def copy(buffers):
        gpu = buffers[0].storage.device
        stops = buffers[0], Buffer(Storage(gpu, 4 * 99), buffers[0].dtype), buffers[1]
        return [gpu.copy(*leg, 4 * 99) for leg in itertools.pairwise(stops)]

    pool, candidates = standin.get_default_memory_pool(), {"copy": copy, "fail": fail}
    gc.collect()
    pool.free_all_blocks()
    assert autotune.ranking(open_gpu(0), "a test", autotune.Choice(candidates, [99, 99], 0, 1)) == [
        "copy"
    ]
    gc.collect()
    assert pool.free_bytes() == 0


@pytest.mark.parametrize("damage", [None, b"", b"[]", b'{"ms": 3}', b'{"ms": {"other": 1}}'])
def test_later_processes_reuse_the_autotuned_ranking(costs, tmp_path, damage):
    assert conv_route() == "own"
    costs["cudnn"] = -5
    autotune._rankings.clear()
    if damage is not None:
        next(tmp_path.glob("*.json")).write_bytes(damage)
    assert conv_route().startswith("own" if damage is None else "cuDNN")


def test_of_two_processes_that_autotune_the_first_to_end_decides(costs, monkeypatch, tmp_path):
    assert conv_route() == "own"
    (record,) = tmp_path.glob("*.json")
    outcome, time = record.read_bytes(), autotune._Bench.time
    record.unlink()
    autotune._rankings.clear()
    costs["cudnn"] = -5
    monkeypatch.setattr(
        autotune._Bench, "time", lambda *a: record.write_bytes(outcome) and time(*a)
    )
    assert conv_route() == "own"
    assert record.read_bytes() == outcome


def test_similar_images_are_autotuned_once():
    for width in range(9, 15):
        conv_route(random(2, 4, 7, width))
    assert len(autotune._rankings) == 1


def test_little_work_is_not_autotuned(monkeypatch):
    monkeypatch.setattr(routes, "LEAST_TUNED_FLOPS", 1 << 22)
    check_kernel("FC", dense_inputs(16, 100, 10))
    assert not autotune._rankings
