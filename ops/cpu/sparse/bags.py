"""Embedding bags and their gradients. Each task takes some of the bags."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import empty_sum, load_some, rounded, splat, store_some, total
from blobgraph.backends.interface import Argument
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.ops.cpu.sparse.rows import (
    AHEAD,
    add_scaled,
    checked_rows,
    checked_starts,
    clear,
    floats_and_indices,
    prefetch_row,
    row_cycles,
    scale,
)
from blobgraph.ops.math.sums import LONG_SUM
from blobgraph.ops.sparse import bags
from blobgraph.ops.sparse.segments import LengthsIndicesInGradientSumGradient


class Bags(NamedTuple):
    number: int
    width: int
    starts: I64
    weights: F32
    """One for each member, or null."""
    averages: int


def _describe(
    b: Builder, lengths: Value, members: int, pooled: Value, weights: Value | None, averages: bool
) -> tuple[int, tuple[Argument, ...]]:
    """The number of tasks, and the argument for a `Bags` parameter."""
    width, starts = pooled.size // lengths.size, checked_starts(b, lengths, members)
    argument = lengths.size, width, starts, b.read(weights) if weights else None, averages
    return task_count(row_cycles(members, width), lengths.size), argument


@inline
def _weight(of: Bags, bag: int, member: int) -> float:
    if is_given(of.weights):
        return of.weights[member]
    return 1 / (of.starts[bag + 1] - of.starts[bag]) if of.averages else 1.0


@inline
def _pool_long_bag(of: Bags, bag: int, table: F32, rows: I64, y: F32) -> None:
    for j in range(0, of.width, WIDTH):
        sums = empty_sum()
        for member in range(of.starts[bag], of.starts[bag + 1]):
            row = table + rows[member] * of.width
            sums += load_some(row + j, of.width - j) * _weight(of, bag, member)
        store_some(y + j, rounded(sums), of.width - j)


@kernel
def _pool(task: Task, of: Bags, table: F32, rows: I64, y: F32) -> None:
    first, end = share(task, of.number, 1)
    width, last = of.width, of.starts[of.number] - 1
    for bag in range(first, end):
        start, stop = of.starts[bag], of.starts[bag + 1]
        if stop - start > LONG_SUM:
            _pool_long_bag(of, bag, table, rows, y + bag * width)
            continue
        clear(y + bag * width, width)
        for member in range(start, stop):
            prefetch_row(table + rows[min(member + AHEAD, last)] * width, width)
            row = table + rows[member] * width
            add_scaled(y + bag * width, row, _weight(of, bag, member), width)


@kernel
def _spread(task: Task, of: Bags, dy: F32, drows: F32) -> None:
    first, end = share(task, of.number, 1)
    width = of.width
    for bag in range(first, end):
        for member in range(of.starts[bag], of.starts[bag + 1]):
            scale(drows + member * width, dy + bag * width, _weight(of, bag, member), width)


@kernel
def _weight_gradient(task: Task, of: Bags, table: F32, rows: I64, dy: F32, dweights: F32) -> None:
    first, end = share(task, of.number, 1)
    width, last = of.width, of.starts[of.number] - 1
    for bag in range(first, end):
        for member in range(of.starts[bag], of.starts[bag + 1]):
            prefetch_row(table + rows[min(member + AHEAD, last)] * width, width)
            row, slope, sums = table + rows[member] * width, dy + bag * width, splat(0)
            for j in range(0, width, WIDTH):
                sums += load_some(row + j, width - j) * load_some(slope + j, width - j)
            dweights[member] = total(sums)


def _launch_pool(b: Builder, node: Node[Operator], weights: Value | None, averages: bool) -> None:
    (table, *_, indices, lengths), (y,) = node.inputs, node.outputs
    rows = checked_rows(b, indices, table.shape[0], wraps=False)
    tasks, of = _describe(b, lengths, indices.size, y, weights, averages)
    b.launch(_pool, tasks, of, b.read(table), rows, b.write(y))


@tuned("cpu", bags.SparseLengthsSum, when=floats_and_indices(1, 2))
def embedding_bags(b: Builder, node: Node[bags.SparseLengthsSum]) -> None:
    _launch_pool(b, node, None, node.op.averages)


@tuned("cpu", bags.SparseLengthsWeightedSum, when=floats_and_indices(2, 3))
def weighted_bags(b: Builder, node: Node[Operator]) -> None:
    _launch_pool(b, node, node.inputs[1], averages=False)


@tuned("cpu", LengthsIndicesInGradientSumGradient, when=floats_and_indices(1, 2))
def bags_gradient(b: Builder, node: Node[LengthsIndicesInGradientSumGradient]) -> None:
    dy, lengths, indices = node.inputs
    tasks, of = _describe(b, lengths, indices.shape[0], dy, None, node.op.averages)
    b.launch(_spread, tasks, of, b.read(dy), b.write(node.outputs[0]))


@tuned("cpu", bags.SparseLengthsIndicesInGradientWeightedSumGradient, when=floats_and_indices(2, 3))
def weighted_bags_gradient(b: Builder, node: Node[Operator]) -> None:
    weights, dy, lengths, _ = node.inputs
    tasks, of = _describe(b, lengths, weights.size, dy, weights, averages=False)
    b.launch(_spread, tasks, of, b.read(dy), b.write(node.outputs[0]))


@tuned(
    "cpu",
    bags.SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient,
    when=floats_and_indices(2, 4),
)
def weighted_bags_both_gradients(b: Builder, node: Node[Operator]) -> None:
    (weights, dy, lengths, table, indices), (drows, dweights) = node.inputs, node.outputs
    rows = checked_rows(b, indices, table.shape[0], wraps=False)
    tasks, of = _describe(b, lengths, weights.size, dy, weights, averages=False)
    b.launch(_spread, tasks, of, b.read(dy), b.write(drows))
    b.launch(_weight_gradient, tasks, of, b.read(table), rows, b.read(dy), b.write(dweights))
