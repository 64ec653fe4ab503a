"""Softmax, a row at a time."""

import math

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import (
    empty_sum,
    first_lanes,
    largest,
    load_some,
    rounded,
    splat,
    store_some,
    total,
    where,
)
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.common import as_matrix
from blobgraph.ops.cpu.math.transcendentals import exp
from blobgraph.ops.nn.softmax import Softmax, SoftmaxGradient


def row_tasks(rows: int, columns: int) -> int:
    return task_count(rows * (3 * columns + 60), rows)


@inline
def softmax_row(x: F32, y: F32, columns: int) -> tuple[float, float]:
    """Returns the row's maximum, and the sum of the exponentials once that is subtracted."""
    tops = splat(-math.inf)
    for j in range(0, columns, WIDTH):
        values = load_some(x + j, columns - j)
        tops = where(first_lanes(columns - j) & (values > tops), values, tops)
    top, sums = largest(tops), empty_sum()
    for j in range(0, columns, WIDTH):
        powers = exp(load_some(x + j, columns - j) - top)
        sums += where(first_lanes(columns - j), powers, splat(0))
        store_some(y + j, powers, columns - j)
    divisor = total(rounded(sums))
    for j in range(0, columns, WIDTH):
        store_some(y + j, load_some(y + j, columns - j) / divisor, columns - j)
    return top, divisor


@kernel
def _softmax(task: Task, x: F32, y: F32, rows: int, columns: int) -> None:
    start, end = share(task, rows, 1)
    for row in range(start, end):
        softmax_row(x + row * columns, y + row * columns, columns)


@tuned("cpu", Softmax)
def softmax(b: Builder, node: Node[Softmax]) -> None:
    sizes, x = as_matrix(node.inputs[0].spec, node.op.axis), b.read(node.inputs[0])
    b.launch(_softmax, row_tasks(*sizes), x, b.write(node.outputs[0], over=x), sizes)


@kernel
def _softmax_gradient(task: Task, ys: F32, dys: F32, dxs: F32, rows: int, columns: int) -> None:
    start, end = share(task, rows, 1)
    for row in range(start, end):
        first = row * columns
        y, dy, products = ys + first, dys + first, empty_sum()
        for j in range(0, columns, WIDTH):
            products += load_some(y + j, columns - j) * load_some(dy + j, columns - j)
        mean = total(rounded(products))
        for j in range(0, columns, WIDTH):
            dx = load_some(y + j, columns - j) * (load_some(dy + j, columns - j) - mean)
            store_some(dxs + first + j, dx, columns - j)


@tuned("cpu", SoftmaxGradient)
def softmax_gradient(b: Builder, node: Node[SoftmaxGradient]) -> None:
    sizes, (y, dy) = as_matrix(node.inputs[0].spec, node.op.axis), map(b.read, node.inputs)
    b.launch(_softmax_gradient, row_tasks(*sizes), y, dy, b.write(node.outputs[0], over=dy), sizes)
