"""Helpers for the tests of files."""

import os
import struct
import subprocess

import numpy as np
import pytest

from blobgraph import core, workspace

CAFFE2_PYTHON = os.environ.get("CAFFE2_PYTHON")
needs_caffe2 = pytest.mark.caffe2

NUMBER_TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "?"]


def run(*arguments, **keywords):
    workspace.RunOperatorOnce(core.CreateOperator(*arguments, **keywords))


def extremes(dtype):
    """A 2 x 3 tensor with values that a wrong conversion would change."""
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        values = [np.pi, -1 / 3, 65504, 0, np.inf, 1e-3]
    elif dtype.kind == "b":
        values = [1, 0, 0, 1, 1, 0]
    else:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 100]
    return np.array(values, dtype).reshape(2, 3)


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    np.testing.assert_array_equal(got, want)


def minidb_bytes(records):
    return b"".join(struct.pack("<ii", len(k), len(v)) + k + v for k, v in records)


def run_in_caffe2(program, folder):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [CAFFE2_PYTHON, "-c", program]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
