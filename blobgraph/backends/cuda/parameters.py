"""The parameters of many launches as one block of bytes, which binding patches in a few steps."""

import struct
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from blobgraph.backends.cuda.signature import Lasting
from blobgraph.backends.interface import Buffer, Launch, Locate, Storage
from blobgraph.graph.spec import INT64, Array, DType
from blobgraph.sizes import Size, Sizes

RUN = np.dtype([("refused", np.uintp), ("launch", np.int32)], align=True)  # see prelude.cuh
_WORD = 8


class Parameters:
    """For the launches of kernels, which come by their numbers."""

    def __init__(self, launches: dict[int, Launch]) -> None:
        self._bytes = bytearray()
        self._storages: dict[Storage, int] = {}
        self._pointers: list[tuple[int, int]] = []
        """Each one's place, and the number of its storage."""
        self._variables: dict[DType, list[tuple[int, int]]] = defaultdict(list)
        """Each one's place and slot. Places count in elements of the dtype."""
        spans = {number: self._add(number, launch) for number, launch in launches.items()}
        self._statuses = np.array([own[0][0] // _WORD for own in spans.values()], np.intp)
        self._places, self._targets = np.array(self._pointers, np.intp).reshape(-1, 2).T
        self._block = np.zeros(len(self._bytes), np.uint8)
        self.values = {
            number: tuple(self._block[at : at + kind.itemsize].view(kind) for at, kind in own)
            for number, own in spans.items()
        }
        """Each launch's arguments for CuPy. They hold what was loaded last."""

    def _reserve(self, dtype: DType) -> tuple[int, DType]:
        """A struct becomes bare bytes, or NumPy would describe it to CuPy at every launch."""
        start = len(self._bytes)
        self._bytes += bytes(-(-dtype.itemsize // _WORD) * _WORD)
        return start, np.dtype(f"V{dtype.itemsize}") if dtype.kind == "V" else dtype

    def _add(self, number: int, launch: Launch) -> Sequence[tuple[int, DType]]:
        signature, run = launch.kernel.signature, self._reserve(RUN)
        self._put(run[0] + _WORD, RUN["launch"], number + 1)
        spans = [self._reserve(parameter.stored) for parameter in signature.parameters]
        for parameter, offset, field, argument in signature.match(launch.arguments):
            place = spans[parameter][0] + offset
            if isinstance(argument, Buffer):
                target = self._storages.setdefault(argument.storage, len(self._storages))
                self._pointers.append((place // _WORD, target))
                self._put(place, INT64, argument.offset)
            elif isinstance(argument, Lasting):
                self._put(place, INT64, argument.memory.address)
            elif argument is not None:
                self._put(place, field.stored, argument)
        return run, *spans

    def _put(self, place: int, dtype: DType, number: Any) -> None:
        if type(number) is Size:
            self._variables[dtype].append((place // dtype.itemsize, number.slot()))
        elif dtype.kind == "f":
            self._bytes[place : place + dtype.itemsize] = dtype.type(number).tobytes()
        else:
            struct.pack_into(dtype.char, self._bytes, place, int(number))

    def loader(self, locate: Locate, sizes: Sizes, status: int) -> Callable[[], None]:
        """A function that loads these addresses and sizes into `values`."""
        own = np.array(self._bytes, np.uint8)
        for dtype, pairs in self._variables.items():
            numbers = np.array([sizes.values[slot] for _, slot in pairs], dtype)
            own.view(dtype)[[place for place, _ in pairs]] = numbers
        words: Array = own.view(INT64)
        addresses = np.array([locate(storage).address for storage in self._storages], INT64)
        words[self._places] += addresses[self._targets]
        words[self._statuses] = status
        return partial(np.copyto, self._block, own)
