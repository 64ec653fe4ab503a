"""Kernels that move rows of any dtype. Their widths count bytes."""

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, Raw, copy_bytes
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, share
from blobgraph.backends.cpu.translator.module import primitive
from blobgraph.backends.cpu.translator.values import FLOAT
from blobgraph.backends.cpu.vectors import load_some, store_some
from blobgraph.ops.cpu.sparse.rows import AHEAD, clear, prefetch_row
from blobgraph.ops.templates.interface import Axis

_WORD = 4


@primitive(lambda b, data: b.bitcast(data, FLOAT.as_pointer()))
def _words(data: Raw) -> F32:
    """Loading and storing a float keeps its bits, whatever they stand for."""
    raise NotImplementedError


@inline
def _copy_row(source: Raw, target: Raw, width: int) -> None:
    if width % _WORD:
        copy_bytes(source, target, width)
        return
    count = width // _WORD
    for j in range(0, count, WIDTH):
        store_some(_words(target) + j, load_some(_words(source) + j, count - j), count - j)


@kernel
def gather(task: Task, x: Raw, axis: Axis, rows: I64, taken: int, y: Raw) -> None:
    (start, end), width = share(task, axis.outer * taken, 1), axis.inner
    for at in range(start // taken, (end - 1) // taken + 1):
        source, target = x + at * axis.length * width, y + at * taken * width
        first, last = max(start - at * taken, 0), min(end - at * taken, taken)
        if width == _WORD:
            for i in range(first, last):
                _words(target)[i] = _words(source)[rows[i]]
            continue
        for i in range(first, last):
            prefetch_row(_words(source + rows[min(i + AHEAD, last - 1)] * width), width // _WORD)
            _copy_row(source + rows[i] * width, target + i * width, width)


@kernel
def assign(task: Task, x: Raw, width: int, rows: I64, count: int, y: Raw) -> None:
    for i in range(count):
        if rows[i] >= 0:
            _copy_row(x + i * width, y + rows[i] * width, width)


@kernel
def fill_with_zeros(task: Task, y: F32, count: int) -> None:
    start, end = share(task, count, CACHE_LINE)
    clear(y + start, end - start)
