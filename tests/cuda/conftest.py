import importlib
import os
import shutil
import sys

import pytest

from blobgraph.backends import selection
from blobgraph.backends.cuda import device
from tests.cuda.support import STANDIN

_standin_modules = {}
"""Imported only once, since their shared libraries cannot be unloaded."""


def _forget_gpus():
    for cached in (device._open, selection._gpu_or_host, device.start_driver):
        cached.cache_clear()


def _is_cupy(module):
    return module.partition(".")[0] in ("cupy", "cuda")


@pytest.fixture(scope="session")
def is_real(request):
    return request.config.getoption("--device") == "cuda"


@pytest.fixture(scope="session")
def compiler():
    if not shutil.which("g++"):
        pytest.skip("the stand-in for a GPU needs g++")


@pytest.fixture(scope="module")
def cupy(request, is_real):
    """The real one under `--device cuda`, and otherwise the stand-in, for one module's tests."""
    if is_real:
        real = importlib.import_module("cupy")
        if os.environ.get("TEST_WITHOUT_POOL"):  # the pool hides overruns from compute-sanitizer
            real.cuda.set_allocator(None)
        yield real
        return
    request.getfixturevalue("compiler")
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_is_cupy, list(sys.modules)):
            patch.delitem(sys.modules, name)
        patch.setattr(sys, "path", [str(STANDIN), *sys.path])
        sys.modules.update(_standin_modules)
        _forget_gpus()
        yield importlib.import_module("cupy")
        _forget_gpus()
        for name in filter(_is_cupy, list(sys.modules)):
            _standin_modules[name] = sys.modules.pop(name)


@pytest.fixture(autouse=True)
def no_contract_is_broken():
    """A failed route is passed over in silence, so the stand-in keeps a record."""
    yield
    recorded = getattr(sys.modules.get("cupy"), "violations", [])
    violations, recorded[:] = list(recorded), []
    assert not violations


@pytest.fixture
def standin(cupy, is_real):
    if is_real:
        pytest.skip("looks inside the stand-in")
    return cupy
