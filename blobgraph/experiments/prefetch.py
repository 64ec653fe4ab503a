"""Making batches in threads, ahead of the net and in order."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeVar

from blobgraph.errors import require

Batch = TypeVar("Batch")

_CLOSING_SECONDS = 2.0


class Prefetcher(Iterator[Batch]):
    """`make(item)` for each of the items, in their order, with up to `depth` made ahead.

    An error in a thread is raised in the place of its batch, and ends the iteration.
    """

    def __init__(
        self, make: Callable[[Any], Batch], items: Iterable[Any], threads: int = 2, depth: int = 8
    ) -> None:
        require(threads > 0 and depth > 0, "Prefetching needs a thread, and room for a batch.")
        self._make, self._items, self._depth = make, iter(items), depth
        self._ahead: deque[Future[Batch]] = deque()
        self._changed = threading.Condition()
        self._is_closed = self._is_exhausted = False
        # Daemons, unlike a pool's threads, let the process end while one is stuck in a read.
        self._threads = [
            threading.Thread(target=self._work, name="prefetch", daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def ready(self) -> int:
        """How many batches are made and waiting."""
        with self._changed:
            return sum(batch.done() for batch in self._ahead)

    def __next__(self) -> Batch:
        with self._changed:
            self._changed.wait_for(self._has_answer)
            if not self._ahead:
                raise StopIteration
            batch = self._ahead.popleft()
            self._changed.notify_all()
        if batch.exception():
            self.close()
        return batch.result()

    def close(self) -> None:
        """End the iteration, also for another thread that waits in it."""
        with self._changed:
            self._is_closed = True
            self._ahead.clear()
            self._changed.notify_all()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))

    def __enter__(self) -> "Prefetcher[Batch]":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _has_ended(self) -> bool:
        return self._is_closed or self._is_exhausted

    def _has_answer(self) -> bool:
        return self._ahead[0].done() if self._ahead else self._has_ended

    def _work(self) -> None:
        while task := self._next_task():
            item, batch = task
            try:
                batch.set_result(self._make(item))
            except BaseException as error:
                _fail(batch, error)
            with self._changed:
                self._changed.notify_all()

    def _next_task(self) -> tuple[Any, Future[Batch]] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or len(self._ahead) < self._depth)
            if self._has_ended:
                return None
            batch: Future[Batch] = Future()
            try:
                item = next(self._items)
            except StopIteration:
                pass
            except BaseException as error:
                _fail(batch, error)
                self._ahead.append(batch)
            else:
                self._ahead.append(batch)
                return item, batch
            self._is_exhausted = True
            self._changed.notify_all()
            return None


def _fail(batch: Future[Any], error: BaseException) -> None:
    if isinstance(error, StopIteration):  # which would pass for the end of the data
        cause, error = error, RuntimeError("Making a batch raised StopIteration.")
        error.__cause__ = cause
    batch.set_exception(error)
