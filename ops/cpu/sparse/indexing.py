"""Gather along any axis, BatchPermutation, and their dense gradients."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, I64
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import is_nan, load_some, splat, store_some, where
from blobgraph.backends.interface import Argument
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.cpu.sparse.rows import (
    AHEAD,
    add_scaled,
    checked_rows,
    clear,
    floats_and_indices,
    prefetch_row,
    row_cycles,
)
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.sparse import indexing


class Picks(NamedTuple):
    """From data of [outer, length, width] to [outer, taken, width]."""

    outer: int
    length: int
    width: int
    taken: int
    rows: I64
    rows_stride: int
    """Zero if all of the outer slices use the same rows."""


def _describe(b: Builder, node: Node[Any], picked: Value) -> tuple[float, tuple[Argument, ...]]:
    """The work in cycles, and the argument for a `Picks` parameter."""
    data, indices = node.inputs[:2]
    axis = node.op.axis % data.spec.ndim
    outer, width = math.prod(data.shape[:axis]), math.prod(data.shape[axis + 1 :])
    length, taken = data.shape[axis], picked.size // (outer * width)
    rows = checked_rows(b, indices, length)
    cycles = picked.size if width == 1 else row_cycles(outer * taken, width)
    return cycles, (outer, length, width, taken, rows, taken * node.op.match_outer)


@kernel
def _gather(task: Task, p: Picks, data: F32, y: F32) -> None:
    start, end = share(task, p.outer * p.taken, 1)
    width = p.width
    for at in range(start // p.taken, (end - 1) // p.taken + 1):
        rows, source = p.rows + at * p.rows_stride, data + at * p.length * width
        target = y + at * p.taken * width
        first, last = max(start - at * p.taken, 0), min(end - at * p.taken, p.taken)
        if width == 1:
            for i in range(first, last):
                target[i] = source[rows[i]]
            continue
        for i in range(first, last):
            prefetch_row(source + rows[min(i + AHEAD, last - 1)] * width, width)
            row, copy = source + rows[i] * width, target + i * width
            for j in range(0, width, WIDTH):
                store_some(copy + j, load_some(row + j, width - j), width - j)


@tuned("cpu", indexing.Gather, when=floats_and_indices(1))
def gather(b: Builder, node: Node[indexing.Gather]) -> None:
    (data, _), (y,) = node.inputs, node.outputs
    cycles, picks = _describe(b, node, y)
    b.launch(_gather, task_count(cycles, y.size), picks, b.read(data), b.write(y))


@kernel
def _scatter_add(task: Task, p: Picks, dy: F32, ddata: F32) -> None:
    start, end = share(task, p.outer, 1)
    width = p.width
    for at in range(start, end):
        rows, source = p.rows + at * p.rows_stride, dy + at * p.taken * width
        target = ddata + at * p.length * width
        clear(target, p.length * width)
        if width == 1:
            for i in range(p.taken):
                target[rows[i]] += source[i]
            continue
        for i in range(p.taken):
            add_scaled(target + rows[i] * width, source + i * width, 1.0, width)


@kernel
def _scatter_add_exactly(task: Task, p: Picks, dy: F32, ddata: F32, scratch: ThreadScratch) -> None:
    """Kahan's summation, for where a row may be picked very many times."""
    start, end = share(task, p.outer, 1)
    width, excesses = p.width, scratch_of(scratch, task)
    for at in range(start, end):
        rows, source = p.rows + at * p.rows_stride, dy + at * p.taken * width
        target = ddata + at * p.length * width
        clear(target, p.length * width)
        clear(excesses, p.length * width)
        for i in range(p.taken):
            for j in range(0, width, WIDTH):
                place, n = rows[i] * width + j, width - j
                old = load_some(target + place, n)
                term = load_some(source + (i * width + j), n) - load_some(excesses + place, n)
                new = old + term
                excess = new - old - term
                store_some(target + place, new, n)
                store_some(excesses + place, where(is_nan(new - new), splat(0), excess), n)


@tuned("cpu", indexing.BatchGatherGradient, when=floats_and_indices(1))
def gather_gradient(b: Builder, node: Node[indexing.BatchGatherGradient]) -> None:
    (data, indices, dy), (ddata,) = node.inputs, node.outputs
    cycles, picks = _describe(b, node, dy)
    outer = math.prod(data.shape[: node.op.axis])
    tasks, ends = task_count(cycles + data.size / 4, outer), (b.read(dy), b.write(ddata))
    if indices.size > LONG_SUM:
        b.launch(_scatter_add_exactly, tasks, picks, ends, thread_scratch(b, data.size // outer))
    else:
        b.launch(_scatter_add, tasks, picks, ends)


def _permutation(b: Builder, batch: Value, order: Value) -> tuple[Argument, ...]:
    """The argument for a `Picks` parameter. A sample lies in one piece in either layout."""
    rows = checked_rows(b, order, order.size, wraps=False)
    return 1, order.size, batch.size // order.size, order.size, rows, 0


@tuned("cpu", indexing.BatchPermutation, when=floats_and_indices(1))
def permute_batch(b: Builder, node: Node[indexing.BatchPermutation]) -> None:
    x, order = node.inputs
    picks, layout = _permutation(b, x, order), b.layout_among(x)
    tasks = task_count(x.size / 2, order.size)
    b.launch(_gather, tasks, picks, b.read(x, layout), b.write(node.outputs[0], layout))


@tuned("cpu", indexing.BatchPermutationGradient, when=floats_and_indices(0))
def permute_batch_gradient(b: Builder, node: Node[indexing.BatchPermutationGradient]) -> None:
    order, dy = node.inputs
    picks, layout = _permutation(b, dy, order), b.layout_among(dy)
    b.launch(_scatter_add, 1, picks, b.read(dy, layout), b.write(node.outputs[0], layout))
