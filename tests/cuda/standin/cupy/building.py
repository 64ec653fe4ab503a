"""Shared libraries from C++. Generated kernels come by the hundred, so a build must be cheap."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

_HEADER = Path(__file__).with_name("host.h").read_text()
_FLAGS = [
    *("-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-ffp-contract=off"),
    *("-Werror=double-promotion", "-Werror=return-type"),
    *("-shared", "-pipe", "-fno-exceptions", "-fno-asynchronous-unwind-tables"),
    "-U_FORTIFY_SOURCE",  # which forbids longjmp from one stack to another
    "-fcf-protection=none",
]


class CompileException(Exception):
    pass


def _cache_folder():
    home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    folder = Path(os.environ.get("BLOBGRAPH_CACHE_DIR") or home / "blobgraph", "standin")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build(text, *options):
    """The path of a shared library made from this C++."""
    command = [os.environ.get("STANDIN_COMPILER", "g++"), *_FLAGS, "-x", "c++", "-", *options]
    digest = hashlib.sha256(repr((command, text)).encode()).hexdigest()
    library = _cache_folder() / f"{digest[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder, library.name)
            done = subprocess.run(
                [*command, "-o", built], input=text, capture_output=True, text=True
            )
            if done.returncode:
                raise CompileException(done.stderr)
            built.replace(library)
    return str(library)


@cache
def _load_threads():
    """Kernels find the scheduler and the C library through this, and so need no linking."""
    text = _HEADER + Path(__file__).with_name("threads.cpp").read_text()
    return ctypes.CDLL(build(text, "-O2", "-Wl,--no-as-needed", "-lm"), ctypes.RTLD_GLOBAL)


def load_kernels(text, hastily):
    """The library of this CUDA C. A hasty build takes a fraction of the time, and runs slower."""
    _load_threads()
    options = "-O0" if hastily else "-O2", "-nostdlib", "-fno-use-linker-plugin", "-lgcc"
    return ctypes.CDLL(build(_HEADER + text, *options))
