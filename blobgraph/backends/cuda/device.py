"""A GPU as a device."""

import importlib
import os
import sys
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blobgraph import settings
from blobgraph.backends.cuda.codegen.kernels import generated_launches
from blobgraph.backends.cuda.context import Context
from blobgraph.backends.cuda.cublas import Cublas
from blobgraph.backends.cuda.cudnn import Cudnn
from blobgraph.backends.cuda.launcher import Call, Launcher, can_refuse
from blobgraph.backends.cuda.libraries import NotInstalled
from blobgraph.backends.cuda.source import MAX_ELEMENTS, WARP, Grid, Kernel, Source, ceil_div
from blobgraph.backends.cuda.stream import require_unforked
from blobgraph.backends.interface import (
    Buffer,
    Launch,
    Linker,
    Loops,
    QueuingDevice,
    Storage,
)
from blobgraph.backends.loops import Nest
from blobgraph.errors import Error, require, warn
from blobgraph.graph.spec import INT32, Spec
from blobgraph.sizes import FIXED

L = TypeVar("L", bound=Cublas | Cudnn)

_MOVES = Source(__file__, "moves.cu")
_BYTES_PER_THREAD = 16

_INSTALL = (
    "Install blobgraph's extra 'cuda12' or 'cuda13', whichever matches the CUDA version that "
    f"nvidia-smi shows: {Path(sys.executable).name} -m pip install '.[cuda13]' in its checkout."
)


class Gpu(Context, QueuingDevice):
    """A GPU with its libraries, and the launches that the compiler asks of every device."""

    def __init__(self, cupy: ModuleType, index: int) -> None:
        super().__init__(cupy, index)
        self._libraries: dict[type, Any] = {}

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

    def inputs_to_keep(self, launch: Launch) -> Sequence[Storage]:
        """A refusing kernel's labels and indices: library calls still run after a refusal."""
        arguments = launch.arguments if can_refuse(launch) else ()
        return [a.storage for a in arguments if isinstance(a, Buffer) and a.dtype.kind == "i"]

    def kernel_name(self, kernel: Kernel | Call) -> str:
        if isinstance(kernel, Call):
            return kernel.name
        return kernel.source.label or kernel.signature.kernel

    def can_refuse(self, launch: Launch) -> bool:
        return can_refuse(launch)

    def copy(self, source: Buffer, target: Buffer, nbytes: int) -> Launch:
        grid = Grid.over(nbytes, _BYTES_PER_THREAD)
        return Launch(self, _MOVES["copy_bytes"], grid, (source, target, nbytes))

    def transpose(
        self, source: Buffer, target: Buffer, batch: int, rows: int, columns: int
    ) -> Launch:
        grid = Grid(batch * ceil_div(rows, WARP) * ceil_div(columns, WARP))
        return Launch(self, _MOVES["transpose"], grid, (source, target, rows, columns))

    def can_generate(self, size: int) -> bool:
        return size <= MAX_ELEMENTS and settings.uses("kernels")

    def generate(self, nest: Nest) -> Launch:
        require(nest.size <= MAX_ELEMENTS, f"The GPU's kernels cannot count to {nest.size:,}.")
        (launch,) = generated_launches(self, [nest])
        return launch._replace(nest=nest)

    def generate_together(self, nests: Sequence[Nest]) -> list[Launch]:
        return list(generated_launches(self, nests))

    def compile(self, launches: Sequence[Launch], loops: Loops | None = None) -> Linker:
        return Launcher(self, launches, loops).link


_opening = threading.Lock()


def open_gpu(index: int) -> Gpu:
    """The GPU with this index. Raises `Error`, with the reason, if it cannot be used."""
    with _opening:
        return _open(index)


class Driver(NamedTuple):
    cupy: ModuleType
    gpu_count: int
    process: int
    """The id of the process that started the driver. Its forks cannot use a GPU."""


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
    """Launch a small kernel as a check. CuPy loads its compiler only when first needed."""
    sent = np.arange(8, dtype=INT32)
    source, target = (Buffer(Storage(gpu, sent.nbytes), INT32) for _ in range(2))
    locate = {buffer.storage: gpu.allocate(sent.nbytes) for buffer in (source, target)}.__getitem__
    gpu.upload(source.view(locate, Spec.of(sent)), sent)
    gpu.compile([gpu.copy(source, target, sent.nbytes)])(locate, FIXED)(1)
    received = gpu.download(target.view(locate, Spec.of(sent)))
    require(np.array_equal(received, sent), "it gave a wrong result")
