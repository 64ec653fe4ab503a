"""Databases of keys and values, with one interface for every format."""

import enum
import os
import weakref
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Protocol

from blobgraph.errors import Error, did_you_mean, require
from blobgraph.files import PathLike, naming
from blobgraph.io import lmdb, minidb
from blobgraph.io.minidb import Record
from blobgraph.locks import fork_safe_lock

_MOST_BYTES_PENDING = 64 << 20


class Format(Protocol):
    """What the module of a format offers. A write that fails changes nothing."""

    SUPPORTS_SEEK: bool

    def read(
        self, path: Path, start: bytes = b"", skip: int = 0, step: int = 1
    ) -> Generator[Record]: ...

    def append(self, path: Path, records: list[Record]) -> None: ...

    def replace(self, path: Path, records: Iterable[Record]) -> None: ...


_FORMATS: dict[str, Format] = {"minidb": minidb, "lmdb": lmdb}


class Mode(enum.Enum):
    read = 0
    write = 1
    """Add to the database, which is made if need be."""
    new = 2
    """Start an empty one, in place of any that is there."""


def registered_dbs() -> list[str]:
    """The values of `db_type`. Their letter case does not matter."""
    return list(_FORMATS)


def _find_format(db_type: str) -> Format:
    if (found := _FORMATS.get(str(db_type).lower())) is None:
        hint = did_you_mean(str(db_type), _FORMATS)
        raise Error(f'db_type must be "minidb" or "lmdb", not "{db_type}".{hint}')
    return found


def read_records(
    db_type: str, path: PathLike, start: bytes = b"", skip: int = 0, step: int = 1
) -> Generator[Record]:
    """Every `step`-th record from the key `start` on, after `skip`. The others are not copied."""
    with naming("read the database", path):
        yield from _find_format(db_type).read(Path(path), start, skip, step)


def write_records(db_type: str, path: PathLike, records: Iterable[Record]) -> None:
    """Replace a database with these records, all or nothing."""
    with naming("write the database", path):
        _find_format(db_type).replace(Path(path), records)


def _as_bytes(what: str, text: str | bytes) -> bytes:
    if not isinstance(text, str | bytes | bytearray | memoryview):
        raise Error(f"A {what} is a string or bytes, not {text!r:.80}. Serialize it first.")
    return text.encode() if isinstance(text, str) else bytes(text)


class Cursor:
    """A position in a database, at first that of its first record."""

    def __init__(self, db_type: str, path: Path) -> None:
        self._db_type, self._path = db_type, path
        self._record: Record | None = None
        self.seek_to_first()

    def supports_seek(self) -> bool:
        return _find_format(self._db_type).SUPPORTS_SEEK

    def seek(self, key: str | bytes) -> None:
        """Go to the first record whose key is not less than this one."""
        self._records = read_records(self._db_type, self._path, _as_bytes("key", key))
        self.next()

    def seek_to_first(self) -> None:
        self.seek(b"")

    def next(self) -> None:
        self._record = None
        self._record = next(self._records, None)

    def valid(self) -> bool:
        return self._record is not None

    def key(self) -> bytes:
        return self._current()[0]

    def value(self) -> bytes:
        return self._current()[1]

    def _current(self) -> Record:
        if self._record is None:
            raise Error(f'The cursor is past the end of "{self._path}". Ask valid() first.')
        return self._record


class Transaction:
    """Adds records. They are written by `commit`, when it is dropped, and when many are waiting."""

    def __init__(self, database: "Database") -> None:
        self._database = database
        weakref.finalize(self, database._flush)

    def put(self, key: str | bytes, value: str | bytes) -> None:
        record = _as_bytes("key", key), _as_bytes("value", value)
        require(record[0], "A key must not be empty.")
        self._database._add(record)

    def commit(self) -> None:
        self._database._flush()


class Database:
    """What `create_db` returns."""

    def __init__(self, db_type: str, path: PathLike, mode: Mode) -> None:
        require(isinstance(mode, Mode), f"The mode must be Mode.read, write or new, not {mode!r}.")
        with naming("open the database", path):
            self._db_type, self._format = db_type, _find_format(db_type)
            self._path = Path(path).absolute()
            if mode is Mode.new:
                self._format.replace(self._path, [])
            elif mode is Mode.write:
                self._format.append(self._path, [])
            else:
                next(self._format.read(self._path), None)
        self._is_writable = mode is not Mode.read
        self._pending: list[Record] = []
        self._pending_bytes, self._process = 0, os.getpid()
        self._lock = fork_safe_lock()

    def new_cursor(self) -> Cursor:
        return Cursor(self._db_type, self._path)

    def new_transaction(self) -> Transaction:
        self._require_writable()
        return Transaction(self)

    def close(self) -> None:
        """Write what is waiting, and take no more."""
        self._flush()
        self._is_writable = False

    def _require_writable(self) -> None:
        if not self._is_writable:
            raise Error(f'"{self._path}" is closed, or was opened with Mode.read.')

    def _leave_to_parent(self) -> None:
        """Records that were waiting at a fork would otherwise be written twice."""
        if self._process != os.getpid():
            self._pending, self._pending_bytes, self._process = [], 0, os.getpid()

    def _add(self, record: Record) -> None:
        self._require_writable()
        with self._lock:
            self._leave_to_parent()
            self._pending.append(record)
            self._pending_bytes += sum(map(len, record))
            if self._pending_bytes > _MOST_BYTES_PENDING:
                self._flush()

    def _flush(self) -> None:
        with self._lock, naming("write the database", self._path):
            self._leave_to_parent()
            records, self._pending, self._pending_bytes = self._pending, [], 0
            if records:
                self._format.append(self._path, records)


def create_db(db_type: str, path: PathLike, mode: Mode) -> Database:
    """Open a "minidb" or "lmdb" database."""
    return Database(db_type, path, mode)
