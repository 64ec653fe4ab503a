"""What unit tests written for Caffe2 start from."""

import tempfile
import unittest
from pathlib import Path

import numpy as np

from blobgraph import workspace
from blobgraph.graph.spec import Array

__all__ = ["TestCase", "rand_array"]


def rand_array(*dims: int) -> Array:
    """Random float32 values between -0.5 and 0.5."""
    return np.asarray(np.random.random_sample(dims) - 0.5, np.float32)


class TestCase(unittest.TestCase):
    """Each test starts with the current workspace empty, and has another as `self.ws`."""

    def setUp(self) -> None:
        self.ws = workspace.C.Workspace()
        workspace.ResetWorkspace()
        self.addCleanup(workspace.ResetWorkspace)

    def make_tempdir(self) -> Path:
        """A folder that is removed after the test."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)
