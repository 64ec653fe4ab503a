"""Dividing a launch among the thread pool: how many tasks to make, and what each one takes."""

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline
from blobgraph.sizes import sizing

CACHE_LINE = 16  # in floats
_CYCLES_PER_TASK = 10_000  # below this, handing a task to another core costs more than it saves
_TASKS_PER_THREAD = 8  # enough to even out cores that other programs slow down


def task_count(cycles: float, pieces: int) -> int:
    """How many tasks suit work of about this many cycles, which comes in this many pieces."""
    return _shared_tasks(cycles, pieces) if thread_pool.SIZE > 1 else 1


@sizing
def _shared_tasks(cycles: float, pieces: int) -> int:
    most = _TASKS_PER_THREAD * thread_pool.SIZE
    count = max(1, min(int(cycles // _CYCLES_PER_TASK), pieces, most))
    return count - count % thread_pool.SIZE or count


def elementwise_tasks(count: int, cycles_each: float = 0.5) -> int:
    return task_count(count * cycles_each, count // CACHE_LINE)


@inline
def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


@inline
def stepping(start: int, end: int, step: int) -> range:
    """`range` for a step that is not constant. Knowing that it counts up makes simpler code."""
    return range(start, end, max(step, 1))


@inline
def portion(number: int, total: int, count: int, unit: int) -> tuple[int, int]:
    """The start and end of one of `total` even parts of `count` things, cut at whole units."""
    units = ceil_div(count, unit)
    return min(units * number // total * unit, count), min(
        units * (number + 1) // total * unit, count
    )


@inline
def share(task: Task, count: int, unit: int) -> tuple[int, int]:
    """The start and end of this task's part of `count` things, cut at whole units."""
    return portion(task.number, task.total, count, unit)
