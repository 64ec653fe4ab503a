"""Compiled kernels on disk.

The files hold plain object code. A folder is named after the machine and the compiler, and a file
after its kernel's fingerprint. Files are written atomically and carry a checksum, so neither a race
nor damage can do harm, and where the folder cannot be written, kernels are compiled each time.
"""

import errno
import hashlib
import os
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np

from blobgraph import settings
from blobgraph.backends.cpu import target
from blobgraph.errors import warn
from blobgraph.files import atomic_write, naming, remove_drafts

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_UNUSED_DAYS = 30  # other installations and machines may share the cache, so age decides


def _toolchain_digest() -> str:
    """A digest of the versions, the machine, and this package's sources, which shape all code."""
    versions = sys.version_info[:2], llvmlite.__version__, np.__version__
    machine = sys.platform, target.CPU_NAME, target.CPU_FEATURES, target.INSTRUCTION_SET
    digest = hashlib.sha256(repr((versions, machine)).encode())
    package = Path(__file__).parent
    for path in sorted([*package.glob("*.py"), *package.glob("translator/*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


_TOOLCHAIN = _toolchain_digest()  # at import, before the files can differ from the loaded code


def folder() -> Path:
    """That of this version and machine."""
    return settings.cache_folder() / _TOOLCHAIN


def prepare() -> None:
    """Make sure that the cache can be filled, and prune it."""
    with naming("keep kernels in", settings.cache_folder()):
        folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder()).close()
    _prune(settings.cache_folder())


def count() -> int:
    return sum(read(path.name) is not None for path in folder().iterdir())


def read(symbol: str) -> bytes | None:
    """The object code that defines this symbol, if it is there and whole."""
    _mark_as_used(folder())
    code = _checked_content(folder() / symbol)
    return code if code and symbol.encode() in code else None


def _checked_content(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == checksum else None


def write(symbol: str, code: bytes) -> None:
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with atomic_write(folder() / symbol) as file:
            file.write(hashlib.sha256(code).digest() + code)
    except OSError as error:
        # A cache that was filled for this machine and then made read-only is meant to be so.
        if error.errno not in (errno.EROFS, errno.EACCES) or not os.access(folder(), os.R_OK):
            _warn_once(error.strerror)
    else:
        _prune(settings.cache_folder())


@cache
def _mark_as_used(own: Path) -> None:
    with suppress(OSError):
        os.utime(own)


@cache
def _prune(root: Path) -> None:
    """Remove the entries of versions that are long out of use. The checksum shows what is ours."""
    for other in set(root.glob("[0-9a-f]" * len(_TOOLCHAIN))) - {root / _TOOLCHAIN}:
        with suppress(OSError):
            if other.is_symlink() or time.time() - other.stat().st_mtime < _UNUSED_DAYS * 86400:
                continue
            for path in other.iterdir():
                if path.is_file() and not path.is_symlink() and _checked_content(path):
                    path.unlink()
            remove_drafts(other, "*")
            other.rmdir()  # which fails if anything else is there


@cache
def _warn_once(reason: str | None) -> None:
    warn(
        f"Compiled kernels cannot be kept in {settings.cache_folder()} ({reason}), so every run "
        "compiles them anew. Set BLOBGRAPH_CACHE_DIR to a folder that you can write."
    )
