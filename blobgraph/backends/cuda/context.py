"""One GPU's stream, memory and loaded kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from blobgraph.backends.cuda.pinned import Staging
from blobgraph.backends.cuda.source import Code, Kernel
from blobgraph.backends.cuda.stream import Stream
from blobgraph.backends.interface import (
    Device,
    DeviceArray,
    Memory,
)
from blobgraph.errors import Error
from blobgraph.graph.spec import INT32, Array
from blobgraph.locks import cached_property

_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_AMPERE = 8


class Context(Device):
    """All its work goes through one stream, and so happens in the order of the calls."""

    kind = "cuda"
    alignment = least_alignment = 256  # below that, cuBLAS chooses its kernels by the address
    enough_rows = 1024  # about as many blocks as a large GPU runs at once

    def __init__(self, cupy: ModuleType, index: int) -> None:
        self.cupy, self.index = cupy, index
        self._modules: dict[Code, Any] = {}
        self._functions: dict[Kernel, Any] = {}
        self.stream = Stream(cupy, index)
        self._staging = Staging(cupy, self.stream)
        self.all_clear = self.allocate(INT32.itemsize)
        """A status word that is always zero, for launches none of which can refuse."""
        self._staging.send(self.all_clear.address, np.zeros(1, INT32))

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes CuPy's own functions use this GPU and its stream."""
        with self.stream, self.stream.native:
            yield

    @cached_property
    def _facts(self) -> Any:
        return self.cupy.cuda.runtime.getDeviceProperties(self.index)

    @property
    def multiplies_bfloat16(self) -> bool:
        return bool(self._facts["major"] >= _AMPERE)

    def describe(self) -> str:
        facts = self._facts
        return (
            f"{facts['name'].decode()}, sm_{facts['major']}{facts['minor']}, "
            f"{facts['totalGlobalMem'] / 2**30:.0f} GiB"
        )

    def allocate(self, nbytes: int) -> Memory:
        with self.current():
            try:
                block = self.cupy.empty(max(nbytes, 1), np.uint8)
            except self.cupy.cuda.runtime.CUDARuntimeError as error:
                if error.status == _OUT_OF_MEMORY:  # only CuPy's pool raises MemoryError itself
                    raise MemoryError from error
                raise
        return Memory(block, 0, block.data.ptr)

    def release_memory(self) -> None:
        """Return to the driver the free blocks that CuPy's memory pool keeps for our stream."""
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
