import os

import pytest
from hypothesis import HealthCheck, Phase, settings

from blobgraph import workspace

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    # Explaining a failure traces every line, which takes minutes where a kernel is compiled.
    phases=[Phase.explicit, Phase.generate, Phase.shrink],
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("repeatable"), max_examples=15)
settings.load_profile("repeatable")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["cpu", "cuda"],
        default="cpu",
        help="the default device for the whole suite; cuda needs a real GPU",
    )


def pytest_configure(config):
    os.environ["BLOBGRAPH_DEVICE"] = config.getoption("--device")


def pytest_runtest_setup(item):
    if item.get_closest_marker("caffe2") and not os.environ.get("CAFFE2_PYTHON"):
        pytest.skip("it needs real Caffe2; run `make caffe2-tests`")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A worker cannot send output that has a file name which is not UTF-8."""
    report = yield
    report.sections = [(n, text.encode(errors="replace").decode()) for n, text in report.sections]
    return report


@pytest.fixture(autouse=True)
def empty_workspace():
    workspace.SwitchWorkspace("default")
    workspace.ResetWorkspace()
