"""Pickles of plain data: dicts, lists, numbers, text and arrays."""

import io
import pickle
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from blobgraph.errors import require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.io.pickles import MAX_INSTRUCTIONS, parse
from blobgraph.io.unpickling import Allowance, Rebuilder

SIGNATURES = b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"
_BYTES_PER_INSTRUCTION = 100  # a large file may hold more arrays, but not just more objects


def read_pickle(path: PathLike) -> Any:
    """The plain data in a pickle. No code is run, and other objects come as their class's name."""
    with naming("read the pickle", path):
        content = Path(path).read_bytes()
        require(content, "The file is empty.")
        require(
            content.startswith(SIGNATURES),
            f"It is no pickle of protocol 2 or later.{guess_kind(content[:1024])}",
        )
        limit = MAX_INSTRUCTIONS + len(content) // _BYTES_PER_INSTRUCTION
        root, _ = parse(io.BytesIO(content), limit=limit)
        return Rebuilder(Allowance(len(content))).value(root)


def write_pickle(content: Any, path: PathLike) -> None:
    """Write plain data, so that any Python and NumPy can load it."""
    with naming("write the pickle", path), atomic_write(path) as file:
        dump(content, file)


def dump(content: Any, file: BinaryIO) -> None:
    pickler = _Pickler(file, protocol=2)
    pickler.fast = True  # keeps no copy of what it has written
    pickler.dump(content)


class _Pickler(pickle.Pickler):
    """Names `numpy.ndarray` for arrays. NumPy 2 would name a module that older ones lack."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return NotImplemented
        return np.ndarray, ((0,),), (1, value.shape, value.dtype, False, value.tobytes())
