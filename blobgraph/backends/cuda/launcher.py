"""The one place where kernels and libraries are called, and where those calls become a graph."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph import settings
from blobgraph.backends.cuda.context import Context
from blobgraph.backends.cuda.parameters import RUN, Parameters
from blobgraph.backends.cuda.pinned import Pinned
from blobgraph.backends.cuda.recent import BySizes
from blobgraph.backends.cuda.signature import Lasting
from blobgraph.backends.cuda.source import WARP, Grid, Source
from blobgraph.backends.interface import (
    KernelRefused,
    Launch,
    Locate,
    Loops,
    Runner,
    allocate,
    storages_of,
)
from blobgraph.errors import warn
from blobgraph.graph.spec import INT32, Spec
from blobgraph.sizes import FIXED, Sizes, is_variable

_REPORT = Source(__file__, "verdict.cu")["report"]
_PENDING = -1

_Work = Callable[[], None]


class Call(NamedTuple):
    """A library call that is launched in place of a kernel, with no grid.

    Its arguments are buffers, which it gets as addresses.
    It must only queue work on the GPU's stream, so that it can be
    captured. Unlike a kernel, it still runs after an earlier launch has refused.
    """

    name: str
    function: Callable[..., None]


class Launcher:
    """Launches with their kernels compiled and their arguments checked, but without addresses."""

    def __init__(
        self, gpu: Context, launches: Sequence[Launch], loops: Loops | None = None
    ) -> None:
        self._gpu, self._launches, self._loops = gpu, launches, dict(loops or {})
        kernels = {at: one for at, one in enumerate(launches) if not isinstance(one.kernel, Call)}
        self._bodies = {
            span: Parameters({at: kernels[at] for at in span if at in kernels})
            for span in self._loops
        }
        """A loop loads its own parameters before each round."""
        repeated = {at for span in self._loops for at in span}
        self._parameters = Parameters({at: kernels[at] for at in kernels if at not in repeated})
        blocks = self._parameters, *self._bodies.values()
        self._values = {at: values for block in blocks for at, values in block.values.items()}
        self._functions = {at: gpu.function(launch.kernel) for at, launch in kernels.items()}
        for launch in kernels.values():
            launch.grid.check()
        self._fixed = {
            at: self._kernel_work(at, launch.grid)
            for at, launch in kernels.items()
            if not is_variable(launch.grid)
        }
        storages = {storage for launch in launches for storage in storages_of(launch)}
        for loop in self._loops.values():
            storages -= loop.windows.keys()
            storages.update(window.first.storage for window in loop.windows.values())
        self._storages = [*storages]
        self._replays = BySizes[Replay]()
        self._last_to_refuse = max(
            (at for at, launch in enumerate(launches) if can_refuse(launch)), default=None
        )
        self._may_capture = settings.uses("graphs")
        arguments: list[Any] = [argument for launch in launches for argument in launch.arguments]
        self._lasting = {each: None for each in arguments if type(each) is Lasting}

    def _kernel_work(self, at: int, grid: Grid) -> _Work:
        values = self._values[at]
        return partial(self._functions[at], (grid.blocks,), (grid.threads,), values)

    def _work(self, at: int, locate: Locate, sizes: Sizes) -> _Work:
        launch = self._launches[at]
        if at in self._functions:
            return self._kernel_work(at, sizes(launch.grid))
        buffers: Any = sizes(launch.arguments)
        addresses = (locate(each.storage).address + each.offset for each in buffers)
        return partial(sizes(launch.kernel.function), *addresses)

    def link(self, locate: Locate, sizes: Sizes) -> Runner:
        memory = [*map(locate, self._storages)]
        replay = self._replays.get(memory, sizes, partial(self._bind, locate, sizes, ()))
        return partial(self._run, replay, memory)

    def _run(self, replay: "Replay", memory: object, times: int) -> None:
        """The runner holds the memory, so that a replay that is only remembered does not."""
        for lasting in self._lasting:
            lasting.refresh()
        replay.run(times)

    def bind(self, locate: Locate) -> "Replay":
        return self._bind(locate, FIXED, [*map(locate, self._storages)])

    def _bind(self, locate: Locate, sizes: Sizes, memory: object) -> "Replay":
        gpu, last = self._gpu, self._last_to_refuse
        verdict = None if last is None else _Verdict(gpu, self._launches)
        status = (verdict.status if verdict else gpu.all_clear).address
        works, checked = list[_Work](), 0
        for span, locator in self._stretches(locate, sizes):
            if span in self._bodies:
                works.append(self._bodies[span].loader(locator, sizes, status))
            if last is not None and last in span:
                checked = len(works) + last - span.start + 1
            works += [self._fixed.get(at) or self._work(at, locator, sizes) for at in span]
        if verdict:
            works.insert(checked, verdict.report)
        load = self._parameters.loader(locate, sizes, status)
        return Replay(gpu, [load, *works], memory, verdict, self._may_capture and len(works) > 1)

    def _stretches(self, locate: Locate, sizes: Sizes) -> Iterator[tuple[range, Locate]]:
        """The launches' numbers in order, with those of a loop repeated for each round."""
        start = 0
        for span, loop in sizes(self._loops).items():
            yield range(start, span.start), locate
            yield from ((span, loop.locator(locate, number)) for number in range(loop.rounds))
            start = span.stop
        yield range(start, len(self._launches)), locate


def can_refuse(launch: Launch) -> bool:
    return not isinstance(launch.kernel, Call) and launch.kernel.can_refuse


class _Verdict:
    """Tells the host which launch refused, if any, right after the last one that could."""

    def __init__(self, gpu: Context, launches: Sequence[Launch]) -> None:
        self._gpu, self._launches = gpu, launches
        self.status = allocate(gpu, INT32.itemsize, "a status word")
        self._clear()
        with gpu.stream:
            self._word, told = Pinned.empty(gpu.cupy, 1, INT32)
        run = np.zeros((), RUN)  # with its padding
        run["refused"] = gpu.all_clear.address
        values = run.view(f"V{RUN.itemsize}"), np.uintp(self.status.address), np.uintp(told)
        self.report = partial(gpu.function(_REPORT), (1,), (WARP,), values)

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
    never come back, or whose addresses change in every run, is never captured.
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
