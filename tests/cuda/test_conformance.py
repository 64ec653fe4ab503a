"""Recorded behaviour of real Caffe2, on a GPU or on the stand-in, which counts launches."""

import json

import pytest

from tests.cuda.support import at_length, on_standin
from tests.support import SHARED, needs_shared, run_python

pytestmark = needs_shared

RUN = SHARED / "conformance/run.py", "--device", "cuda", "-v"
RANDOM_NETS = "autograd|hazards"  # their cases need over a thousand kernels of their own
SOME_KERNELS = {
    *("contract", "contract_thin", "add_parts", "sum_channels", "generated"),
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
    done = run_python(*RUN, *selection, env=on_standin(STANDIN_LAUNCHES=str(report), **switches))
    assert "Stand-in:" not in done.stderr
    return int(done.stdout.split()[0]), json.loads(report.read_text())


def test_the_first_two_tiers(standin, tmp_path):
    _, launches = run_cases(tmp_path, "own", "--tier", "2", f"(?!{RANDOM_NETS}).*")
    assert launches.keys() >= SOME_KERNELS


@at_length
def test_the_random_nets(standin, tmp_path):
    cases, launches = run_cases(tmp_path, "own", RANDOM_NETS)
    assert launches["generated"] >= cases > 0


@at_length
@pytest.mark.parametrize("route", ["cuBLAS", "cuDNN"])
def test_the_convolutions_through_the_libraries(standin, tmp_path, route):
    cases, launches = run_cases(tmp_path, route, "Conv", "ConvTranspose")
    assert sum(n for name, n in launches.items() if name.startswith(ROUTES[route][1])) >= cases


@pytest.mark.parametrize("tuning", ["1", "0"])
def test_the_first_two_tiers_on_a_real_gpu(is_real, tuning):
    """With tuning, layers as small as these take our own kernels; without, the libraries."""
    if not is_real:
        pytest.skip("needs a GPU, and --device cuda")
    run_python(*RUN, "--tier", "2", env={"BLOBGRAPH_CUDA_TUNING": tuning})
