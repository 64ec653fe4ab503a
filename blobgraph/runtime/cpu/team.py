"""The native loop that runs a table of launches, and the threads that help it.

The calling thread leads. For a launch of several tasks it deals each thread a range of them;
whoever has finished its own takes from the others. The leader waits only for tasks that have been
taken, so a helper that is late, or absent, costs nothing.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types

from blobgraph import settings
from blobgraph.runtime.cpu.compiler import Routine, inline
from blobgraph.runtime.cpu.pointers import (
    I64,
    INT64,
    acquire,
    fetch_add,
    is_given,
    pause,
    primitive,
    release,
    yield_core,
)

SIZE = settings.thread_count()

# A table has a row of three words for each launch.
ROW_WORDS = 3
_KERNEL, _TASKS, _ARGUMENTS = range(ROW_WORDS)

# The shared board. What different threads write lies 128 bytes apart.
_LINE = 16
_JOB, _DONE, _REFUSED, _RUNNING, _RANGES = 0, _LINE, _LINE + 1, 2 * _LINE, 3 * _LINE
_ONE_TASK = 1 << 32  # a range is one word: its next task above, and its end below

_SPINS_PER_YIELD = 32  # a bare spin halves the speed when another process needs the core
_IDLE_SPINS = 30_000  # about a millisecond, which bridges the gap between two training steps


def _emit_call(b: Any, row: Any, *task: Any) -> Any:
    kernel, arguments = (b.load(b.gep(row, [INT64(at)])) for at in (_KERNEL, _ARGUMENTS))
    signature = ir.FunctionType(INT64, [INT64.as_pointer(), INT64, INT64, INT64])
    function = b.inttoptr(kernel, signature.as_pointer())
    return b.call(function, [b.inttoptr(arguments, INT64.as_pointer()), *task])


@primitive(types.int64(I64.numba_type, *[types.int64] * 3), _emit_call)
def _call(row: I64, number: int, total: int, worker: int) -> int:
    raise NotImplementedError


@inline
def _wait(spins: int) -> None:
    pause()
    if spins % _SPINS_PER_YIELD == 0:
        yield_core()


@inline
def _has_task(tasks: int) -> bool:
    return tasks >> 32 < tasks & (_ONE_TASK - 1)


@inline
def _take_tasks(board: I64, size: int, worker: int) -> bool:
    """Run tasks until none is left. Says whether there were any."""
    worked = False
    for distance in range(size):
        tasks = board + (_RANGES + (worker + distance) % size * _LINE)
        while _has_task(acquire(tasks)):
            taken = fetch_add(tasks, _ONE_TASK)
            if _has_task(taken):  # the job now stays until this task is done
                if not _call(board + _JOB, taken >> 32, board[_JOB + _TASKS], worker):
                    board[_REFUSED] = 1
                fetch_add(board + _DONE, 1)
                worked = True
    return worked


@inline
def _share(row: I64, board: I64, size: int) -> bool:
    for word in range(ROW_WORDS):
        board[_JOB + word] = row[word]
    total, board[_DONE], board[_REFUSED] = row[_TASKS], 0, 0
    for worker in range(size):
        start, end = (total * worker + size - 1) // size, (total * (worker + 1) + size - 1) // size
        release(board + (_RANGES + worker * _LINE), start * _ONE_TASK + end)
    _take_tasks(board, size, 0)
    spins = 0
    while acquire(board + _DONE) < total:
        spins += 1
        _wait(spins)
    return not board[_REFUSED]


@Routine
def _lead(table: I64, rows: int, times: int, board: I64, size: int) -> int:
    """Returns the row whose kernel refused, or -1."""
    for _ in range(times):
        for index in range(rows):
            row = table + index * ROW_WORDS
            if row[_TASKS] > 1 and is_given(board):
                if not _share(row, board, size):
                    return index
            else:
                for number in range(row[_TASKS]):
                    if not _call(row, number, row[_TASKS], 0):
                        return index
    return -1


@Routine
def _assist(board: I64, size: int, worker: int) -> int:
    """Returns once no table has been running for a while."""
    idle = 0
    while idle < _IDLE_SPINS or acquire(board + _RUNNING):
        idle = 0 if _take_tasks(board, size, worker) else idle + 1
        _wait(idle + 1)
    return 0


@cache
def _callable(native: Routine) -> Callable[..., int]:
    """Calls through ctypes give up the GIL."""
    words = [ctypes.c_int64] * len(native.parameter_types)
    return ctypes.CFUNCTYPE(ctypes.c_int64, *words)(native.address)


class _Team:
    def __init__(self) -> None:
        self._size = SIZE
        self._board = (ctypes.c_int64 * (_RANGES + SIZE * _LINE))()
        self._address = ctypes.addressof(self._board)
        self.busy = threading.Lock()
        self._alarms = [threading.Lock() for _ in range(1, SIZE)]
        assist = _callable(_assist)
        for worker, alarm in enumerate(self._alarms, 1):
            name = f"blobgraph-{worker}"
            arguments = assist, worker, alarm
            threading.Thread(target=self._help, args=arguments, name=name, daemon=True).start()

    def _help(self, assist: Callable[..., int], worker: int, alarm: threading.Lock) -> None:
        while alarm.acquire():
            assist(self._address, self._size, worker)

    def run(self, table: int, rows: int, times: int) -> int:
        try:
            self._board[_RUNNING] = 1
            for alarm in self._alarms:
                if alarm.locked():
                    alarm.release()
            return _callable(_lead)(table, rows, times, self._address, self._size)
        finally:
            self._board[_RUNNING] = 0


_team = cache(_Team)
os.register_at_fork(after_in_child=_team.cache_clear)  # a child has none of its parent's threads


def run_table(table: int, rows: int, times: int, is_parallel: bool) -> int:
    """Run the table at this address. Returns the row whose kernel refused, or -1.

    While another thread leads the team, the caller works alone, with the same result.
    """
    if is_parallel and SIZE > 1 and not (team := _team()).busy.locked():
        with team.busy:
            return team.run(table, rows, times)
    return _callable(_lead)(table, rows, times, 0, 1)
