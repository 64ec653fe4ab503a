"""Per-thread scratch buffers."""

from typing import NamedTuple

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.tasks import CACHE_LINE
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder


class ThreadScratch(NamedTuple):
    """A buffer with a slice for each worker of the thread pool, `stride` floats apart."""

    start: F32
    stride: int


def thread_scratch(builder: Builder, floats: int) -> tuple[Buffer, int]:
    """The argument for a `ThreadScratch` parameter. A vector may be written past its end."""
    stride = (floats // CACHE_LINE + 3) * CACHE_LINE
    return builder.scratch(stride * thread_pool.SIZE), stride


@inline
def scratch_of(memory: ThreadScratch, task: Task) -> F32:
    return memory.start + task.worker * memory.stride
