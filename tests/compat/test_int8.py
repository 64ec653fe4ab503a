"""The Int8 operators give what they gave on real Caffe2, and so do two published models."""

import json
from pathlib import Path

import numpy as np
import pytest

from blobgraph import workspace
from tests.compat.test_against_caffe2 import assert_alike
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.support import SHARED, needs_shared, run_python

PROGRAM = Path(__file__).with_name("int8_program.py")
RECORDED = json.loads(PROGRAM.with_name("int8_recorded.json").read_text())


@pytest.fixture(scope="module")
def results():
    return json.loads(run_python("-m", "blobgraph", "run", PROGRAM).stdout)


@pytest.mark.parametrize("part", ["layers", "others"])
def test_the_bytes_are_caffe2s(results, part):
    """Those of a case that is marked with a tilde may be a step off."""
    for name, (*facts, data) in RECORDED[part].items():
        assert results[part][name][:-1] == facts, name
        got, want = (np.int64([*bytes.fromhex(each)]) for each in (results[part][name][-1], data))
        assert np.abs(got - want).max() <= name.startswith("~"), name


@pytest.mark.parametrize("part", ["ties", "tables", "files"])
def test_the_other_results_are_caffe2s(results, part):
    assert_alike(results[part], RECORDED[part], part)


def test_caffe2s_serialized_blobs_are_read():
    workspace.DeserializeBlob("b", bytes.fromhex(RECORDED["files"]["b"]))
    data, scale, zero_point = workspace.FetchInt8Blob("b")
    assert (data.dtype, data.tolist()) == (np.int32, [-(2**31), 5])
    assert (scale, zero_point) == (np.float32(0.3), 0)


@needs_caffe2
def test_the_recorded_results_are_caffe2s(tmp_path):
    program = f"import sys; sys.stdout = open('out', 'w')\n{PROGRAM.read_text()}sys.stdout.close()"
    run_in_caffe2(program, tmp_path)
    assert_alike(json.loads((tmp_path / "out").read_text()), RECORDED, "Caffe2")


@needs_shared
def test_the_published_detector_and_stylizer():
    done = run_python("-m", "blobgraph", "run", SHARED / "conformance/trained/check.py")
    assert "8 of 8" in done.stdout
