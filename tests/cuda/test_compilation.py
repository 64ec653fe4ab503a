"""NVIDIA's compiler accepts every hand-written kernel, and keeps it in registers."""

import importlib
from pathlib import Path

import pytest

import blobgraph
from blobgraph.backends.cuda.source import SOURCES
from tests.cuda import nvrtc
from tests.cuda.support import at_length

importlib.import_module("blobgraph.ops.cuda")


@nvrtc.needed
@pytest.mark.parametrize("architecture", [pytest.param("sm_80", marks=at_length), "sm_90"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_compiles_without_spills(source, architecture):
    nvrtc.compile_cleanly(source, architecture)


def test_no_file_is_left_out():
    folders = Path(blobgraph.__file__).parent / "backends", Path(blobgraph.ops.__file__).parent
    files = {path.name for folder in folders for path in folder.glob("cuda/**/*.cu")}
    assert files == {source.name.split()[0] for source in SOURCES}
