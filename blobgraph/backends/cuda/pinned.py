"""Page-locked host memory, which a GPU reads and writes while the host does other things."""

from collections import deque
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cuda.stream import Stream
from blobgraph.graph.spec import Array, DType

SLOT_BYTES = 4 << 20
MOST_SLOTS = 16

_BYTE = np.dtype(np.uint8)


class Pinned(NamedTuple):
    array: Array
    address: int
    """The same on the host and on every GPU."""

    @classmethod
    def empty(cls, cupy: ModuleType, count: int, dtype: DType) -> "Pinned":
        memory = cupy.cuda.alloc_pinned_memory(count * dtype.itemsize)
        return cls(np.frombuffer(memory, dtype, count), memory.ptr)


class _Slot(NamedTuple):
    memory: Pinned
    was_read: Any


class Staging:
    """Sends arrays piece by piece through a ring of slots, and waits only if all are in use."""

    def __init__(self, cupy: ModuleType, stream: Stream) -> None:
        self._cupy, self._stream = cupy, stream
        self._slots: deque[_Slot] = deque()  # the longest unused comes first

    def send(self, address: int, source: Array) -> None:
        runtime, stream = self._cupy.cuda.runtime, self._stream
        contents = np.ascontiguousarray(source).reshape(-1).view(_BYTE)
        for start in range(0, len(contents), SLOT_BYTES):
            piece = contents[start : start + SLOT_BYTES]
            with stream:
                (array, staged), was_read = self._free_slot()
                array[: len(piece)] = piece
                kind = runtime.memcpyHostToDevice
                runtime.memcpyAsync(address + start, staged, len(piece), kind, stream.address)
                was_read.record(stream.native)

    def _free_slot(self) -> _Slot:
        slots = self._slots
        if slots and (len(slots) == MOST_SLOTS or slots[0].was_read.done):
            slots[0].was_read.synchronize()
            slots.rotate(-1)
        else:
            memory = Pinned.empty(self._cupy, SLOT_BYTES, _BYTE)
            slots.append(_Slot(memory, self._cupy.cuda.Event(disable_timing=True)))
        return slots[-1]
