"""Saving blobs to a database, and loading them. One that fails changes nothing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, did_you_mean, require
from blobgraph.files import naming
from blobgraph.io.blobs import CHUNK_SIZE, STORABLE, Storable, from_records, name_of, to_records
from blobgraph.io.databases import read_records, write_records
from blobgraph.io.minidb import Record
from blobgraph.ops.data.samples import as_reader
from blobgraph.ops.optim.schedules import Mutex
from blobgraph.proto.caffe2_pb2 import BlobProto, BlobSerializationOptions, SerializationOptions
from blobgraph.proto.reading import as_message
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.workspace import Workspace

STORABLE["std::unique_ptr<std::mutex>"] = Storable(
    Mutex, lambda _: BlobProto(content=b""), lambda _: Mutex()
)

_PRINTF_INTEGER = re.compile(r"%%|(%[-+ 0]*\d{0,2})l{0,2}[diu]")


class _DatabaseOperator(WorkspaceOperator):
    absolute_path: bool = False
    db_type: str = ""

    gradient = no_gradient

    def locate(self, db: str, workspace: Workspace) -> Path:
        require(db, 'It needs the argument "db", the path of the database.')
        return Path(db) if self.absolute_path else Path(workspace.root_folder, db)


def _after(prefix: str, name: str) -> str:
    return name.split(prefix, 1)[-1] if prefix else name


class Save(_DatabaseOperator):
    """Writes its inputs to the database `db`, of the `db_type` "minidb" or "lmdb".

    Unless `absolute_path` is set, `db` lies in the workspace's root folder. The stored names are
    `blob_name_overrides`, or the blobs' own without all up to the end of `strip_prefix`. Tensors
    go in pieces of `chunk_size` values, or whole if that is 0. `options` is a serialized
    SerializationOptions.
    """

    outputs = ""
    db: str = ""
    strip_prefix: str = ""
    blob_name_overrides: tuple[str, ...] = ()
    chunk_size: int = -1
    options: bytes = b""

    def execute(self, first: str, *others: str, workspace: Workspace) -> None:
        self.save(self.db, workspace)

    def save(self, db: str, workspace: Workspace) -> None:
        tensors = {
            stored: workspace.blob(name).contents() for stored, name in self._sources().items()
        }
        records = (
            record
            for name, tensor in tensors.items()
            for record in self._records_of(name, tensor.read())
        )
        write_records(self.db_type, self.locate(db, workspace), records)

    def _sources(self) -> dict[str, str]:
        """Each stored name with its blob."""
        names, overrides = self.input_names, self.blob_name_overrides
        if overrides:
            require(not self.strip_prefix, "Give blob_name_overrides or strip_prefix, not both.")
            require(len(overrides) == len(names), "blob_name_overrides must name every input.")
        sources: dict[str, str] = {}
        for stored, name in zip(overrides or [_after(self.strip_prefix, n) for n in names], names):
            if (other := sources.setdefault(stored, name)) != name:
                raise Error(f'"{other}" and "{name}" would both be saved as "{stored}".')
        return sources

    def _records_of(self, name: str, value: object) -> Iterator[Record]:
        listed = as_message(SerializationOptions, self.options).options
        fitting = (o for o in listed if re.fullmatch(o.blob_name_regex or "(?s).*", name))
        chosen = next(fitting, BlobSerializationOptions())
        # The options spell "whole" as -1 and "default" as 0; the argument does the reverse.
        size = max(chosen.chunk_size, 0) if chosen.chunk_size else self.chunk_size
        is_short = chosen.float_format == BlobSerializationOptions.FLOAT_BFLOAT16
        return to_records(name, value, CHUNK_SIZE if size < 0 else size, is_short)


class Checkpoint(Save):
    """Save, whenever the iteration counter is a multiple of `every`.

    The counter, which is saved too, takes the place of a pattern such as %05d in `db`.
    """

    every: int = 1

    def execute(self, iteration: str, *blobs: str, workspace: Workspace) -> None:
        require(self.every > 0, f"every={self.every} must be positive.")
        counter = np.asarray(workspace.blob(iteration).read())
        require(
            counter.size == 1 and counter.dtype.kind == "i",
            f'The first input must be the iteration counter, one integer; "{iteration}" is not.',
        )
        step = counter.item()
        if step % self.every == 0:
            db = _PRINTF_INTEGER.sub(lambda m: (m[1] + "d") % step if m[1] else "%", self.db)
            self.save(db, workspace)


class Snapshot(Checkpoint):
    """Checkpoint, as the oldest programs call it."""


class Load(_DatabaseOperator):
    """Reads its outputs, or with `load_all` every blob, from `db`, from `dbs` or from readers.

    A stored name loses all up to the end of `strip_prefix`, and gets `add_prefix`.
    `source_blob_names` are the outputs' stored names, where those differ. With `allow_incomplete`,
    outputs that are not found stay as they are. Blobs move to where they are needed, whatever
    `keep_device` says.
    """

    outputs = "blobs*"
    db: str = ""
    dbs: tuple[str, ...] = ()
    load_all: bool = False
    allow_incomplete: bool = False
    add_prefix: str = ""
    strip_prefix: str = ""
    source_blob_names: tuple[str, ...] = ()
    keep_device: bool = False

    def blobs_used_unnamed(self) -> set[str] | None:
        return None if self.load_all else set()

    def execute(self, *readers: str, workspace: Workspace) -> None:
        sources = self._sources()
        wanted = None if self.load_all else set(sources)
        databases = self._databases(readers, workspace)
        found: dict[str, Any] = {}
        seen: set[str] = set()
        for path, records in databases:
            with naming("load from", path):
                blobs = from_records(self._select(records, wanted, seen))
                require(seen, "It is empty.")
                for name in blobs.keys() & found.keys():
                    raise Error(f'An earlier database holds "{name}" too.')
                found |= blobs
        missing = [name for name in sources if name not in found]
        if missing and not self.allow_incomplete:
            raise _not_found(missing, [path for path, _ in databases], seen)
        if not self.load_all:
            found = {
                to: found[name] for to, name in zip(self.output_names, sources) if name in found
            }
        for name, value in found.items():
            workspace.blob(name, create=True).store(value, None)

    def _sources(self) -> Sequence[str]:
        outputs, sources = self.output_names, self.source_blob_names
        require(outputs or self.load_all, "List the blobs to load as outputs, or set load_all=1.")
        if sources:
            require(not self.load_all, "Give source_blob_names or load_all, not both.")
            require(len(sources) == len(outputs), "source_blob_names must name every output.")
            for name, count in Counter(outputs).items():
                require(count == 1, f'"{name}" would be loaded more than once.')
        return sources or outputs

    def _databases(
        self, readers: Sequence[str], workspace: Workspace
    ) -> list[tuple[Path, Iterator[Record]]]:
        require(
            sum(map(bool, (readers, self.db, self.dbs))) < 2,
            "Give only one of db, dbs and readers as inputs.",
        )
        if readers:
            opened = [as_reader(name, workspace.blob(name).read()) for name in readers]
            return [(reader.source, reader.all_records()) for reader in opened]
        paths = [self.locate(db, workspace) for db in self.dbs or [self.db]]
        return [(path, read_records(self.db_type, path)) for path in paths]

    def _select(
        self, records: Iterator[Record], wanted: set[str] | None, seen: set[str]
    ) -> Iterator[tuple[str, bytes]]:
        for key, data in records:
            name = self.add_prefix + _after(self.strip_prefix, name_of(key))
            seen.add(name)
            if wanted is None or name in wanted:
                yield name, data


def _not_found(missing: list[str], paths: list[Path], seen: set[str]) -> Error:
    names, places = (", ".join(f'"{item}"' for item in items[:12]) for items in (missing, paths))
    more = f" and {len(missing) - 12} more" * (len(missing) > 12)
    hint = did_you_mean(missing[0], seen) or " To load only the others, set allow_incomplete=1."
    return Error(f"These blobs are not in {places}: {names}{more}.{hint}")


class DBExists(_DatabaseOperator):
    """Whether there is a database at `db_name`."""

    outputs = "exists"
    db_name: str

    def execute(self, *, workspace: Workspace) -> None:
        exists = self.locate(self.db_name, workspace).exists()
        workspace.blob(self.output_names[0], create=True).store(np.array(exists), None)
