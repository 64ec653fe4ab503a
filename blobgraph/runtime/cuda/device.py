"""A GPU as a device."""

import importlib
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blobgraph import settings
from blobgraph.errors import Error, require, warn
from blobgraph.graph.spec import INT32, Array, Spec
from blobgraph.runtime.cuda.cublas import Cublas
from blobgraph.runtime.cuda.cudnn import Cudnn
from blobgraph.runtime.cuda.launcher import Launcher, can_refuse
from blobgraph.runtime.cuda.libraries import NotInstalled
from blobgraph.runtime.cuda.pinned import Staging
from blobgraph.runtime.cuda.source import WARP, Grid, Kernel, Source, ceil_div
from blobgraph.runtime.cuda.stream import Stream, require_unforked
from blobgraph.runtime.device import Device, DeviceArray, Linker, Region
from blobgraph.runtime.steps import Buffer, Launch, Storage

L = TypeVar("L", bound=Cublas | Cudnn)

_MOVES = Source(__file__, "moves.cu")
_BYTES_PER_THREAD = 16
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation

_INSTALL = (
    "Install blobgraph's extra 'cuda12' or 'cuda13', whichever matches the CUDA version that "
    f"nvidia-smi shows: {Path(sys.executable).name} -m pip install '.[cuda13]' in its checkout."
)


class Gpu(Device):
    """All its work goes through one stream, and so happens in the order of the calls."""

    kind = "cuda"
    alignment = 256  # below that, cuBLAS chooses its kernels by the address

    def __init__(self, cupy: ModuleType, index: int) -> None:
        self.cupy, self.index = cupy, index
        self._modules: dict[Source, Any] = {}
        self._functions: dict[Kernel, Any] = {}
        self._libraries: dict[type, Any] = {}
        self.stream = Stream(cupy, index)
        self._staging = Staging(cupy, self.stream)
        self.all_clear = self.allocate(INT32.itemsize)
        """The status word of runs in which nothing can refuse."""
        self._staging.send(self.all_clear.address, np.zeros(1, INT32))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes CuPy's own functions use this GPU and its stream."""
        with self.stream, self.stream.native:
            yield

    @cached_property
    def _description(self) -> str:
        facts = self.cupy.cuda.runtime.getDeviceProperties(self.index)
        return (
            f"{facts['name'].decode()}, sm_{facts['major']}{facts['minor']}, "
            f"{facts['totalGlobalMem'] / 2**30:.0f} GiB"
        )

    def describe(self) -> str:
        return self._description

    def library(self, kind: type[L]) -> L | Error:
        """cuBLAS or cuDNN, or the reason why it is not used."""
        if not settings.uses(name := kind.__name__.lower()):
            return Error(f"{settings.SWITCHES[name]} is 0.")
        with self.stream:
            if kind not in self._libraries:
                try:
                    self._libraries[kind] = kind(self)
                except Error as error:
                    self._libraries[kind] = error.with_traceback(None)
                    if not isinstance(error, NotInstalled):
                        warn(f"{name} does not work here, and is left out. {error}")
        found: L | Error = self._libraries[kind]
        return found

    def allocate(self, nbytes: int) -> Region:
        with self.current():
            try:
                block = self.cupy.empty(max(nbytes, 1), np.uint8)
            except self.cupy.cuda.runtime.CUDARuntimeError as error:
                if error.status == _OUT_OF_MEMORY:  # only CuPy's pool raises MemoryError itself
                    raise MemoryError from error
                raise
        return Region(block, 0, block.data.ptr)

    def release_memory(self) -> None:
        """Give the driver back what CuPy's pool keeps for our stream."""
        with self.stream:
            self.cupy.get_default_memory_pool().free_all_blocks(self.stream.native)

    def download(self, array: DeviceArray) -> Array:
        with self.current():
            contents: Array = array.get()
        return contents

    def upload(self, target: DeviceArray, source: Array) -> None:
        assert (target.shape, target.dtype) == (source.shape, source.dtype)
        self._staging.send(target.data.ptr, source)

    def synchronize(self) -> None:
        self.stream.synchronize()

    def evidence_in(self, launch: Launch) -> Sequence[Storage]:
        """Its labels and indices, since the libraries go on after a refusal."""
        arguments = launch.arguments if can_refuse(launch) else ()
        return [a.storage for a in arguments if isinstance(a, Buffer) and a.dtype.kind == "i"]

    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> Launch:
        grid = Grid.over(nbytes, _BYTES_PER_THREAD)
        return Launch(self, _MOVES["copy_bytes"], grid, (source, target, nbytes))

    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> Launch:
        grid = Grid(batch * ceil_div(rows, WARP) * ceil_div(columns, WARP))
        return Launch(self, _MOVES["transpose"], grid, (source, target, rows, columns))

    def compile(self, launches: Sequence[Launch]) -> Linker:
        return Launcher(self, launches).link

    def function(self, kernel: Kernel) -> Any:
        """The kernel, compiled for this GPU. CuPy keeps what it compiles on disk."""
        if kernel in self._functions:
            return self._functions[kernel]
        source = kernel.source
        with self.current():
            if source not in self._modules:
                self._modules[source] = self.cupy.RawModule(code=source.text)
            try:
                function = self._modules[source].get_function(kernel.signature.kernel)
            except Exception as error:
                raise Error(f"CuPy cannot compile {source.name}: {error}") from error
            return self._functions.setdefault(kernel, function)


_opening = threading.Lock()


def open_gpu(index: int) -> Gpu:
    """The GPU with this index. Raises `Error`, with the reason, if it cannot be used."""
    with _opening:
        return _open(index)


class Driver(NamedTuple):
    cupy: ModuleType
    gpu_count: int
    process: int
    """The one that started it. Its forks cannot use a GPU."""


@cache
def start_driver() -> Driver:
    """This opens no context, and so takes no GPU's memory. Raises `Error` with the reason."""
    try:
        cupy = importlib.import_module("cupy")
    except Exception as error:  # a CuPy without its libraries fails in many ways
        raise Error(f"The GPU needs CuPy, which did not load ({error}). {_INSTALL}") from error
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        raise Error(
            f"CuPy finds no GPU ({error}). Check that nvidia-smi lists one, with a CUDA version "
            "no older than CuPy's, and that CUDA_VISIBLE_DEVICES does not hide it. To use the CPU "
            "on purpose, set BLOBGRAPH_DEVICE=cpu."
        ) from error
    return Driver(cupy, count, os.getpid())


def count_gpus() -> int:
    try:
        return start_driver().gpu_count
    except Error:
        return 0


@cache
def _open(index: int) -> Gpu:
    cupy, count, process = start_driver()
    require_unforked(process)
    require(
        0 <= index < count,
        f"CuPy finds {count} GPU{'s' * (count != 1)}, numbered from 0. Check `device_id` and "
        "CUDA_VISIBLE_DEVICES.",
    )
    try:
        gpu = Gpu(cupy, index)
        _try_out(gpu)
    except Exception as error:
        raise Error(
            f"A trial kernel did not run on it ({error}). If the GPU has memory to spare, CuPy "
            f"may lack NVRTC or not fit the driver. {_INSTALL}"
        ) from error
    return gpu


def _try_out(gpu: Gpu) -> None:
    """CuPy loads its compiler only when it needs it, so nothing short of a launch is proof."""
    sent = np.arange(8, dtype=INT32)
    source, target = (Buffer(Storage(gpu, sent.nbytes), INT32) for _ in range(2))
    locate = {buffer.storage: gpu.allocate(sent.nbytes) for buffer in (source, target)}.__getitem__
    gpu.upload(source.view(locate, Spec.of(sent)), sent)
    gpu.compile([gpu.copy(source, target, sent.nbytes)])(locate)(1)
    received = gpu.download(target.view(locate, Spec.of(sent)))
    require(np.array_equal(received, sent), "it gave a wrong result")
