"""Dividing work among the team: how many tasks to launch, and what each one takes."""

from typing import TYPE_CHECKING, NamedTuple

from blobgraph.runtime.cpu import team
from blobgraph.runtime.cpu.compiler import Task, inline
from blobgraph.runtime.cpu.pointers import F32
from blobgraph.runtime.steps import Buffer

if TYPE_CHECKING:
    from blobgraph.runtime.builder import Builder

CACHE_LINE = 16  # in floats
_CYCLES_PER_TASK = 10_000  # below this, handing a task to another core costs more than it saves
_TASKS_PER_THREAD = 8  # enough to even out cores that other programs slow down


def task_count(cycles: float, pieces: int) -> int:
    """How many tasks suit work of about this many cycles, which comes in this many pieces."""
    most = _TASKS_PER_THREAD * team.SIZE if team.SIZE > 1 else 1
    count = max(1, min(int(cycles // _CYCLES_PER_TASK), pieces, most))
    return count - count % team.SIZE or count


def elementwise_tasks(count: int, cycles_each: float = 0.5) -> int:
    return task_count(count * cycles_each, count // CACHE_LINE)


@inline
def ceil_div(dividend: int, divisor: int) -> int:
    return (dividend + divisor - 1) // divisor


@inline
def stepping(start: int, end: int, step: int) -> range:
    """A range with a variable step. A plain one may raise, which kernels cannot."""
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
    return portion(task.number, task.total, count, unit)


class Private(NamedTuple):
    """Scratch memory of which each thread has its own."""

    start: F32
    stride: int


def private(builder: "Builder", floats: int) -> tuple[Buffer, int]:
    """The argument for a `Private` parameter. A vector may be written past its end."""
    stride = (floats // CACHE_LINE + 3) * CACHE_LINE
    return builder.scratch(stride * team.SIZE), stride


@inline
def own(memory: Private, task: Task) -> F32:
    return memory.start + task.worker * memory.stride
