"""LMDB: a folder whose records are sorted by key.

The lmdb package lets a process open a database only once. So none stays open here between calls,
which leaves it free for other readers, for the user's own code and for forked children.
"""

import os
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from blobgraph.errors import Error, import_extra, require
from blobgraph.files import guess_kind
from blobgraph.io.minidb import Record
from blobgraph.locks import fork_safe_lock

SUPPORTS_SEEK = True

_DATA = "data.mdb"
_BYTES_AT_ONCE = 8 << 20
_RECORDS_AT_ONCE = 1024
_MOST_BYTES_COPIED = 1 << 30

_lock = fork_safe_lock()


class _AlreadyOpen(Error):
    """The program has the database open through the lmdb package."""


@contextmanager
def _opened(path: Path, **options: bool) -> Iterator[Any]:
    lmdb = import_extra("lmdb", "lmdb", "An LMDB database")
    try:
        with _lock, lmdb.open(str(path), subdir=path.is_dir(), **options) as environment:
            yield environment
    except lmdb.Error as error:
        if "already open" in str(error):
            raise _AlreadyOpen("This program has it open. Call close() on that first.") from None
        raise Error(f"LMDB refuses it ({error}).") from None


def _data_file(path: Path) -> Path:
    data = path / _DATA if path.is_dir() else path
    require(data.exists() or not path.is_dir(), f"This folder holds no {_DATA}.")
    with data.open("rb") as file:
        head = file.read(1024)
    require(b"\xde\xc0\xef\xbe" in head[:32], f"It is no LMDB.{guess_kind(head)}")
    return data


def _read_some(data: Path, start: bytes) -> list[Record]:
    records: list[Record] = []
    with _opened(data, readonly=True, lock=False) as environment, environment.begin() as view:
        # To touch a mapped page past the end of the file would kill the process.
        used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
        require(used <= data.stat().st_size, "It is cut short.")
        cursor, size = view.cursor(), 0
        for key, value in cursor if cursor.set_range(start) else ():
            records.append((key, value))
            size += len(value)
            if len(records) > 1 and (size > _BYTES_AT_ONCE or len(records) == _RECORDS_AT_ONCE):
                break
    return records


def read(path: Path, start: bytes = b"") -> Generator[Record]:
    data = _data_file(path)
    with ExitStack() as cleanup:
        while True:
            try:
                records = _read_some(data, start)
            except _AlreadyOpen:  # as in a notebook that wrote it and kept the handle
                if data.stat().st_size > _MOST_BYTES_COPIED:
                    raise
                folder = cleanup.enter_context(tempfile.TemporaryDirectory())
                data = Path(shutil.copy(data, folder))
                records = _read_some(data, start)
            if len(records) < 2:
                yield from records
                return
            start = records.pop()[0]
            yield from records


def append(path: Path, records: list[Record]) -> None:
    if not path.is_file():
        path.mkdir(exist_ok=True)
    with _opened(path) as environment:
        longest, page = environment.max_key_size(), environment.stat()["psize"]
        for key, _ in records:
            require(len(key) <= longest, f"The key {key!r:.80} is longer than {longest} bytes.")
        # Room for a copy of every page, and for the new records in half-empty ones.
        used = (environment.info()["last_pgno"] + 16) * page
        needed = 2 * used + sum(4 * (len(key) + len(value) + 64) for key, value in records)
        environment.set_mapsize(max(needed + -needed % (1 << 20), environment.info()["map_size"]))
        with environment.begin(write=True) as transaction:
            for key, value in records:
                transaction.put(key, value)


def replace(path: Path, records: Iterable[Record]) -> None:
    target = Path(os.path.realpath(path))
    require(not target.is_file(), "An LMDB is a folder, but a file has this name.")
    with tempfile.TemporaryDirectory(".part", f".{target.name}.", target.parent) as scratch:
        draft = Path(scratch, "draft")
        append(draft, list(records))
        if target.exists():
            (draft / _DATA).replace(target / _DATA)
            (target / "lock.mdb").unlink(missing_ok=True)  # it describes the former data
        else:
            draft.replace(target)
