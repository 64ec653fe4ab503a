"""The thread pool, and the native loop that runs a table of launches on it.

For a launch of several tasks, the calling thread gives each worker a range of them, and works too.
A worker that is done steals from the others. The caller waits only for tasks that have been taken,
so a worker that is late or absent costs nothing.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir

from blobgraph import settings
from blobgraph.backends.cpu.jit import Routine, inline
from blobgraph.backends.cpu.pointers import (
    I64,
    acquire,
    fetch_add,
    is_given,
    pause,
    release,
    yield_core,
)
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import INT64

SIZE = settings.thread_count()

# A table has a row of three words for each launch. One with -n tasks ends a loop of n other rows.
ROW_WORDS = 3
_KERNEL, _TASKS, _ARGUMENTS = range(ROW_WORDS)

# The shared state. What different threads write lies 128 bytes apart.
_LINE = 16
_JOB, _DONE, _REFUSED, _RUNNING, _RANGES = 0, _LINE, _LINE + 1, 2 * _LINE, 3 * _LINE
_ONE_TASK = 1 << 32  # a range is one word: its next task in the high half, its end in the low

_SPINS_PER_YIELD = 32  # a bare spin halves the speed when another process needs the core
_IDLE_SPINS = 30_000  # about a millisecond, which bridges the gap between two runs of a net


def _emit_call(b: Any, row: Any, *task: Any) -> Any:
    kernel, arguments = (b.load(b.gep(row, [INT64(at)])) for at in (_KERNEL, _ARGUMENTS))
    signature = ir.FunctionType(INT64, [INT64.as_pointer(), INT64, INT64, INT64])
    function = b.inttoptr(kernel, signature.as_pointer())
    return b.call(function, [b.inttoptr(arguments, INT64.as_pointer()), *task])


@primitive(_emit_call)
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
def _take_tasks(state: I64, size: int, worker: int) -> bool:
    """Run tasks until none is left. Says whether there were any."""
    worked = False
    for distance in range(size):
        tasks = state + (_RANGES + (worker + distance) % size * _LINE)
        while _has_task(acquire(tasks)):
            taken = fetch_add(tasks, _ONE_TASK)
            if _has_task(taken):  # the job cannot change until this task is done
                if not _call(state + _JOB, taken >> 32, state[_JOB + _TASKS], worker):
                    state[_REFUSED] = 1
                fetch_add(state + _DONE, 1)
                worked = True
    return worked


@inline
def _share(row: I64, state: I64, size: int) -> bool:
    """Run one launch on all workers. False if a task refused."""
    for word in range(ROW_WORDS):
        state[_JOB + word] = row[word]
    total, state[_DONE], state[_REFUSED] = row[_TASKS], 0, 0
    for worker in range(size):
        start, end = (total * worker + size - 1) // size, (total * (worker + 1) + size - 1) // size
        release(state + (_RANGES + worker * _LINE), start * _ONE_TASK + end)
    _take_tasks(state, size, 0)
    spins = 0
    while acquire(state + _DONE) < total:
        spins += 1
        _wait(spins)
    return not state[_REFUSED]


@Routine
def _run_launches(table: I64, rows: int, times: int, state: I64, size: int) -> int:
    """Returns the row whose kernel refused, or -1."""
    for _ in range(times):
        index = 0
        while index < rows:
            row = table + index * ROW_WORDS
            if row[_TASKS] < 0:
                if _call(row, 0, 1, 0):
                    index += row[_TASKS] - 1
            elif row[_TASKS] > 1 and is_given(state):
                if not _share(row, state, size):
                    return index
            else:
                for number in range(row[_TASKS]):
                    if not _call(row, number, row[_TASKS], 0):
                        return index
            index += 1
    return -1


@Routine
def _work(state: I64, size: int, worker: int) -> int:
    """A worker's loop. It returns once no table has been running for a while."""
    idle = 0
    while idle < _IDLE_SPINS or acquire(state + _RUNNING):
        idle = 0 if _take_tasks(state, size, worker) else idle + 1
        _wait(idle + 1)
    return 0


RUNNERS = (_run_launches, _work) if SIZE > 1 else (_run_launches,)
"""What must be loaded to run any table."""


@cache
def _callable(native: Routine) -> Callable[..., int]:
    """Calls through ctypes give up the GIL."""
    words = [ctypes.c_int64] * len(native.annotations)
    return ctypes.CFUNCTYPE(ctypes.c_int64, *words)(native.address)


class _Pool:
    def __init__(self) -> None:
        self._size = SIZE
        self._state = (ctypes.c_int64 * (_RANGES + SIZE * _LINE))()
        self._address = ctypes.addressof(self._state)
        self.busy = threading.Lock()
        self._alarms = [threading.Lock() for _ in range(1, SIZE)]
        work = _callable(_work)
        for worker, alarm in enumerate(self._alarms, 1):
            name = f"blobgraph-{worker}"
            arguments = work, worker, alarm
            threading.Thread(target=self._serve, args=arguments, name=name, daemon=True).start()

    def _serve(self, work: Callable[..., int], worker: int, alarm: threading.Lock) -> None:
        while alarm.acquire():
            work(self._address, self._size, worker)

    def run(self, table: int, rows: int, times: int) -> int:
        try:
            self._state[_RUNNING] = 1
            for alarm in self._alarms:
                if alarm.locked():
                    alarm.release()
            return _callable(_run_launches)(table, rows, times, self._address, self._size)
        finally:
            self._state[_RUNNING] = 0


_pool = cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of its parent's threads


def run_table(table: int, rows: int, times: int, is_parallel: bool) -> int:
    """Run the table at this address. Returns the row whose kernel refused, or -1.

    If another thread is using the thread pool, the caller works alone, with the same result.
    """
    if is_parallel and SIZE > 1 and not (pool := _pool()).busy.locked():
        with pool.busy:
            return pool.run(table, rows, times)
    return _callable(_run_launches)(table, rows, times, 0, 1)
