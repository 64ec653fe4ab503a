"""Updates of some of a table's rows, and Adagrad on a whole parameter.

Each task reads all the indices, and updates only the rows that it owns. So a repeated row gets its
updates in turn, and the result does not depend on the number of threads.
"""

from typing import Any, NamedTuple

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, is_given, prefetch
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, task_count
from blobgraph.backends.cpu.vectors import load_some, splat, sqrt, store_some, total
from blobgraph.backends.interface import Argument
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cpu.sparse.rows import (
    AHEAD,
    add_scaled,
    checked_rows,
    floats_and_indices,
    prefetch_row,
    row_cycles,
    scale,
)
from blobgraph.ops.optim import adagrad, sgd

_GOLDEN_RATIO = 0x9E3779B1  # as a fraction of 2 ** 32, which spreads neighbours far apart


class Rows(NamedTuple):
    numbers: I64
    length: int
    width: int


def _describe(b: Builder, table: Value, indices: Value) -> tuple[int, tuple[Argument, ...]]:
    """The number of tasks, and the argument for a `Rows` parameter."""
    rows, width = checked_rows(b, indices, table.shape[0]), table.size // table.shape[0]
    return task_count(2 * row_cycles(indices.size, width), thread_pool.SIZE), (
        rows,
        indices.size,
        width,
    )


@inline
def _owns(task: Task, row: int) -> bool:
    """Rows go to tasks in blocks, so that even the narrowest do not share cache lines."""
    fraction = (row // CACHE_LINE * _GOLDEN_RATIO) & 0xFFFFFFFF
    return (fraction * task.total) >> 32 == task.number


@inline
def _upcoming(rows: Rows, position: int) -> int:
    return rows.numbers[min(position + AHEAD, rows.length - 1)]


@kernel
def _scatter(task: Task, rows: Rows, table: F32, own_weight: F32, slices: F32, weight: F32) -> None:
    width = rows.width
    if is_given(own_weight) and own_weight[0] != 1:
        for i in range(rows.length):
            if _owns(task, rows.numbers[i]):
                row = table + rows.numbers[i] * width
                scale(row, row, own_weight[0], width)
    for i in range(rows.length):
        if _owns(task, _upcoming(rows, i)):
            prefetch_row(table + _upcoming(rows, i) * width, width)
        if _owns(task, rows.numbers[i]):
            add_scaled(table + rows.numbers[i] * width, slices + i * width, weight[0], width)


@tuned("cpu", sgd.ScatterWeightedSum, when=floats_and_indices(2))
def scatter_weighted_sum(b: Builder, node: Node[Any]) -> None:
    table, own_weight, indices, *terms = node.inputs
    tasks, rows = _describe(b, table, indices)
    target = b.update(table, node.outputs[0])
    for at in range(0, len(terms), 2):
        first_only = None if at else b.read(own_weight)
        b.launch(_scatter, tasks, rows, target, first_only, *map(b.read, terms[at : at + 2]))


@kernel
def _momentum(
    task: Task,
    rows: Rows,
    gradient: F32,
    lr: F32,
    momentum: float,
    nesterov: int,
    steps: F32,
    velocity: F32,
    table: F32,
) -> None:
    width, rate = rows.width, lr[0]
    for i in range(rows.length):
        if _owns(task, _upcoming(rows, i)):
            prefetch_row(table + _upcoming(rows, i) * width, width)
            prefetch_row(velocity + _upcoming(rows, i) * width, width)
        if not _owns(task, rows.numbers[i]):
            continue
        for j in range(0, width, WIDTH):
            at, here, left = rows.numbers[i] * width + j, i * width + j, width - j
            carried = load_some(velocity + at, left) * momentum
            new = carried + load_some(gradient + here, left) * rate
            step = new * (1 + momentum) - carried if nesterov else new
            store_some(steps + here, step, left)
            store_some(velocity + at, new, left)
            store_some(table + at, load_some(table + at, left) - step, left)


@tuned("cpu", sgd.SparseMomentumSGDUpdate, when=floats_and_indices(4))
def sparse_momentum_sgd(b: Builder, node: Node[sgd.SparseMomentumSGDUpdate]) -> None:
    gradient, velocity, lr, table, indices = node.inputs
    steps, new_velocity, new_table = node.outputs
    tasks, rows = _describe(b, table, indices)
    inputs = b.read(gradient), b.read(lr), node.op.momentum, node.op.nesterov
    state = b.update(velocity, new_velocity), b.update(table, new_table)
    b.launch(_momentum, tasks, rows, inputs, b.write(steps, over=inputs[0]), state)


class Settings(NamedTuple):
    lr: F32
    epsilon: float
    decay: float
    weight_decay: float


def _settings(b: Builder, op: Any, lr: Value) -> tuple[Argument, ...]:
    return b.read(lr), op.epsilon, op.decay, op.weight_decay


@inline
def _adagrad_step(s: Settings, parameter: F32, moment: F32, gradient: F32, count: int) -> None:
    rate = s.lr[0]
    for j in range(0, count, WIDTH):
        left = count - j
        old = load_some(parameter + j, left)
        slope = load_some(gradient + j, left) + old * s.weight_decay
        squares = load_some(moment + j, left) * s.decay + slope * slope
        store_some(moment + j, squares, left)
        store_some(parameter + j, old + slope * rate / (sqrt(squares) + s.epsilon), left)


@kernel
def _sparse_adagrad(
    task: Task, rows: Rows, s: Settings, table: F32, moment: F32, gradient: F32
) -> None:
    width = rows.width
    for i in range(rows.length):
        if _owns(task, _upcoming(rows, i)):
            prefetch_row(table + _upcoming(rows, i) * width, width)
            prefetch_row(moment + _upcoming(rows, i) * width, width)
        if _owns(task, rows.numbers[i]):
            at = rows.numbers[i] * width
            _adagrad_step(s, table + at, moment + at, gradient + i * width, width)


@kernel
def _row_wise_adagrad(
    task: Task, rows: Rows, s: Settings, table: F32, moment: F32, gradient: F32
) -> None:
    width = rows.width
    for i in range(rows.length):
        if _owns(task, _upcoming(rows, i)):
            prefetch_row(table + _upcoming(rows, i) * width, width)
            prefetch(moment + _upcoming(rows, i))
        number = rows.numbers[i]
        if not _owns(task, number):
            continue
        row, given, squares = table + number * width, gradient + i * width, splat(0)
        for j in range(0, width, WIDTH):
            slope = load_some(given + j, width - j) + load_some(row + j, width - j) * s.weight_decay
            squares += slope * slope
        moment[number] += total(squares) / width
        rate = s.lr[0] / (sqrt(splat(moment[number])) + s.epsilon)
        for j in range(0, width, WIDTH):
            old = load_some(row + j, width - j)
            slope = load_some(given + j, width - j) + old * s.weight_decay
            store_some(row + j, old + slope * rate, width - j)


def _has_no_counts(node: Node[Any]) -> bool:
    return len(node.inputs) == 5 and floats_and_indices(2)(node)


@tuned("cpu", adagrad.SparseAdagrad, adagrad.RowWiseSparseAdagrad, when=_has_no_counts)
def sparse_adagrad(b: Builder, node: Node[Any]) -> None:
    table, moment, indices, gradient, lr = node.inputs
    tasks, rows = _describe(b, table, indices)
    state = b.update(table, node.outputs[0]), b.update(moment, node.outputs[1])
    update = _sparse_adagrad if isinstance(node.op, adagrad.SparseAdagrad) else _row_wise_adagrad
    b.launch(update, tasks, rows, _settings(b, node.op, lr), state, b.read(gradient))
