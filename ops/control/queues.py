"""Queues that carry blobs from one thread to another."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Spec
from blobgraph.locks import fork_safe_lock
from blobgraph.runtime.eager import WorkspaceOperator
from blobgraph.runtime.workspace import Workspace

Record: TypeAlias = list[Any]

# A signal may wake another thread than the one that waits, which then only sees it by looking.
_WAKE_SECONDS = 0.1


class BlobsQueue:
    """Closing it ends all waiting. What needs no waiting still works afterwards, as in Caffe2."""

    def __init__(self, capacity: int, num_blobs: int) -> None:
        self.capacity, self.num_blobs = capacity, num_blobs
        self._records: deque[Record] = deque()
        self._is_closed = False
        self._changed = threading.Condition(fork_safe_lock())

    def _wait_for(self, is_ready: Callable[[], object], seconds: float = math.inf) -> bool:
        deadline = time.monotonic() + seconds
        while not is_ready() and not self._is_closed:
            left = deadline - time.monotonic()
            require(left > 0, f"Nothing came within timeout_secs={seconds:g}.")
            self._changed.wait(min(left, _WAKE_SECONDS))
        return bool(is_ready())

    def put(self, record: Record) -> bool:
        """Wait for room and add the record; False if the queue is full and closed."""
        with self._changed:
            if has_room := self._wait_for(lambda: len(self._records) < self.capacity):
                self._records.append(record)
                self._changed.notify_all()
            return has_room

    def take(self, count: int, seconds: float = math.inf) -> list[Record]:
        """Wait for `count` records. Fewer come if the queue is closed."""
        taken: list[Record] = []
        with self._changed:
            try:
                while len(taken) < count and self._wait_for(lambda: self._records, seconds):
                    taken.append(self._records.popleft())
                    self._changed.notify_all()
            except BaseException:  # such as Ctrl-C, which must lose nothing
                self._records.extendleft(reversed(taken))
                raise
        return taken

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()


class CreateBlobsQueue(Operator):
    """A queue of at most `capacity` records, each of `num_blobs` blobs.

    `field_names` may name those. It needs no `enforce_unique_name`: queues share nothing.
    """

    outputs = "queue"
    is_pure = False
    capacity: int = 1
    num_blobs: int = 1
    field_names: tuple[str, ...] = ()
    enforce_unique_name: bool = False

    gradient = no_gradient

    def run(self) -> BlobsQueue:
        require(self.capacity > 0, f"capacity={self.capacity} must be positive.")
        require(self.num_blobs > 0, f"num_blobs={self.num_blobs} must be positive.")
        require(len(self.field_names) in (0, self.num_blobs), "field_names must name every blob.")
        return BlobsQueue(self.capacity, self.num_blobs)


class _OnQueue(WorkspaceOperator):
    gradient = no_gradient

    def queue(self, workspace: Workspace, *blob_lists: Sequence[str], at: int = 0) -> BlobsQueue:
        name = self.input_names[at]
        queue = workspace.blob(name).read()
        if not isinstance(queue, BlobsQueue):
            raise Error(f'"{name}" must be a queue, as CreateBlobsQueue makes.')
        for blobs in blob_lists:
            if len(blobs) != queue.num_blobs:
                raise Error(f'"{name}" has num_blobs={queue.num_blobs}, but got {list(blobs)}.')
        return queue

    def enqueue(self, copies: Sequence[str], workspace: Workspace) -> bool:
        blobs = self.input_names[1:]
        for blob in blobs:
            workspace.blob(blob).contents()
        queue, record = self.queue(workspace, blobs, copies), workspace.FetchBlobs(blobs)
        for blob, copy, value in zip(blobs, copies, record):
            if copy != blob:
                _store(workspace, [copy], [value])
        return queue.put(record)


def _store(workspace: Workspace, names: Sequence[str], values: Sequence[Any]) -> None:
    for name, value in zip(names, values):
        workspace.blob(name, create=True).store(value, None)


class EnqueueBlobs(_OnQueue):
    """Waits for room, and adds copies of the blobs, which are also its outputs."""

    outputs = "blobs*"

    def execute(self, queue: str, *blobs: str, workspace: Workspace) -> None:
        is_added = self.enqueue(self.output_names or blobs, workspace)
        require(is_added, f'The queue "{queue}" is closed.')


class SafeEnqueueBlobs(_OnQueue):
    """EnqueueBlobs, with a last output that is true, in place of the error for a closed queue."""

    outputs = "blobs* closed"

    def execute(self, queue: str, *blobs: str, workspace: Workspace) -> None:
        is_added = self.enqueue(self.output_names[:-1], workspace)
        _store(workspace, self.output_names[-1:], [np.array(not is_added)])


class DequeueBlobs(_OnQueue):
    """Waits for the oldest record and removes it. `timeout_secs`, if positive, limits the wait."""

    outputs = "blobs*"
    timeout_secs: float = 0.0

    def execute(self, queue: str, *, workspace: Workspace) -> None:
        seconds = self.timeout_secs if self.timeout_secs > 0 else math.inf
        records = self.queue(workspace, self.output_names).take(1, seconds)
        require(records, f'The queue "{queue}" is closed and empty.')
        _store(workspace, self.output_names, records[0])


class SafeDequeueBlobs(_OnQueue):
    """DequeueBlobs, with a last output that is true if the queue is closed and empty.

    The other outputs then stay as they are. Up to `num_records` records are joined along their
    first dimension.
    """

    outputs = "blobs* closed"
    num_records: int = 1

    def execute(self, queue: str, *, workspace: Workspace) -> None:
        require(self.num_records > 0, f"num_records={self.num_records} must be positive.")
        *blobs, status = self.output_names
        records = self.queue(workspace, blobs).take(self.num_records)
        _store(workspace, blobs, list(map(_joined, blobs, zip(*records))))
        _store(workspace, [status], [np.array(not records)])


def _joined(name: str, parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    require(all(np.ndim(part) for part in parts), f'The records for "{name}" have no dimension.')
    rows = list(dict.fromkeys(Spec(part.shape[1:], part.dtype) for part in parts))
    if len(rows) > 1:
        raise Error(f'The records for "{name}" have unequal rows: {rows[0]} and {rows[1]}.')
    return np.concatenate(parts)


class CloseBlobsQueue(_OnQueue):
    """Releases all who wait on the queue. The records in it can still be dequeued."""

    outputs = ""

    def execute(self, queue: str, *, workspace: Workspace) -> None:
        self.queue(workspace).close()


class WeightedSampleDequeueBlobs(_OnQueue):
    """SafeDequeueBlobs from one of the queues, drawn by `weights`, which are equal by default.

    With `table_idx_blob`, the output at that position is the number of the queue instead.
    """

    outputs = "blobs* closed"
    weights: tuple[float, ...] = ()
    table_idx_blob: int = -1

    def execute(self, queue: str, *others: str, workspace: Workspace) -> None:
        *blobs, status = self.output_names
        weights = np.array(self.weights or [1.0] * len(self.input_names), np.float64)
        require(
            len(weights) == len(self.input_names)
            and weights.min() >= 0
            and 0 < weights.sum() < np.inf,
            "It needs a finite weight for each queue, none negative and one positive.",
        )
        require(
            -1 <= self.table_idx_blob < len(blobs),
            f"table_idx_blob={self.table_idx_blob} is out of range for {len(blobs)} blobs.",
        )
        drawn = self.rng.choice(len(weights), p=weights / weights.sum())
        records = self.queue(workspace, blobs, at=drawn).take(1)
        for record in records:
            if self.table_idx_blob >= 0:
                record[self.table_idx_blob] = np.array([drawn], np.int32)
            _store(workspace, blobs, record)
        _store(workspace, [status], [np.array(not records)])
