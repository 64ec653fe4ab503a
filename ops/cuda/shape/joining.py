"""Concat and Split, in one launch and in whichever layout their inputs already have."""

import math
from collections.abc import Iterator, Sequence

from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.indices import as_stored
from blobgraph.ops.cuda.shape.moving import copy_rows, row_copy, write_empty
from blobgraph.ops.shape.joining import Concat, Split


def _pieces(
    op: Concat | Split, whole: Value, parts: Sequence[Value], layout: Layout
) -> Iterator[tuple[Value, int, int, int]]:
    """Each part that is not empty, its start in a row of the whole, the rows, and their length."""
    axes = as_stored(range(whole.spec.ndim), layout)
    before = axes[: axes.index(op.axis_in(whole.spec.ndim))]
    rows, start = math.prod(whole.shape[axis] for axis in before), 0
    for part in parts:
        if part.size:
            yield part, start, rows, part.size // rows
            start += part.size // rows


@on_gpu(Concat, when=any_dtype, takes_empty=True)
def concat(b: Builder, node: Node[Concat]) -> None:
    whole, sizes = node.outputs
    b.write_known(sizes)
    if not whole.size:
        write_empty(b, whole)
        return
    layout = Layout.PLAIN if node.op.add_axis else b.layout_among(*node.inputs)
    y = b.write(whole, layout)
    copies = [
        row_copy(b.read(part, layout), length, y + start, whole.size // rows, rows, length)
        for part, start, rows, length in _pieces(node.op, whole, node.inputs, layout)
    ]
    copy_rows(b, copies)


@on_gpu(Split, when=any_dtype, takes_empty=True)
def split(b: Builder, node: Node[Split]) -> None:
    whole = node.inputs[0]
    layout = Layout.PLAIN if node.op.add_axis else b.layout_among(whole)
    x = b.read(whole, layout)
    copies = [
        row_copy(x + start, whole.size // rows, b.write(part, layout), length, rows, length)
        for part, start, rows, length in _pieces(node.op, whole, node.outputs, layout)
        if part.is_needed
    ]
    copy_rows(b, copies)
    for part in node.outputs:
        if not part.size:
            write_empty(b, part)
