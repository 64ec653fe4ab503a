"""The one place where kernels are called."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from blobgraph.graph.spec import INT32, Spec
from blobgraph.runtime.device import KernelRefused, Locate, Runner
from blobgraph.runtime.steps import Buffer, Launch
from blobgraph.runtime.tensor import allocate

if TYPE_CHECKING:
    from blobgraph.runtime.cuda.device import Gpu

_RUN = np.dtype([("refused", np.uintp), ("launch", np.int32)], align=True)  # see prelude.cuh
_STATUS = Spec((1,), INT32)


class Launcher:
    """Launches with their kernels compiled and their arguments checked, but without addresses."""

    def __init__(self, gpu: "Gpu", launches: Sequence[Launch]) -> None:
        self._gpu, self._launches = gpu, launches
        for launch in launches:
            launch.grid.check()
        self._arguments = [launch.kernel.signature.convert(launch.arguments) for launch in launches]
        self._functions = [gpu.function(launch.kernel) for launch in launches]

    def link(self, locate: Locate) -> Runner:
        gpu = self._gpu
        region = allocate(gpu, _STATUS.nbytes, "a status word")
        status, all_clear = region.view(_STATUS), np.zeros(_STATUS.shape, _STATUS.dtype)
        gpu.upload(status, all_clear)
        calls = []
        for index, launch in enumerate(self._launches):
            place_in_run = np.array((region.address, index + 1), _RUN)
            arguments = place_in_run, *(_located(a, locate) for a in self._arguments[index])
            blocks, threads = launch.grid
            calls.append((self._functions[index], (blocks,), (threads,), arguments))

        def run(times: int) -> None:
            try:
                with gpu.current():
                    for _ in range(times):
                        for function, grid, block, arguments in calls:
                            function(grid, block, arguments)
            finally:  # also after an interrupt, so that the next run starts clean
                refused = int(gpu.download(status)[0])
                if refused:
                    gpu.upload(status, all_clear)
            if refused:
                raise KernelRefused(self._launches[refused - 1])

        return run


def _located(argument: Any, locate: Locate) -> Any:
    if not isinstance(argument, Buffer):
        return argument
    region = locate(argument.storage)
    return region.block[region.offset + argument.offset :]
