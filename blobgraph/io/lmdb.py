"""LMDB: a folder whose records are sorted by key. The lmdb package writes it.

That package lets a process open a database only once. So none stays open here between calls, which
leaves it free for the user's own code and for forked children.
"""

import itertools
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from blobgraph.errors import Error, import_extra, require
from blobgraph.io.lmdb_tree import Entry, Snapshot
from blobgraph.io.minidb import Record
from blobgraph.locks import fork_safe_lock

SUPPORTS_SEEK = True

_DATA = "data.mdb"
_BYTES_AT_ONCE = 1 << 20
_RECORDS_AT_ONCE = 256

_lock = fork_safe_lock()


def _data_file(path: Path) -> Path:
    return path / _DATA if path.is_dir() else path


def _read_some(snapshot: Snapshot, entries: Iterator[Entry]) -> list[Record]:
    records, size = [], 0
    for entry in itertools.islice(entries, _RECORDS_AT_ONCE):
        records.append((entry.key, snapshot.value(entry)))
        size += entry.size
        if size > _BYTES_AT_ONCE:
            break
    return records


def read(path: Path, start: bytes = b"", skip: int = 0, step: int = 1) -> Generator[Record]:
    require(not path.is_dir() or (path / _DATA).exists(), f"This folder holds no {_DATA}.")
    with _data_file(path).open("rb", buffering=0) as file:
        while True:  # once more after each commit of a writer
            snapshot = Snapshot(file.fileno())
            entries = itertools.islice(snapshot.entries(start), skip, None, step)
            while True:
                try:
                    records = _read_some(snapshot, entries)
                except Error:
                    if snapshot.is_current():
                        raise
                if not snapshot.is_current():
                    break
                if not records:
                    return
                yield from records
                start, skip = records[-1][0] + b"\0", step - 1


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    lmdb = import_extra("lmdb", "lmdb", "Writing an LMDB")
    try:
        with _lock, lmdb.open(str(path), subdir=path.is_dir()) as environment:
            yield environment
    except lmdb.Error as error:
        if "already open" in str(error):
            raise Error("This program has it open. Call close() on that first.") from None
        raise Error(f"LMDB refuses it ({error}).") from None


def _require_sound(data: Path) -> None:
    """To write into a damaged file could end the process, or overwrite records."""
    with data.open("rb", buffering=0) as file:
        snapshot = Snapshot(file.fileno())
        try:
            snapshot.check_all_pages()
        except Error as error:
            require(snapshot.is_current(), "Another program is writing to it. Wait for that.")
            raise Error(f"Nothing can be added to it. {error}") from None


def append(path: Path, records: list[Record]) -> None:
    if not path.is_file():
        path.mkdir(exist_ok=True)
    if not records and (data := _data_file(path)).exists() and data.stat().st_size:
        _require_sound(data)  # on opening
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
