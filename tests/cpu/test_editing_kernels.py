"""A kernel runs as it is written now, whatever was compiled or cached before."""

import numpy as np
import pytest

from blobgraph.backends.cpu import machine_code
from blobgraph.backends.cpu.table import launch_now
from tests.support import run_cell

HELPERS = """
from blobgraph.backends.cpu.jit import Task, inline, kernel, routine
from blobgraph.backends.cpu.pointers import F32

from blobgraph.backends.cpu.translator.module import primitive
import enum

TERMS = ({constant}, 0)
Named = enum.IntEnum("Named", dict(TERM={member}))

@primitive(lambda b: {primitive})
def stub() -> int: pass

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
    ["constant", "default", "inline", "routine", "body", "cell", "member", "primitive"], 1
)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_CACHE_DIR", str(tmp_path))


def total(source, names=None, **edits):
    names = run_cell(source.format(**PARTS | edits), names)
    y = np.zeros(1, np.float32)
    launch_now(names["total"], 1, y)
    return y[0]


def test_every_edit_counts():
    assert total(HELPERS + KERNEL) == 6
    for part in PARTS:
        assert total(HELPERS + KERNEL, **{part: 3}) == 8, part


def test_equal_code_is_not_compiled_again(monkeypatch):
    total(HELPERS + KERNEL, body=10)
    monkeypatch.setattr(machine_code, "compile_ir", None)
    assert total(HELPERS + KERNEL, body=10) == 15


def test_a_helper_never_runs_with_an_old_constant():
    names = {"__name__": "__main__"}
    total(HELPERS + KERNEL, names, body=20)
    assert total("TERMS = (5, 0)" + KERNEL, names, body=20) == 29
