"""Recorded behaviour of real Caffe2."""

from tests.support import SHARED, needs_shared, run_python

pytestmark = needs_shared


def test_operators_and_gradients(request):
    device = request.config.getoption("--device")
    run_python(SHARED / "conformance/run.py", "--tier", "2", "--device", device, "-v")


def test_programs():
    run_python(SHARED / "conformance/programs.py")


def test_the_faults_that_users_reported():
    run_python(SHARED / "stress/stress.py", "report_")
