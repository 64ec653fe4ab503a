"""Threads that fetch samples, and queue them in batches for a net."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from blobgraph.compat.legacy.parallel_workers import GlobalWorkerCoordinator
from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.graph.spec import Array
from blobgraph.ops.control.queues import BlobsQueue
from blobgraph.runtime.current import current

__all__ = ["init_data_input_workers"]

global_coordinator = GlobalWorkerCoordinator()


class _Batcher:
    """Cuts chunks of any length into batches. What is left over starts the next batch."""

    def __init__(self, size: int, axes: Sequence[int]) -> None:
        self._size, self._axes = size, axes
        self._rest: list[Array] = []

    def batches_with(self, chunk: Sequence[Array]) -> list[list[Array]]:
        rows = [np.moveaxis(x, axis, 0) for x, axis in zip(chunk, self._axes)]
        counts = [len(x) for x in rows]
        require(len({*counts}) == 1, f"fetch_fun gave unequal numbers of samples: {counts}.")
        if self._rest and len(self._rest[0]):
            rows = [np.concatenate(pair) for pair in zip(self._rest, rows)]
        end = len(rows[0]) - len(rows[0]) % self._size
        self._rest = [x[end:] for x in rows]
        return [
            [np.moveaxis(x[at : at + self._size], 0, axis) for x, axis in zip(rows, self._axes)]
            for at in range(0, end, self._size)
        ]


def init_data_input_workers(
    net: Any,
    input_blob_names: Sequence[BlobName],
    fetch_fun: Callable[[int, int], Sequence[Array] | None],
    batch_size: int,
    num_worker_threads: int = 2,
    input_source_name: str = "train",
    max_buffered_batches: int = 800,
    init_fun: Callable[..., Any] | None = None,
    external_loggers: None = None,
    dont_rebatch: bool = False,
    batch_columns: Sequence[int] | None = None,
    timeout: float = 600,
) -> GlobalWorkerCoordinator:
    """Make a net or model read these blobs from threads that run from `start()` until `stop()`.

    `fetch_fun(worker_id, batch_size)` gives an array for each blob, or None for now. The arrays
    may hold any number of samples, along the axes `batch_columns`, and are cut into batches unless
    `dont_rebatch`. The net waits at most `timeout` seconds for a batch.
    """
    count = len(input_blob_names)
    axes = batch_columns or [0] * count
    require(not external_loggers, "external_loggers is not supported. Log within fetch_fun.")
    require(len(axes) == count > 0, "It needs blobs, and batch_columns needs an axis for each.")
    require(
        min(batch_size, max_buffered_batches) > 0,
        "batch_size and max_buffered_batches must be positive.",
    )
    queue, batcher = BlobsQueue(max_buffered_batches, count), _Batcher(batch_size, axes)
    turn = threading.Lock()

    def fetch(worker_id: int) -> None:
        if (arrays := fetch_fun(worker_id, batch_size)) is None:
            return
        require(len(arrays) == count, f"fetch_fun must give {count} arrays, not {len(arrays)}.")
        chunk = [np.array(x) for x in arrays]  # copies, since fetch_fun may reuse its arrays
        with turn:
            for batch in [chunk] if dont_rebatch else batcher.batches_with(chunk):
                queue.put(batch)

    def work(worker_id: int) -> None:
        try:
            fetch(worker_id)
        except BaseException:
            queue.close()  # so that the net does not wait for batches that never come
            raise

    group = global_coordinator.add_group(
        work, num_worker_threads, input_source_name, init_fun, queue.close
    )
    name = f"{input_source_name}_queue_{group.get_worker_ids()[0]}"
    current().blob(name, create=True).store(queue, None)
    net.DequeueBlobs(BlobReference(name), list(input_blob_names), timeout_secs=float(timeout))
    return global_coordinator
