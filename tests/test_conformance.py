"""Recorded behaviour of real Caffe2."""

import json

from tests.support import SHARED, needs_shared, run_python

pytestmark = needs_shared


def test_operators_and_gradients(request):
    device = request.config.getoption("--device")
    run_python(SHARED / "conformance/run.py", "--tier", "2", "--device", device, "-v")


def test_the_rarer_operators():
    """Caffe2's gradient of IntegralImage is wrong. test_rarer_operators.py checks ours."""
    tiers = json.loads((SHARED / "conformance/tiers.json").read_text())
    others = "|".join(["IntegralImage", *tiers["1"], *tiers["2"]])
    run_python(SHARED / "conformance/run.py", f"(?!({others})$).*", "-v")


def test_programs():
    run_python(SHARED / "conformance/programs.py")


def test_the_faults_that_users_reported():
    run_python(SHARED / "stress/stress.py", "report_")
