"""Recorded behaviour of real Caffe2."""

import pytest

from tests.support import SHARED, needs_shared, run_python

pytestmark = needs_shared


def test_operators_and_gradients(request):
    device = request.config.getoption("--device")
    run_python(SHARED / "conformance/run.py", "--tier", "1", "--device", device, "-v")


@pytest.mark.parametrize("program", ["first_net", "lenet", "scopes", "python_op"])
def test_program(program):
    run_python(SHARED / "conformance/programs.py", program)
