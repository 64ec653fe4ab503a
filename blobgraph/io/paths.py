"""Errors that name the file, and say what a file of the wrong kind seems to be."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from blobgraph.errors import Error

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


class FileError(Error):
    """An error that already names its file."""


@contextmanager
def naming(action: str, path: PathLike) -> Iterator[None]:
    """Make what goes wrong in the block start with `Cannot <action> "<path>"`."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise Error(f"Expected the path of a file to {action}, but got {path!r:.80}.")
    try:
        yield
    except FileError:
        raise
    except MemoryError:
        raise FileError(f'Cannot {action} "{os.fspath(path)}": Out of memory.') from None
    except (Error, OSError, UnicodeError) as error:
        reason = f"{error.strerror or error}." if isinstance(error, OSError) else error
        raise FileError(f'Cannot {action} "{os.fspath(path)}": {reason}') from None
