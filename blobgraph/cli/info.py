"""Show the devices, vector width, threads and versions."""

import argparse
import platform
from importlib import metadata

import blobgraph
from blobgraph import settings
from blobgraph.errors import Error
from blobgraph.runtime.cpu.device import HOST
from blobgraph.runtime.cuda.device import open_gpu
from blobgraph.runtime.devices import default_device

_PACKAGES = ("numpy", "protobuf", "numba", "llvmlite", "cupy", "cupy-cuda12x", "cupy-cuda13x")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def _gpus() -> dict[str, str]:
    found: dict[str, str] = {}
    try:
        while True:
            found[f"cuda:{len(found)}"] = open_gpu(len(found)).describe()
    except Error as error:
        return found or {"cuda": f"none. {error}"}


def _versions() -> dict[str, str]:
    versions = {"blobgraph": blobgraph.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions


def main(options: argparse.Namespace) -> int:
    facts = {
        "default device": default_device().kind,
        "cpu": HOST.describe(),
        **_gpus(),
        "kernel cache": str(settings.cache_folder()),
        **_versions(),
    }
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
    return 0
