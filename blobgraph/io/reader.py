"""DBReader: an endless stream of a database's records, which threads may share."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from blobgraph.errors import Error, require
from blobgraph.files import PathLike
from blobgraph.io.databases import read_records
from blobgraph.io.minidb import Record
from blobgraph.locks import fork_safe_lock


class DBReader:
    """Reads every `num_shards`-th record from `shard_id` on, and starts again after the last."""

    def __init__(
        self, db_type: str, source: PathLike, num_shards: int = 1, shard_id: int = 0
    ) -> None:
        require(
            0 <= shard_id < num_shards,
            f"shard_id={shard_id} must lie from 0 to one less than num_shards={num_shards}.",
        )
        self.db_type, self.source = db_type, Path(source).absolute()
        self.num_shards, self.shard_id = num_shards, shard_id
        self.position = 0
        """How many of its records were read since it last started again."""
        self._records: Iterator[Record] | None = None
        self._lock = fork_safe_lock()
        next(self._shard_from(0), None)  # a bad database is refused now, not at the first step

    def all_records(self) -> Iterator[Record]:
        """The whole database, once. This does not move the reader."""
        return read_records(self.db_type, self.source)

    def _shard_from(self, position: int) -> Iterator[Record]:
        first = self.shard_id + position * self.num_shards
        return read_records(self.db_type, self.source, skip=first, step=self.num_shards)

    def move_to_key(self, key: bytes) -> None:
        earlier = itertools.takewhile(lambda record: record[0] < key, self._shard_from(0))
        self.move_to(sum(1 for _ in earlier))

    def move_to(self, position: int) -> None:
        require(position >= 0, f"A reader cannot be at record {position}.")
        with self._lock:
            self.position, self._records = position, None

    def read(self, count: int) -> list[Record]:
        with self._lock:
            # An error or Ctrl-C ends the iterator, so it is only put back after success.
            records, self._records = self._records or self._shard_from(self.position), None
            batch = list(itertools.islice(records, count))
            position = self.position + len(batch)
            while len(batch) < count:
                records = self._shard_from(0)
                more = list(itertools.islice(records, count - len(batch)))
                if not more:
                    shard = f" for shard {self.shard_id}" * (self.num_shards > 1)
                    raise Error(f'The database "{self.source}" holds no records{shard}.')
                batch, position = batch + more, len(more)
            self._records, self.position = records, position
            return batch
