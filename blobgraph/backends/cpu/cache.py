"""Compiled kernels on disk.

Numba's own cache misses changes to a callee in another file, and costs half a second to open.
This one holds plain object code. A folder is named after the machine and the compiler, and a file
after its kernel's fingerprint. Files are written atomically and carry a checksum, so neither a race
nor damage can do harm, and where the folder cannot be written, kernels are compiled each time.
"""

import hashlib
import sys
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np

from blobgraph import settings
from blobgraph.backends.cpu import target
from blobgraph.errors import warn
from blobgraph.files import atomic_write

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _toolchain_digest() -> str:
    """A digest of the versions, the machine, and this package's sources, which shape all code."""
    versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
    machine = sys.platform, target.CPU_NAME, target.CPU_FEATURES, target.INSTRUCTION_SET
    digest = hashlib.sha256(repr((versions, machine)).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


_TOOLCHAIN = _toolchain_digest()  # at import, before the files can differ from the loaded code


def read(name: str) -> bytes | None:
    try:
        stored = (settings.cache_folder() / _TOOLCHAIN / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(name: str, content: bytes) -> None:
    path = settings.cache_folder() / _TOOLCHAIN / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(hashlib.sha256(content).digest() + content)
    except OSError as error:
        _warn_once(error.strerror)


@cache
def _warn_once(reason: str | None) -> None:
    warn(
        f"Compiled kernels cannot be kept in {settings.cache_folder()} ({reason}), so every run "
        "compiles them anew. Set BLOBGRAPH_CACHE_DIR to a folder that you can write."
    )
