"""Show the devices, vector width, threads and versions."""

import argparse
import platform
from importlib import metadata

import blobgraph
from blobgraph import settings
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cuda.cublas import Cublas
from blobgraph.backends.cuda.cudnn import Cudnn
from blobgraph.backends.cuda.device import open_gpu
from blobgraph.backends.selection import default_device
from blobgraph.errors import Error, require

_PACKAGES = ("numpy", "protobuf", "llvmlite", "cupy", "cupy-cuda12x", "cupy-cuda13x")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="try each of the GPU's routes against the CPU"
    )


def _gpus() -> dict[str, str]:
    found: dict[str, str] = {}
    try:
        while True:
            found[f"cuda:{len(found)}"] = open_gpu(len(found)).describe()
    except Error as error:
        return found or {"cuda": f"none. {error}"}


def _libraries() -> dict[str, str]:
    found = {"cuBLAS": open_gpu(0).library(Cublas), "cuDNN": open_gpu(0).library(Cudnn)}
    return {
        name: f"not used. {library}" if isinstance(library, Error) else str(library.version)
        for name, library in found.items()
    }


def _versions() -> dict[str, str]:
    versions = {"blobgraph": blobgraph.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions


def main(options: argparse.Namespace) -> int:
    gpus = _gpus()
    has_gpu = "cuda:0" in gpus
    facts = {
        "default device": default_device().kind,
        "cpu": HOST.describe(),
        **gpus,
        **(_libraries() if has_gpu and not options.check else {}),
        "kernel cache": str(settings.cache_folder()),
        **_versions(),
    }
    for name, value in facts.items():
        print(f"{name + ':':16}{value}")
    if not options.check:
        return 0
    require(has_gpu, "There is no GPU to check.")
    from blobgraph.cli.gpu_check import check_routes

    return int(not check_routes())
