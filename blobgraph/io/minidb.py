"""minidb: one file of records, each two little-endian int32 lengths, a key and a value."""

import io
import os
import struct
from collections import deque
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from blobgraph.errors import Error, require
from blobgraph.files import atomic_write, guess_kind

Record = tuple[bytes, bytes]

SUPPORTS_SEEK = False

_LENGTHS = struct.Struct("<ii")


class _Unshared(io.RawIOBase):
    """Reads from a position of its own. That of the open file is shared with forked children."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._position = descriptor, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + self._position * (whence == os.SEEK_CUR)
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count


def read(path: Path, start: bytes = b"", skip: int = 0, step: int = 1) -> Generator[Record]:
    require(not start, "A minidb cannot seek to a key.")
    require(not (path / "data.mdb").exists(), 'It is an LMDB; pass db_type="lmdb".')
    with path.open("rb") as opened:
        file = io.BufferedReader(_Unshared(opened.fileno()))
        left, count = os.fstat(opened.fileno()).st_size, 0
        while left:
            lengths = file.read(_LENGTHS.size)
            left -= _LENGTHS.size
            key_size, value_size = _LENGTHS.unpack(lengths.ljust(_LENGTHS.size, b"\xff"))
            if key_size <= 0 or value_size < 0 or key_size + value_size > left:
                raise _broken(opened, count)
            if count < skip or (count - skip) % step:
                file.seek(key_size + value_size, os.SEEK_CUR)
            else:
                key, value = file.read(key_size), file.read(value_size)
                require(len(value) == value_size, "It was cut short while it was being read.")
                yield key, value
            left, count = left - key_size - value_size, count + 1


def _broken(file: BinaryIO, whole_records: int) -> Error:
    if whole_records:
        return Error(f"It is cut short or damaged after record {whole_records}.")
    guess = guess_kind(file.read(1024))
    return Error("It is no minidb, or is cut short." + guess * ("minidb" not in guess))


def _write(file: BinaryIO, records: Iterable[Record]) -> None:
    for key, value in records:
        require(len(value) < 2**31, f"The record {key!r} is past the limit of 2 GiB.")
        file.writelines([_LENGTHS.pack(len(key), len(value)), key, value])


def replace(path: Path, records: Iterable[Record]) -> None:
    with atomic_write(path) as file:
        _write(file, records)


def append(path: Path, records: list[Record]) -> None:
    path.touch()
    if not records:  # as on opening: what is added after damage could never be read
        deque(read(path), maxlen=0)
    size = path.stat().st_size
    try:
        with path.open("ab") as file:
            _write(file, records)
    except BaseException:
        os.truncate(path, size)
        raise
