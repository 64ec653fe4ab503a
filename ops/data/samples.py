"""Reading batches of samples from a database."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf.message import DecodeError

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Spec
from blobgraph.io.minidb import Record
from blobgraph.io.reader import DBReader
from blobgraph.locks import cached_property
from blobgraph.proto.caffe2_pb2 import TensorProtos
from blobgraph.proto.tensors import to_array
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.workspace import Workspace

T = TypeVar("T")

MAX_BATCH_SIZE = 1 << 20


def as_reader(name: str, value: object) -> DBReader:
    if not isinstance(value, DBReader):
        raise Error(f'"{name}" must be a database reader, as CreateDB makes.')
    return value


def check_batch_size(size: int, least: int) -> None:
    require(
        least <= size <= MAX_BATCH_SIZE,
        f"batch_size={size} must lie from {least} to {MAX_BATCH_SIZE}.",
    )


class _OpensDatabase(Operator):
    db: str = ""
    db_type: str = ""
    num_shards: int = 1
    shard_id: int = 0

    is_pure = False
    gradient = no_gradient

    def open(self, path: Path) -> DBReader:
        require(self.db, 'It needs the argument "db", the path of the database.')
        return DBReader(self.db_type, path, self.num_shards, self.shard_id)


class CreateDB(_OpensDatabase, WorkspaceOperator):
    """A reader of the database `db`, whose `db_type` is "minidb" or "lmdb".

    It reads every `num_shards`-th record from `shard_id` on, and starts again after the last. A
    relative path is looked for in the current folder, and then in the workspace's root folder.
    """

    outputs = "reader"

    def execute(self, *, workspace: Workspace) -> None:
        places = Path(self.db), Path(workspace.root_folder, self.db)
        reader = self.open(next(filter(Path.exists, places), places[0]))
        workspace.blob(self.output_names[0], create=True).store(reader, None)


class SampleInput(_OpensDatabase, abstract=True):
    """Reads from the reader that is its input; or, with none, as CreateDB's arguments say."""

    @cached_property
    def _own_reader(self) -> DBReader:
        return self.open(Path(self.db))

    def _given_reader(self, source: object) -> DBReader:
        name = self.input_names[0]
        reader, shard = as_reader(name, source), (self.num_shards, self.shard_id)
        require(
            shard in ((1, 0), (reader.num_shards, reader.shard_id))
            and Path(self.db).name in ("", reader.source.name),
            f'It reads from "{name}", so give db, num_shards and shard_id to the CreateDB of that.',
        )
        return reader

    def samples(
        self, source: object, count: int, decode: Callable[[int, bytes], T], threads: int = 1
    ) -> list[T]:
        """What `decode` makes of each of the next records, given its index in the batch too."""
        reader = self._given_reader(source) if self.input_names else self._own_reader

        def sample(index: int, record: Record) -> T:
            try:
                return decode(index, record[1])
            except (Error, DecodeError) as error:
                place = f'The record "{record[0].decode(errors="replace")}" of "{reader.source}"'
                raise Error(f"{place} cannot be used. {error}") from None

        records = reader.read(count)
        if threads <= 1:
            return list(map(sample, range(count), records))
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(sample, range(count), records))

    def stacked(self, samples: list[list[Array]]) -> list[Array]:
        """For each output, its tensors from all samples."""
        columns = list(zip(*samples))
        for name, column in zip(self.output_names, columns):
            specs = list(dict.fromkeys(map(Spec.of, column)))
            if len(specs) > 1:
                raise Error(f'The samples for "{name}" differ: {specs[0]} and {specs[1]}.')
        return [np.stack(column) for column in columns]


class TensorProtosDBInput(SampleInput):
    """The next `batch_size` records, each a TensorProtos with one tensor for every output.

    Without `batch_size`, it gives one record and adds no dimension.
    """

    outputs = "first others*"
    batch_size: int = 0

    def run(self, reader: object = None) -> list[Array]:
        check_batch_size(self.batch_size, least=0)
        samples = self.samples(reader, self.batch_size or 1, self._decode)
        return self.stacked(samples) if self.batch_size else samples[0]

    def _decode(self, _: int, record: bytes) -> list[Array]:
        tensors, outputs = TensorProtos.FromString(record).protos, len(self.output_names)
        if len(tensors) != outputs:
            raise Error(f"It holds {len(tensors)} tensors, but there are {outputs} outputs.")
        return [to_array(tensor) for tensor in tensors]
