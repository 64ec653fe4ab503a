"""What all readers and writers of files share: errors that name the file, and atomic writes."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from blobgraph.errors import Error

__all__ = ["PathLike", "atomic_write", "guess_kind", "is_address", "naming", "without_secrets"]

PathLike: TypeAlias = str | os.PathLike[str]

_SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer; `git lfs pull` fetches the real file",
    rb"(?i)\s*<(!doctype|html|\?xml)": "a web page, as a failed download leaves",
    rb"\x93NUMPY": "a NumPy array",
    rb"PK\x03\x04": "a zip archive, such as an .npz or .pth file",
    rb"\x1f\x8b\x08": "a gzip archive; unpack it first",
    rb"\x89HDF": "an HDF5 file",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x80[\x02-\x05][}\]c\x8a\x95(]": "a Python pickle",
    rb'(?s).{4}\0{4}\{"': "a safetensors file",
    rb"(?s)[^\0]\0{3}.{4}[ -~]+\n": "a minidb database",
    rb"\x08[\x01-\x0f][\x12\x1a\x3a]": "an ONNX model",
    rb"(?ms).{0,500}^layers? *\{": "a net for Caffe, not for Caffe2",
}


def guess_kind(data: bytes) -> str:
    """A sentence, with a leading space, on the kind of file that starts so; or nothing."""
    for signature, kind in _SIGNATURES.items():
        if re.match(signature, data[:1024]):
            return f" It seems to be {kind}."
    return ""


def is_address(source: PathLike) -> bool:
    """Whether it starts like `https://`, and so names no file."""
    return isinstance(source, str) and bool(re.match(r"\w+://", source))


def without_secrets(source: PathLike) -> str:
    """A path or an address, in a form that may be shown and stored.

    An address loses its user and password. Its query may hold a token, so a hash stands for it.
    """
    if not is_address(source):
        return os.fspath(source)
    place, _, query = re.sub(r"://[^/]*@", "://", str(source), count=1).partition("?")
    digest = hashlib.sha256(query.encode(errors="replace")).hexdigest()[:12]
    return f"{place}?hidden-{digest}" if query else place


class FileError(Error):
    """An error that already names its file."""


@contextmanager
def naming(action: str, path: PathLike) -> Iterator[None]:
    """Make what goes wrong in the block start with `Cannot <action> "<path>"`."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise Error(f"Expected the path of a file to {action}, but got {path!r:.80}.")
    failure = f'Cannot {action} "{without_secrets(path)}"'
    try:
        yield
    except FileError:
        raise
    except MemoryError:
        raise FileError(f"{failure}: Out of memory.") from None
    except (Error, OSError, UnicodeError) as error:
        reason = f"{error.strerror or error}." if isinstance(error, OSError) else error
        raise FileError(f"{failure}: {reason}") from None


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a device or pipe must not be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    name = os.fsdecode(os.fsencode(target.name)[:200])  # leaves room for the rest
    draft = target.with_name(f".{name}.{secrets.token_hex(4)}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # there may be no old file, or no modes on this disk
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        if draft.exists():
            draft.unlink()


def remove_drafts(folder: Path, pattern: str) -> None:
    """Delete what processes left that were killed in an `atomic_write` to such a name."""
    for draft in folder.glob(f".{pattern}.*.part"):
        with suppress(OSError):
            draft.unlink()
