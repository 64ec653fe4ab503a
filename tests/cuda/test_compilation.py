"""NVIDIA's compiler accepts every kernel, and keeps it in registers."""

import importlib
from pathlib import Path

import pytest

import blobgraph
from blobgraph.backends.cuda.source import SOURCES
from tests.cuda import nvrtc
from tests.cuda.support import at_length

importlib.import_module("blobgraph.ops.cuda")


@pytest.mark.skipif(not nvrtc.library(), reason="needs the package nvidia-cuda-nvrtc")
@pytest.mark.parametrize("architecture", [pytest.param("sm_80", marks=at_length), "sm_90"])
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_compiles_without_spills(source, architecture):
    log = nvrtc.compile_log(source.text, architecture)
    assert "warning" not in log
    outside = nvrtc.bytes_outside_registers(log)
    assert log.count("Compiling entry function") == len(source.signatures)
    assert outside.keys() >= source.signatures.keys()
    assert not any(outside.values()), log


def test_no_file_is_left_out():
    folders = Path(blobgraph.__file__).parent / "backends", Path(blobgraph.ops.__file__).parent
    files = {path.name for folder in folders for path in folder.glob("cuda/**/*.cu")}
    assert files == {source.name.split()[0] for source in SOURCES}
