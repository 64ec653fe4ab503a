"""Recorded behaviour of real Caffe2, on the stand-in, which counts what it launches."""

import json

import pytest

from tests.cuda.support import on_standin
from tests.support import SHARED, needs_shared, run_python

pytestmark = [needs_shared, pytest.mark.usefixtures("compiler")]

WITH_GRADIENTS = [
    *("max_pool", "average_pool"),
    *("softmax", "softmax_loss", "cross_entropy"),
]
OTHERS = [
    *(
        "contract",
        "contract_thin",
        "add_parts",
        "sum_channels",
        "sum_totals",
        "map_one",
        "momentum_update",
    ),
    *("fill", "top_hits", "increment", "stepped_rate", "inverse_rate", "polynomial_rate"),
]


def run_cases(folder, *selection):
    """The number of cases, all of which hold, and each kernel's launches."""
    report = folder / "launches.json"
    arguments = SHARED / "conformance/run.py", "--device", "cuda", "-v", *selection
    done = run_python(*arguments, env=on_standin(STANDIN_LAUNCHES=str(report)))
    return int(done.stdout.split()[0]), json.loads(report.read_text())


def test_the_first_tier(tmp_path):
    _, launches = run_cases(tmp_path, "--tier", "1")
    gradients = [f"{name}_gradient" for name in WITH_GRADIENTS]
    assert launches.keys() >= {*WITH_GRADIENTS, *gradients, *OTHERS}


@pytest.mark.parametrize("group", ["FC", "Conv"])
def test_each_user_of_the_shared_product_launches_it(tmp_path, group):
    cases, launches = run_cases(tmp_path, group)
    assert (
        launches.get("contract", 0) + launches.get("contract_thin", 0) >= 3 * cases
    )  # the result, and two gradients
