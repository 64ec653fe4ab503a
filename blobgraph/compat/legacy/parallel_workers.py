"""Threads that call a function again and again, most often to fill a queue."""

import atexit
import itertools
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from blobgraph.errors import require
from blobgraph.graph.scope import CurrentDeviceScope, CurrentNameScope, DeviceScope, NameScope

__all__ = ["GlobalWorkerCoordinator", "WorkerCoordinator", "init_workers"]

_PATIENCE_SECONDS = 5.0


class WorkerCoordinator:
    """One group of threads. If one of them fails, it prints the error and the others stop too."""

    def __init__(
        self,
        worker_name: str,
        worker_ids: list[int],
        worker_fun: Callable[[int], Any],
        init_fun: Callable[..., Any] | None = None,
        shutdown_fun: Callable[[], Any] | None = None,
    ) -> None:
        self.name, self._ids, self._work = worker_name, worker_ids, worker_fun
        self._init, self._shutdown = init_fun, shutdown_fun
        self._scopes = CurrentNameScope(), CurrentDeviceScope()
        self._threads: list[threading.Thread] = []
        self._is_over = threading.Event()

    def get_worker_ids(self) -> list[int]:
        return list(self._ids)

    def is_active(self) -> bool:
        return not self._is_over.is_set()

    def _repeat(self, worker_id: int) -> None:
        name_scope, device = self._scopes
        on_device = nullcontext() if device is None else DeviceScope(device)
        try:
            with NameScope(name_scope.removesuffix("/"), reset=True), on_device:
                while self.is_active():
                    self._work(worker_id)
        finally:
            self._is_over.set()

    def _start(self, owner: "GlobalWorkerCoordinator") -> None:
        if self._threads:
            return
        if self._init:
            self._init(self, owner)
        self._threads = [
            threading.Thread(target=self._repeat, args=[i], name=f"{self.name}-{i}", daemon=True)
            for i in self._ids
        ]
        for thread in self._threads:
            thread.start()

    def _stop(self) -> bool:
        self._is_over.set()
        if self._threads and self._shutdown:
            self._shutdown()  # before the wait, since it may be what releases the threads
        deadline = time.monotonic() + _PATIENCE_SECONDS
        others = [thread for thread in self._threads if thread is not threading.current_thread()]
        for thread in others:
            thread.join(max(deadline - time.monotonic(), 0))
        return not any(thread.is_alive() for thread in others)


class GlobalWorkerCoordinator:
    """All groups of threads. It stops them when the program ends."""

    def __init__(self) -> None:
        self._groups: list[WorkerCoordinator] = []
        self._ids = itertools.count()
        atexit.register(self.stop)

    def add(self, coordinator: WorkerCoordinator) -> None:
        self._groups.append(coordinator)

    def add_group(
        self,
        work: Callable[[int], Any],
        count: int,
        name: str,
        init: Callable[..., Any] | None,
        shutdown: Callable[[], Any] | None,
    ) -> WorkerCoordinator:
        """Add a group of `count` threads, with new ids."""
        require(count > 0, f"num_worker_threads={count} must be positive.")
        ids = [self.get_new_worker_id() for _ in range(count)]
        self.add(group := WorkerCoordinator(name, ids, work, init, shutdown))
        return group

    def get_new_worker_id(self) -> int:
        return next(self._ids)

    def get_worker_ids(self) -> list[int]:
        return [worker_id for group in self._groups for worker_id in group.get_worker_ids()]

    def start(self) -> None:
        """Start the groups that have not yet started."""
        for group in self._groups:
            group._start(self)

    def stop(self) -> bool:
        """Stop all groups, and tell whether each one's threads ended within five seconds."""
        groups, self._groups = self._groups, []
        return all([group._stop() for group in groups])  # noqa: C419

    def stop_coordinator(self, worker_name: str) -> None:
        """Stop the groups of this name."""
        for group in [group for group in self._groups if group.name == worker_name]:
            self._groups.remove(group)
            group._stop()


global_coordinator = GlobalWorkerCoordinator()


def init_workers(
    worker_fun: Callable[[int], Any],
    num_worker_threads: int = 2,
    worker_name: str = "train",
    init_fun: Callable[..., Any] | None = None,
    external_loggers: None = None,
    shutdown_fun: Callable[[], Any] | None = None,
) -> GlobalWorkerCoordinator:
    """Prepare threads that each call `worker_fun(worker_id)` from `start()` until `stop()`.

    They work in the present name and device scopes. `init_fun(group, global_coordinator)` is
    called before they start, and `shutdown_fun()` when they are told to stop.
    """
    require(not external_loggers, "external_loggers is not supported. Log within worker_fun.")
    global_coordinator.add_group(
        worker_fun, num_worker_threads, worker_name, init_fun, shutdown_fun
    )
    return global_coordinator
