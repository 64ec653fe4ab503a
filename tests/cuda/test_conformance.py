"""Recorded behaviour of real Caffe2, on the stand-in, which counts what it launches."""

import json

import pytest

from tests.cuda.support import at_length, on_standin
from tests.support import SHARED, needs_shared, run_python

pytestmark = [needs_shared, pytest.mark.usefixtures("compiler")]

SOME_KERNELS = {
    *("contract", "contract_thin", "add_parts", "sum_channels", "momentum_update"),
    *("max_pool", "max_pool_gradient", "softmax_loss", "softmax_loss_gradient"),
}
# For each route, the switches that lead to it and what it launches.
ROUTES = {
    "own": (["CUDNN", "CUBLAS"], ("contract", "channelwise")),
    "cuBLAS": (["CUDA_TUNING", "CUDNN"], ("cublas", "channelwise")),
    "cuDNN": (["CUDA_TUNING"], ("cudnn",)),
}


def run_cases(folder, route, *selection):
    """The number of cases, all of which hold, and each kernel's launches."""
    report = folder / "launches.json"
    switches = {f"BLOBGRAPH_{name}": "0" for name in ROUTES[route][0]}
    arguments = SHARED / "conformance/run.py", "--device", "cuda", "-v", *selection
    done = run_python(*arguments, env=on_standin(STANDIN_LAUNCHES=str(report), **switches))
    assert "Stand-in:" not in done.stderr
    return int(done.stdout.split()[0]), json.loads(report.read_text())


def test_the_first_tier(tmp_path):
    _, launches = run_cases(tmp_path, "own", "--tier", "1")
    assert launches.keys() >= SOME_KERNELS


@at_length
def test_the_second_tier(tmp_path):
    run_cases(tmp_path, "cuDNN", "--tier", "2")


@pytest.mark.parametrize(
    "route",
    [pytest.param("own", marks=at_length), "cuBLAS", pytest.param("cuDNN", marks=at_length)],
)
def test_the_convolutions_on_each_route(tmp_path, route):
    cases, launches = run_cases(tmp_path, route, "Conv", "ConvTranspose")
    assert sum(n for name, n in launches.items() if name.startswith(ROUTES[route][1])) >= cases
