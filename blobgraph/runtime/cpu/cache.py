"""Compiled kernels on disk.

Numba's own cache misses changes to a callee in another file, and costs half a second to open.
This one holds plain object code, in a folder named after everything that the code depends on.
Files are written atomically and carry a checksum, so neither a race nor damage can do harm, and
where the folder cannot be written, kernels are simply compiled each time.
"""

import hashlib
import sys
from functools import cache
from pathlib import Path

import llvmlite
import numba

from blobgraph import settings
from blobgraph.errors import warn
from blobgraph.files import atomic_write
from blobgraph.runtime.cpu import target

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _source_digest(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(folder.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


@cache
def _folder(sources: Path) -> Path:
    """The folder for the kernels that are defined in `sources`."""
    versions = sys.version_info[:2], numba.__version__, llvmlite.__version__
    machine = sys.platform, target.CPU_NAME, target.CPU_FEATURES, target.INSTRUCTION_SET
    digest = hashlib.sha256(repr((versions, machine)).encode())
    digest.update(_source_digest(Path(__file__).parent) + _source_digest(sources))
    return settings.cache_folder() / digest.hexdigest()[:20]


def read(name: str, sources: Path) -> bytes | None:
    try:
        stored = (_folder(sources) / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(name: str, sources: Path, content: bytes) -> None:
    try:
        _folder(sources).mkdir(parents=True, exist_ok=True)
        with atomic_write(_folder(sources) / name) as file:
            file.write(hashlib.sha256(content).digest() + content)
    except OSError as error:
        _warn_once(error.strerror)


@cache
def _warn_once(reason: str | None) -> None:
    warn(
        f"Compiled kernels cannot be kept in {settings.cache_folder()} ({reason}), so every run "
        "compiles them anew. Set BLOBGRAPH_CACHE_DIR to a folder that you can write."
    )
