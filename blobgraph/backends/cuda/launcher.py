"""The one place where kernels and libraries are called, and where those calls become a graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph import settings
from blobgraph.backends.cuda.context import Context
from blobgraph.backends.cuda.pinned import Pinned
from blobgraph.backends.cuda.signature import Lasting, Record
from blobgraph.backends.cuda.source import WARP, Grid, Source
from blobgraph.backends.interface import (
    Buffer,
    KernelRefused,
    Launch,
    Locate,
    Runner,
    allocate,
    storages_of,
)
from blobgraph.errors import warn
from blobgraph.graph.spec import INT32, Spec

_REPORT = Source(__file__, "verdict.cu")["report"]
_RUN = np.dtype([("refused", np.uintp), ("launch", np.int32)], align=True)  # see prelude.cuh
_PENDING = -1

_Work = Callable[[], None]


class Call(NamedTuple):
    """A library call that is launched in place of a kernel, with no grid.

    It gets buffers as addresses. It must only queue work on the GPU's stream, so that it can be
    captured. Unlike a kernel, it still runs after an earlier launch has refused.
    """

    name: str
    function: Callable[..., None]


class Launcher:
    """Launches with their kernels compiled and their arguments checked, but without addresses."""

    def __init__(self, gpu: Context, launches: Sequence[Launch]) -> None:
        self._gpu, self._launches = gpu, launches
        self._compiled = [self._compile(launch) for launch in launches]
        self._last_to_refuse = max(
            (at for at, launch in enumerate(launches) if can_refuse(launch)), default=None
        )
        self._may_capture = settings.uses("graphs")
        self._lasting = {
            a: None for _, given in self._compiled for a in given if type(a) is Lasting
        }

    def _compile(self, launch: Launch) -> tuple[Any, Sequence[Any]]:
        if isinstance(launch.kernel, Call):
            return launch.kernel.function, launch.arguments
        launch.grid.check()
        return self._gpu.function(launch.kernel), launch.kernel.signature.convert(launch.arguments)

    def link(self, locate: Locate) -> Runner:
        replay = self.bind(locate)

        def run(times: int) -> None:
            for lasting in self._lasting:
                lasting.refresh()
            replay.run(times)

        return run if self._lasting else replay.run

    def bind(self, locate: Locate) -> "Replay":
        gpu, last = self._gpu, self._last_to_refuse
        verdict = None if last is None else _Verdict(gpu, self._launches)
        status = (verdict.status if verdict else gpu.all_clear).address
        works: list[_Work] = []
        for index, (launch, (function, given)) in enumerate(zip(self._launches, self._compiled)):
            if isinstance(launch.kernel, Call):
                addresses = (_address(a, locate) if isinstance(a, Buffer) else a for a in given)
                works.append(partial(function, *addresses))
            else:
                arguments = (_located(argument, locate) for argument in given)
                works.append(_kernel_work(function, launch.grid, status, index + 1, *arguments))
            if verdict and index == last:
                works.append(verdict.report)
        memory = [locate(storage) for launch in self._launches for storage in storages_of(launch)]
        return Replay(gpu, works, memory, verdict, self._may_capture and len(works) > 1)


def can_refuse(launch: Launch) -> bool:
    return not isinstance(launch.kernel, Call) and launch.kernel.can_refuse


def _address(buffer: Buffer, locate: Locate) -> int:
    return locate(buffer.storage).address + buffer.offset


def _located(argument: Any, locate: Locate) -> Any:
    if isinstance(argument, Buffer):
        return np.uintp(_address(argument, locate))
    if isinstance(argument, Lasting):
        return np.uintp(argument.memory.address)
    return argument.located(locate) if isinstance(argument, Record) else argument


def _kernel_work(function: Any, grid: Grid, status: int, number: int, *arguments: Any) -> _Work:
    values = np.array((status, number), _RUN), *arguments
    return partial(function, (grid.blocks,), (grid.threads,), tuple(map(_opaque, values)))


def _opaque(value: Any) -> Any:
    """A struct as bare bytes. Otherwise NumPy would describe its fields to CuPy at every launch."""
    return value.view(f"V{value.itemsize}") if isinstance(value, np.ndarray) else value


class _Verdict:
    """Tells the host which launch refused, if any, right after the last one that could."""

    def __init__(self, gpu: Context, launches: Sequence[Launch]) -> None:
        self._gpu, self._launches = gpu, launches
        self.status = allocate(gpu, INT32.itemsize, "a status word")
        self._clear()
        with gpu.stream:
            self._word, told = Pinned.empty(gpu.cupy, 1, INT32)
        words = np.uintp(self.status.address), np.uintp(told)
        function, never_ended = gpu.function(_REPORT), gpu.all_clear.address
        self.report = _kernel_work(function, Grid(1, WARP), never_ended, 0, *words)

    def _clear(self) -> None:
        self._gpu.upload(self.status.view(Spec((1,), INT32)), np.zeros(1, INT32))

    def _is_in(self) -> bool:
        return bool(self._word[0] != _PENDING)

    def judge(self, queue: Runner, times: int) -> None:
        """Queue runs, and raise `KernelRefused` if one of them refuses."""
        self._word[0] = _PENDING
        try:
            queue(times)
            if times == 1:
                self._gpu.stream.wait_for(self._is_in)
            else:  # only the last report counts
                self._gpu.synchronize()
        except BaseException:  # also an interrupt, so that the next run starts clean
            self._clear()
            self._gpu.synchronize()
            raise
        if (refused := int(self._word[0])) > 0:
            self._clear()
            raise KernelRefused(self._launches[refused - 1])


class Replay:
    """Launches with their addresses. From their second run on they are one CUDA graph.

    The first run is not captured, which lets the libraries load their kernels. So work whose shapes
    or addresses change in every run is never captured.
    """

    def __init__(
        self,
        gpu: Context,
        works: Sequence[_Work],
        memory: object,
        verdict: _Verdict | None,
        may_capture: bool,
    ) -> None:
        self._stream, self._works, self._verdict = gpu.stream, works, verdict
        self._memory = memory  # held here, since raw addresses and graphs do not keep it alive
        self._may_capture, self._has_run = may_capture, False
        self._graph: Any = None

    def run(self, times: int) -> None:
        """It waits only for the launches that may refuse, so the GPU may still be busy after."""
        if self._verdict:
            self._verdict.judge(self._queue, times)
        else:
            self._queue(times)

    def _queue(self, times: int) -> None:
        stream = self._stream
        for _ in range(times):
            with stream:
                if self._has_run and self._may_capture:
                    self._try_to_capture()
                if self._graph is None:
                    self._call_each()
                else:
                    self._graph.launch(stream.native)

    def _call_each(self) -> None:
        with self._stream.native:
            for work in self._works:
                work()
        self._has_run = True

    def capture(self) -> None:
        self._may_capture = False
        self._graph = self._stream.capture(self._call_each)

    def _try_to_capture(self) -> None:
        try:
            self.capture()
        except RuntimeError as error:
            warn(
                f"A CUDA graph could not be captured, so its kernels are launched one by one. "
                f"Set {settings.SWITCHES['graphs']}=0 to do that from the start. {error}"
            )
