"""Launches as the table of words that the native loop reads."""

import struct
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.loader import load
from blobgraph.backends.cpu.pointers import BlockEpilogue, Pointer, Raw
from blobgraph.backends.cpu.thread_pool import LOOPS, ROW_WORDS, run_table
from blobgraph.backends.interface import (
    Buffer,
    KernelRefused,
    Launch,
    Locate,
    Memory,
    Runner,
    Storage,
)
from blobgraph.graph.spec import Array


class Table:
    """A row for each launch, followed by all their arguments. `link` fills in the addresses."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        load([*(native for launch in launches for native in launch.kernel.natives), *LOOPS])
        self._launches = launches
        self._is_parallel = any(launch.grid > 1 for launch in launches)
        numbers: dict[Storage, int] = {}
        rows: list[int] = []
        arguments: list[int] = []
        pointers, targets = [], []
        start = ROW_WORDS * len(launches)
        for launch in launches:
            rows += launch.kernel.address, launch.grid, 8 * (start + len(arguments))
            for argument, kind in zip(launch.arguments, launch.kernel.argument_types, strict=True):
                if type(argument) is int and kind is int:  # the common case, done inline
                    arguments.append(argument)
                    continue
                if isinstance(argument, Buffer):
                    pointers.append(start + len(arguments))
                    targets.append(numbers.setdefault(argument.storage, len(numbers)))
                arguments.append(_word(argument, kind, launch))
        self._words, self._storages = np.array(rows + arguments, np.int64), list(numbers)
        self._pointers, self._targets = np.array([pointers, targets], np.intp)

    def link(self, locate: Locate) -> Runner:
        words, rows = self._words.copy(), len(self._launches)
        address = words.ctypes.data
        words[ROW_WORDS - 1 : ROW_WORDS * rows : ROW_WORDS] += address
        addresses = np.array([locate(storage).address for storage in self._storages], np.int64)
        words[self._pointers] += addresses[self._targets]

        def run(times: int, keep_alive: object = words) -> None:
            refused = run_table(address, rows, times, self._is_parallel)
            if refused >= 0:
                raise KernelRefused(self._launches[refused])

        return run


def launch_now(kernel: Any, grid: int, *arguments: Array | float) -> None:
    """Run a kernel outside any segment. C-contiguous arrays stand for its pointers."""
    memories: dict[Storage, Memory] = {}

    def pointer_to(array: Array) -> Buffer:
        assert array.flags.c_contiguous
        storage = Storage(HOST, array.nbytes)
        memories[storage] = Memory(array, 0, array.ctypes.data)
        return Buffer(storage, array.dtype)

    words = tuple(pointer_to(a) if isinstance(a, np.ndarray) else a for a in arguments)
    Table([Launch(HOST, kernel, grid, words, None)]).link(memories.__getitem__)(1)


def _word(argument: Any, kind: type, launch: Launch) -> int:
    """Check an argument against the kernel's annotation, and encode it as a 64-bit word."""
    if kind is int:
        if isinstance(argument, Integral):
            return int(argument)
    elif issubclass(kind, Pointer):
        if argument is None:
            return 0
        if kind is BlockEpilogue:
            return int(argument.address)
        if isinstance(argument, Buffer) and (kind is Raw or argument.dtype == kind.dtype):
            return argument.offset
    elif isinstance(argument, Real):
        return int(struct.unpack("q", struct.pack("d", argument))[0])
    raise TypeError(f"{launch.kernel.name} takes {kind.__name__}, but was given {argument!r}.")
