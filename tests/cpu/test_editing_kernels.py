"""A kernel runs as it is written now, whatever was compiled or cached before."""

import numpy as np
import pytest

from blobgraph.backends.cpu import jit
from blobgraph.backends.cpu.table import launch_now
from blobgraph.errors import Error

HELPERS = """
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F32

import enum, numba.extending

TERMS = ({constant}, 0)
Named = enum.IntEnum("Named", dict(TERM={member}))

def stub(): pass

@numba.extending.overload(stub)
def _stub():
    return lambda: {overload}

@inline
def helper(default={default}):
    return TERMS[0] + {inline} + default

@routine
def shared() -> int:
    return {routine}
"""
KERNEL = """
def make(cell):
    def total(task: Task, y: F32) -> None:
        y[0] = helper() + shared() + cell + {body} + Named.TERM.value + stub() - 2
    return kernel(total)

total = make({cell})
"""
PARTS = dict.fromkeys(
    ["constant", "default", "inline", "routine", "body", "cell", "member", "overload"], 1
)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path))


def run_cell(source, names=None, **edits):
    names = {"__name__": "__main__"} if names is None else names
    exec(source.format(**PARTS | edits), names)
    y = np.zeros(1, np.float32)
    launch_now(names["total"], 1, y)
    return y[0]


def test_every_edit_counts():
    assert run_cell(HELPERS + KERNEL) == 6
    for part in PARTS:
        assert run_cell(HELPERS + KERNEL, **{part: 3}) == 8, part


def test_equal_code_is_not_compiled_again(monkeypatch):
    run_cell(HELPERS + KERNEL, body=10)
    monkeypatch.setattr(jit, "_extract_object_code", None)
    assert run_cell("# a comment\n" + HELPERS + KERNEL, body=10) == 15


def test_a_helper_never_runs_with_an_old_constant():
    names = {"__name__": "__main__"}
    run_cell(HELPERS + KERNEL, names, body=20)
    with pytest.raises(Error, match="Define helper again"):
        run_cell("TERMS = (5, 0)" + KERNEL, names, body=20)
