"""Exchanges through MPI that never hang: a rank that has left, or is out of sync, is an error."""

import atexit
import hashlib
import os
import pickle
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.spec import Array

MOST_BYTES = 1 << 30
"""The limit for one MPI call. Before MPI 4, counts and displacements have 32 bits."""

_POLL_SECONDS = 2e-4
_WATCH_SECONDS = 0.2
_SPIN_SECONDS = 2e-3
_LONGEST_NAP_SECONDS = 0.02
_FLUSH_SECONDS = 0.3  # an abort would cut off the output that the launcher has yet to pass on

IsDone = Callable[[], bool]


@dataclass(eq=False)
class Exchange:
    """A collective that has begun. All ranks must begin the same ones in the same order."""

    number: int
    what: str
    digests: Array
    """The maximum and the negated minimum of the ranks' digests of `what`. They must cancel."""
    have_all_joined: IsDone
    is_done: IsDone
    memory: object
    """Kept alive, since MPI writes to it until the exchange is done."""


def _pickled(value: object) -> Array:
    return np.frombuffer(pickle.dumps(value), np.uint8)


class Link:
    """This process's connection to the others. It ends the whole job if this process fails."""

    def __init__(self, mpi: ModuleType) -> None:
        self._mpi, self._pid = mpi, os.getpid()
        self._world, self._farewells = mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        self.rank: int = self._world.Get_rank()
        self.size: int = self._world.Get_size()
        self.machine: str = mpi.Get_processor_name()
        self._lock = threading.Condition()
        self._count = 0
        self._open: list[Exchange] = []
        self._failure: str | None = None
        self._has_left = threading.Event()
        # A rank that ends tells the next one how many exchanges it took part in.
        self._previous, self._last_of_previous = (self.rank - 1) % self.size, np.zeros(1, np.int64)
        self._previous_has_left = self._farewells.Irecv(self._last_of_previous, self._previous).Test
        threading.Thread(target=self._keep_moving, name="blobgraph-mpi", daemon=True).start()
        self._show_exception, sys.excepthook = sys.excepthook, self._fail_with
        atexit.register(self._leave)

    def begin(self, what: str, start: Callable[[], IsDone], memory: object) -> Exchange:
        """Start an exchange. `what` describes it, and is checked to be the same on all ranks."""
        digest = int.from_bytes(hashlib.sha256(what.encode()).digest()[:7], "big")
        digests = np.array([digest, -digest], np.int64)
        with self._lock:
            if self._failure:
                raise Error(self._failure)
            joining = self._world.Iallreduce(self._mpi.IN_PLACE, digests, self._mpi.MAX)
            self._count += 1
            exchange = Exchange(self._count, what, digests, joining.Test, start(), memory)
            self._open.append(exchange)
        return exchange

    def leave_running(self) -> None:
        """Let what has begun go on while this thread does other work."""
        with self._lock:
            self._lock.notify()

    def finish(self, exchange: Exchange) -> None:
        self._wait(exchange, exchange.have_all_joined, may_nap=True)
        if exchange.digests.sum():
            self._break(
                f"The ranks are out of step: rank {self.rank} has come to {exchange.what:.200}, "
                "and another has not. All must run the same nets, with parameters of equal shapes."
            )
        self._wait(exchange, exchange.is_done, may_nap=False)
        with self._lock:
            self._open.remove(exchange)

    def meet(self, what: str) -> None:
        """Wait until all ranks have come here."""
        self.finish(self.begin(what, lambda: lambda: True, None))

    def watch(self, check: Callable[[], None]) -> None:
        """Call `check` now and then in another thread, and end the job once it raises."""

        def keep_watch() -> None:
            try:
                while not self._has_left.wait(_WATCH_SECONDS):
                    check()
            except Exception as error:
                print(f"An exchange between the ranks has failed: {error}", file=sys.stderr)
                self._abort()

        threading.Thread(target=keep_watch, name="blobgraph-watch", daemon=True).start()

    def begin_sum(self, what: str, array: Array) -> Exchange:
        """The flat array is summed in place."""
        return self._in_pieces(what, array, partial(self._world.Iallreduce, self._mpi.IN_PLACE))

    def begin_broadcast(self, what: str, array: Array, root: int) -> Exchange:
        return self._in_pieces(what, array, partial(self._world.Ibcast, root=root))

    def _in_pieces(self, what: str, array: Array, start: Callable[[Array], Any]) -> Exchange:
        step = MOST_BYTES // array.itemsize
        pieces = [array[at : at + step] for at in range(0, len(array), step)]
        test_all = self._mpi.Request.Testall
        return self.begin(what, lambda: partial(test_all, list(map(start, pieces))), array)

    def share(self, what: str, value: object, root: int = 0) -> Any:
        """Broadcast the root's Python object."""
        own = _pickled(value if self.rank == root else None)
        size = np.array([own.size], np.int64)
        self.finish(self.begin_broadcast(what, size, root))
        data = own if self.rank == root else np.empty(size.item(), np.uint8)
        self.finish(self.begin_broadcast(what, data, root))
        return value if self.rank == root else pickle.loads(data.data)

    def gather(self, what: str, value: object) -> list[Any]:
        """Gather a Python object from every rank, on every rank."""
        own, sizes = _pickled(value), np.zeros(self.size, np.int64)
        sizes[self.rank] = own.size
        self.finish(self.begin_sum(what, sizes))
        step = MOST_BYTES // self.size
        rounds = [
            self._gather_bytes(what, own[at : at + step], np.clip(sizes - at, 0, step))
            for at in range(0, sizes.max(), step)
        ]
        return [pickle.loads(b"".join(pieces)) for pieces in zip(*rounds)]

    def _gather_bytes(self, what: str, own: Array, sizes: Array) -> list[memoryview]:
        joined = np.empty(sizes.sum(), np.uint8)
        receipt = [joined, sizes.tolist()]
        self.finish(
            self.begin(what, lambda: self._world.Iallgatherv(own, receipt).Test, (own, joined))
        )
        return [part.data for part in np.split(joined, sizes.cumsum()[:-1])]

    def _wait(self, exchange: Exchange, has_happened: IsDone, may_nap: bool) -> None:
        start = time.monotonic()
        while True:
            with self._lock:
                if self._failure:
                    raise Error(self._failure)
                if has_happened():
                    return
                if self._previous_has_left() and self._last_of_previous[0] < exchange.number:
                    self._break(f"Rank {self._previous} has ended, but the others still need it.")
            waited = time.monotonic() - start
            if may_nap and waited > _SPIN_SECONDS:
                time.sleep(min(waited / 50, _LONGEST_NAP_SECONDS))
            else:
                os.sched_yield()

    def _break(self, reason: str) -> NoReturn:
        self._failure = reason
        raise Error(reason)

    def _keep_moving(self) -> None:
        """Poll the open exchanges, since MPI moves data only while it is being called."""
        while True:
            with self._lock:
                try:
                    while self._failure or all([one.is_done() for one in self._open]):  # noqa: C419
                        self._lock.wait()
                except Exception as error:
                    self._failure = f"An exchange between the ranks has failed: {error}"
            time.sleep(_POLL_SECONDS)

    def _fail_with(self, kind: type[BaseException], error: BaseException, trace: Any) -> None:
        self._show_exception(kind, error, trace)
        if os.getpid() == self._pid and not isinstance(error, KeyboardInterrupt):
            self._abort()

    def _leave(self) -> None:
        """At exit, tell the next rank, as MPI_Finalize would hang if others wait for this one."""
        if os.getpid() != self._pid or self._mpi.Is_finalized():
            return
        if self._failure or self._open:
            self._abort()
        count = np.array([self._count], np.int64)
        farewell = self._farewells.Isend(count, (self.rank + 1) % self.size)
        for has_happened in farewell.Test, self._previous_has_left, self._farewells.Ibarrier().Test:
            while not has_happened():
                time.sleep(_LONGEST_NAP_SECONDS)
        self._has_left.set()

    def _abort(self) -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            print(f"Rank {self.rank} of {self.size} ends the job.", file=sys.stderr, flush=True)
        time.sleep(_FLUSH_SECONDS)
        with self._lock:
            self._mpi.COMM_WORLD.Abort(1)
