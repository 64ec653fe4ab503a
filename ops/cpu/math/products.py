"""MatMul and BatchMatMul."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, nothing
from blobgraph.backends.cpu.target import TILE_ROWS
from blobgraph.backends.cpu.tasks import ceil_div, portion, share, task_count
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.math.microkernel import PANEL, Left, adding, cycles_to_multiply, multiply
from blobgraph.ops.cpu.math.packing import Matrix, pack, packed_size, panels_at
from blobgraph.ops.math.products import BatchMatMul, MatMul


class Products(NamedTuple):
    batch: int
    rows: int
    depth: int
    columns: int


@kernel
def _multiply_each(task: Task, a: Left, packed: F32, c: F32, sizes: Products, parts: int) -> None:
    batch, rows, depth, columns = sizes
    start, end = share(task, batch * parts, 1)
    for piece in range(start, end):
        n = piece // parts
        top, bottom = portion(piece % parts, parts, rows, TILE_ROWS)
        left = Left(a.data + (n * rows * depth + top * a.row), a.row, a.step)
        right = panels_at(packed + n * packed_size(depth, columns), depth, 0)
        target = c + (n * rows + top) * columns
        multiply(bottom - top, columns, depth, left, right, target, columns, adding(nothing()))


def _lower(b: Builder, node: Node[Any], sizes: Products) -> None:
    (left, right, *_), (batch, rows, depth, columns) = node.inputs, sizes
    with b.prepacking(right):
        packed = pack(b, b.read(right), Matrix(depth, columns, node.op.trans_b), batch)
    a = b.read(left), *((1, rows) if node.op.trans_a else (depth, 1))
    cycles = batch * cycles_to_multiply(rows, max(columns, PANEL), depth)
    tasks = task_count(cycles, batch * ceil_div(rows, TILE_ROWS))
    c = b.write(node.outputs[0])
    b.launch(_multiply_each, tasks, a, packed, c, sizes, ceil_div(tasks, batch))


@tuned("cpu", MatMul)
def mat_mul(b: Builder, node: Node[MatMul]) -> None:
    left, right, *like = (value.spec for value in node.inputs)
    _lower(b, node, Products(1, *node.op.sizes(left, right, like[0] if like else None)))


def _has_equal_batches(node: Node[BatchMatMul]) -> bool:
    left, right = (value.shape for value in node.inputs)
    return all_float32(node) and min(len(left), len(right)) > 1 and left[:-2] == right[:-2]


@tuned("cpu", BatchMatMul, when=_has_equal_batches)
def batch_mat_mul(b: Builder, node: Node[BatchMatMul]) -> None:
    *batch, rows, columns = node.outputs[0].shape
    depth = node.inputs[0].shape[-2 if node.op.trans_a else -1]
    _lower(b, node, Products(math.prod(batch), rows, depth, columns))
