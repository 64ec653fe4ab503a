"""A GPU that takes no time and computes nothing, so that only the host's share of a run is left.

It takes the place of CuPy. Everything above CuPy is the real code: the kernels' arguments, graphs,
and the copies into page-locked memory. Downloads give zeros, so it suits only nets whose shapes do
not depend on the data. A driver's own time for each call is missing, so the calls are counted.
"""

import ctypes
import itertools
import math
import os
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

from blobgraph import settings
from blobgraph.backends.cuda import device

calls = Counter[str]()
_addresses = itertools.count(1 << 40, 1 << 36)
_captured: list[list[int]] = []


def _nothing(*_, **__) -> None:
    pass


class _Array:
    def __init__(self, shape, dtype, address: int) -> None:
        self.shape, self.dtype, self.data = shape, np.dtype(dtype), SimpleNamespace(ptr=address)

    def __getitem__(self, part: slice) -> "_Array":
        start, end, _ = part.indices(self.shape[0])
        return _Array((end - start,), self.dtype, self.data.ptr + start * self.dtype.itemsize)

    def view(self, dtype) -> "_Array":
        nbytes = math.prod(self.shape) * self.dtype.itemsize
        return _Array((nbytes // np.dtype(dtype).itemsize,), dtype, self.data.ptr)

    def reshape(self, shape) -> "_Array":
        return _Array(tuple(shape), self.dtype, self.data.ptr)

    def get(self) -> np.ndarray:
        calls["downloads"] += 1
        return np.zeros(self.shape, self.dtype)


def _pinned(nbytes: int):
    memory = (ctypes.c_char * nbytes)()
    memory.ptr = ctypes.addressof(memory)
    return memory


def _upload(target: int, source: int, nbytes: int, *_) -> None:
    calls["uploads"] += 1
    calls["MB uploaded"] += nbytes / 1e6


def _report_success(words: list[int]) -> None:
    """The host waits for the verdict on its input, so that much has to be computed."""
    for address in words:
        ctypes.c_int.from_address(address).value = 0


def _kernel(name: str):
    def launch(grid, block, arguments) -> None:
        calls["kernel launches"] += 1
        words = [int(arguments[-1])] if name == "report" else []
        (_captured[-1].extend if _captured else _report_success)(words)

    return launch


class _Graph:
    def __init__(self, words: list[int]) -> None:
        self._words = words

    def launch(self, stream) -> None:
        calls["graph launches"] += 1
        _report_success(self._words)


class _Stream:
    ptr = 1
    __init__ = __enter__ = __exit__ = synchronize = _nothing

    def begin_capture(self) -> None:
        _captured.append([])

    def end_capture(self) -> _Graph:
        return _Graph(_captured.pop())


def install() -> None:
    """Make it the default device. Call this before any net is created."""
    fault = type("Fault", (RuntimeError,), {})
    facts = {"name": b"Idle", "major": 0, "minor": 0, "totalGlobalMem": 0}
    runtime = SimpleNamespace(
        CUDARuntimeError=fault,
        getDevice=lambda: 0,
        setDevice=_nothing,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda index: facts,
        memcpyAsync=_upload,
        memcpyHostToDevice=1,
    )
    sys.modules["cupy"] = SimpleNamespace(
        __spec__=None,
        empty=lambda count, dtype: _Array((count,), dtype, next(_addresses)),
        RawModule=lambda code: SimpleNamespace(get_function=_kernel),
        get_default_memory_pool=lambda: SimpleNamespace(free_all_blocks=_nothing),
        cuda=SimpleNamespace(
            runtime=runtime,
            driver=SimpleNamespace(CUDADriverError=fault, ctxGetCurrent=lambda: 1),
            Stream=_Stream,
            Event=lambda **_: SimpleNamespace(done=True, record=_nothing, synchronize=_nothing),
            alloc_pinned_memory=_pinned,
        ),
    )
    device._try_out = _nothing
    os.environ["BLOBGRAPH_DEVICE"] = "cuda"
    os.environ |= {settings.SWITCHES[route]: "0" for route in ("cublas", "cudnn", "tuning")}
