"""A GPU's one stream of work, which threads take turns to add to."""

import os
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from blobgraph.errors import Error

_NOT_READY = 600  # cudaErrorNotReady
_SPIN_SECONDS = 1e-3
_NAP_SECONDS = 1e-4


def require_unforked(process: int) -> None:
    if os.getpid() != process:
        raise Error(
            "A forked process cannot use its parent's GPU. Start it with multiprocessing's "
            'method "spawn", or set BLOBGRAPH_DEVICE=cpu.'
        )


def is_idle(runtime: ModuleType, address: int) -> bool:
    """Whether a stream's work is done. CuPy's own `done` mistakes a fault for work in progress."""
    status: int = runtime.streamQuery(address)
    if status not in (0, _NOT_READY):
        raise runtime.CUDARuntimeError(status)
    return status == 0


class Stream:
    """Work is queued inside `with stream:`, and the GPU does it later, in that order.

    The block makes the GPU the thread's current one, and shuts other threads out: their work would
    end up in a graph that is being captured, and the libraries' handles serve one at a time.

    A thread that has used no GPU before stays with this one. The libraries need it to have a
    context, and going back to GPU 0 would make every rank of a job take memory there.
    """

    def __init__(self, cupy: ModuleType, index: int) -> None:
        self._runtime, self._index = cupy.cuda.runtime, index
        self._context = cupy.cuda.driver.ctxGetCurrent
        self._faults = cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError
        self._lock, self._process = threading.RLock(), os.getpid()
        self._outer_devices: list[int] = []
        with self:
            self.native = cupy.cuda.Stream(non_blocking=True)
        self.address: int = self.native.ptr

    def __enter__(self) -> None:
        require_unforked(self._process)
        outer = self._runtime.getDevice() if self._context() else None
        if outer != self._index:
            self._runtime.setDevice(self._index)
        self._lock.acquire()
        self._outer_devices.append(self._index if outer is None else outer)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        outer = self._outer_devices.pop()
        self._lock.release()
        if outer != self._index:
            self._runtime.setDevice(outer)
        if isinstance(error, self._faults):
            raise Error(
                f"GPU {self._index} reports {error}. The cause may lie in earlier work, and the "
                "GPU may be unusable until the process ends. `blobgraph info --check` tells which "
                "routes work here, and how to switch the others off."
            ) from error

    def synchronize(self) -> None:
        with self:
            self.native.synchronize()

    def wait_for(self, has_happened: Callable[[], bool]) -> None:
        """Wait until queued work has had some effect on the host's memory, or is all done."""
        patience = time.perf_counter() + _SPIN_SECONDS
        while not has_happened():
            if time.perf_counter() < patience:  # asking the driver takes as long as a kernel
                continue
            with self:
                if is_idle(self._runtime, self.address):
                    return
            time.sleep(_NAP_SECONDS)

    def capture(self, queue_work: Callable[[], None]) -> Any:
        """Record the work as a CUDA graph, without running it."""
        with self:
            self.native.begin_capture()
            try:
                queue_work()
            finally:
                graph = self.native.end_capture()
        return graph
