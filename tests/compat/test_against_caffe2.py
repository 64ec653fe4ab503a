"""The programs beside this file give what they gave on real Caffe2."""

import json
from pathlib import Path

import pytest

from blobgraph.graph.operator import OPERATORS, find_operator
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.support import run_python

PROGRAMS = Path(__file__).with_name("programs.py")
RECORDED = json.loads(PROGRAMS.with_name("recorded.json").read_text())


def assert_alike(got, wanted, where):
    if isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), where
        for key in wanted:
            assert_alike(got[key], wanted[key], f"{where} {key}")
    elif isinstance(wanted, list):
        assert len(got) == len(wanted), where
        for index, pair in enumerate(zip(got, wanted)):
            assert_alike(*pair, f"{where} {index}")
    else:
        assert got == (
            pytest.approx(wanted, 1e-3, 1e-6) if isinstance(wanted, float) else wanted
        ), where


@pytest.fixture(scope="module")
def results():
    return json.loads(run_python("-m", "blobgraph", "run", PROGRAMS).stdout)


@pytest.mark.parametrize("part", RECORDED)
def test_results_are_the_recorded_ones(results, part):
    assert_alike(results[part], RECORDED[part], part)


@needs_caffe2
def test_the_recorded_results_are_caffe2s(tmp_path):
    program = f"import sys; sys.stdout = open('out', 'w')\n{PROGRAMS.read_text()}sys.stdout.close()"
    run_in_caffe2(program, tmp_path)
    assert_alike(json.loads((tmp_path / "out").read_text()), RECORDED, "Caffe2")


@needs_caffe2
def test_no_operator_for_onnx_takes_a_name_that_means_something_else_in_caffe2(tmp_path):
    program = "from caffe2.python import core\nopen('out', 'w').write(' '.join(dir(core.Net('n'))))"
    run_in_caffe2(program, tmp_path)
    theirs = set((tmp_path / "out").read_text().split())
    find_operator("Relu")  # which loads them all
    folders = "blobgraph.ops.arrays", "blobgraph.ops.control.stacks"
    ours = {name for name, kind in OPERATORS.items() if kind.__module__.startswith(folders)}
    assert "Accumulate" in theirs and "Cumulate" in ours
    assert not ours & theirs
