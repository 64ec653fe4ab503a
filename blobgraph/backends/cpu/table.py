"""Launches as the table of words that the native loop reads."""

import struct
from collections.abc import Sequence
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

import numpy as np

from blobgraph.backends.cpu.device import HOST, address_of
from blobgraph.backends.cpu.loader import load
from blobgraph.backends.cpu.pointers import BlockEpilogue, Pointer, Raw
from blobgraph.backends.cpu.repeating import TABLE, with_loop_rows
from blobgraph.backends.cpu.thread_pool import ROW_WORDS, RUNNERS, run_table
from blobgraph.backends.interface import (
    Buffer,
    KernelRefused,
    Launch,
    Locate,
    Loops,
    Runner,
)
from blobgraph.graph.spec import Array
from blobgraph.sizes import Size, Sizes, sizing

_ADDRESS = attrgetter("address")


class Table:
    """A row for each launch, and then all their arguments. `link` adds sizes and addresses."""

    def __init__(self, launches: Sequence[Launch], loops: Loops | None = None) -> None:
        launches, states = with_loop_rows(launches, loops) if loops else (launches, [])
        load([*(native for launch in launches for native in launch.kernel.natives), *RUNNERS])
        self._launches = launches
        grids = [launch.grid for launch in launches]
        self._most_tasks = max((grid for grid in grids if type(grid) is not Size), default=0)
        self._task_slots = [*{grid.slot() for grid in grids if type(grid) is Size}]
        numbers = {TABLE: 1}
        rows: list[int] = []
        arguments: list[Any] = []
        start = ROW_WORDS * len(launches)
        # The number of each word's storage, counted from 2. The table itself is 1, and none is 0.
        bases = [0, 0, 1] * len(launches)
        for launch in launches:
            rows += launch.kernel.address, launch.grid, 8 * (start + len(arguments))
            for argument, kind in zip(launch.arguments, launch.kernel.argument_types, strict=True):
                is_plain = type(argument) is int and kind is int  # the common case
                arguments.append(argument if is_plain else _word(argument, kind, launch.kernel))
                storage = argument.storage if type(argument) is Buffer else None
                bases.append(numbers.setdefault(storage, len(numbers) + 1) if storage else 0)
        words: list[Any] = rows + arguments + states
        bases += [0] * len(states)
        slots: dict[int, int] = {}
        sizes = [
            type(word) is Size and slots.setdefault(word.slot(), len(numbers) + 1 + len(slots))
            for word in words
        ]
        self._words = np.array([0 if size else word for word, size in zip(words, sizes)], np.int64)
        self._bases, self._sizes = np.array([bases, sizes], np.intp)
        self._storages, self._slots = list(numbers)[1:], list(slots)

    def link(self, locate: Locate, sizes: Sizes) -> Runner:
        words, rows = np.empty_like(self._words), len(self._launches)
        value = sizes.values.__getitem__
        is_parallel = max([self._most_tasks, *map(value, self._task_slots)]) > 1
        address = address_of(words)
        addresses = map(_ADDRESS, map(locate, self._storages))
        terms = np.array([0, address, *addresses, *map(value, self._slots)], np.int64)

        def fill() -> None:
            np.add(self._words, terms.take(self._bases), out=words)
            np.add(words, terms.take(self._sizes), out=words)

        def run(times: int) -> None:
            refused = run_table(address, rows, times, is_parallel)
            if refused >= 0:
                fill()  # a loop may have moved its pointers
                raise KernelRefused(self._launches[refused])

        fill()
        return run


def launch_now(kernel: Any, grid: int, *arguments: Array | float) -> None:
    """Run a kernel outside any segment. C-contiguous arrays stand for its pointers."""
    load([*kernel.natives, *RUNNERS])
    row = np.empty(ROW_WORDS + len(arguments), np.int64)
    address, words = address_of(row), map(_as_argument, arguments)
    encoded = (_word(*pair, kernel) for pair in zip(words, kernel.argument_types, strict=True))
    row[:] = kernel.address, grid, address + 8 * ROW_WORDS, *encoded
    if run_table(address, 1, 1, grid > 1) >= 0:
        raise KernelRefused(Launch(HOST, kernel, grid, ()))


def _as_argument(given: Array | float) -> Buffer | float:
    if not isinstance(given, np.ndarray):
        return given
    assert given.flags.c_contiguous
    return Buffer(TABLE, given.dtype, given.ctypes.data)  # its offset is all that `_word` takes


@sizing
def _bits(number: Any) -> int:
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _word(argument: Any, kind: type, kernel: Any) -> int | Size:
    """Check an argument against the kernel's annotation, and encode it as a 64-bit word."""
    if kind is int:
        if type(argument) is Size and type(argument.value) is not float:
            return argument
        if isinstance(argument, int | Integral):
            return int(argument)
    elif issubclass(kind, Pointer):
        if argument is None:
            return 0
        if kind is BlockEpilogue:
            return int(argument.address)
        if isinstance(argument, Buffer) and (kind is Raw or argument.dtype == kind.dtype):
            return argument.offset
    elif isinstance(argument, Real):
        return _bits(argument)
    raise TypeError(f"{kernel.name} takes {kind.__name__}, but was given {argument!r}.")
