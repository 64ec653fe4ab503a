"""Concat and Split, as strided copies in whichever layout their inputs already have."""

import math
from collections.abc import Iterator

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import elementwise_tasks, share
from blobgraph.backends.cpu.vectors import load_some, store_some
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.shape.joining import Concat, Split


@kernel
def _copy_rows(
    task: Task, source: F32, source_row: int, target: F32, target_row: int, rows: int, length: int
) -> None:
    first, last = share(task, rows, 1) if rows >= task.total else (0, rows)
    start, end = (0, length) if rows >= task.total else share(task, length, WIDTH)
    for row in range(first, last):
        for i in range(start, end, WIDTH):
            values = load_some(source + (row * source_row + i), end - i)
            store_some(target + (row * target_row + i), values, end - i)


def _pieces(
    whole: Value, parts: list[Value], axis: int, layout: Layout
) -> Iterator[tuple[Value, int, int, int]]:
    """Each part, its start in a row of the whole, the number of rows, and its own row length."""
    before = list(range(axis))
    if layout is Layout.CHANNELS_LAST:
        order = [0, *range(2, whole.spec.ndim), 1]
        before = order[: order.index(axis)]
    rows, start = math.prod(whole.shape[at] for at in before), 0
    for part in parts:
        yield part, start, rows, part.size // rows
        start += part.size // rows


def _has_contents(whole: Value) -> bool:
    return whole.size > 0 and whole.spec.dtype == FLOAT32


@tuned("cpu", Concat, when=lambda node: _has_contents(node.outputs[0]), takes_empty=True)
def concat(b: Builder, node: Node[Concat]) -> None:
    whole, sizes = node.outputs
    layout = Layout.PLAIN if node.op.add_axis else b.layout_among(*node.inputs)
    y, axis = b.write(whole, layout), node.op.axis_in(whole.spec.ndim)
    for part, start, rows, length in _pieces(whole, node.inputs, axis, layout):
        if length:
            ends = b.read(part, layout), length, y + start, whole.size // rows
            b.launch(_copy_rows, elementwise_tasks(part.size), ends, rows, length)
    b.write_known(sizes)


@tuned("cpu", Split, when=lambda node: _has_contents(node.inputs[0]), takes_empty=True)
def split(b: Builder, node: Node[Split]) -> None:
    whole = node.inputs[0]
    layout = Layout.PLAIN if node.op.add_axis else b.layout_among(whole)
    x, axis = b.read(whole, layout), node.op.axis_in(whole.spec.ndim)
    for part, start, rows, length in _pieces(whole, node.outputs, axis, layout):
        if part.is_needed:
            ends = x + start, whole.size // rows, b.write(part, layout), length
            b.launch(_copy_rows, elementwise_tasks(part.size), ends, rows, length)
