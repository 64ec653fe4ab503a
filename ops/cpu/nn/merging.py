"""Merging a pointwise convolution into the convolution before it, where nothing lies between.

Both are linear, so one with the product of their filters does the work of the two.
"""

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import load_some, splat, store_some
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.ops.cpu.math.microkernel import cycles_to_multiply
from blobgraph.ops.cpu.nn import direct
from blobgraph.ops.nn.convolution import Conv, Convolution


def mergeable(b: Builder, y: Value, first: Convolution, order: str) -> Node[Operator] | None:
    """The only reader of the first's result `y`, if it is such a layer and merging saves work."""
    reader = b.sole_reader(y)
    if not (reader and type(reader.op) is Conv and reader.op.order == order):
        return None
    x, w, *bias = reader.inputs
    if not (x is y and all(value.is_read_only for value in (w, *bias)) and all_float32(reader)):
        return None
    second, depth = reader.op.convolution(x.spec, w.spec), first.window.cells * first.inputs
    if not (first.groups == second.groups == 1 and direct.is_pointwise(second)):
        return None
    if not (w.size and depth):
        return None
    apart = cycles_to_multiply(1, first.outputs, depth)
    apart += cycles_to_multiply(1, second.outputs, second.inputs)
    # Against Winograd's algorithm, more filters than the first has would not pay.
    may_grow = direct.is_pointwise(first) or second.outputs <= first.outputs
    return reader if may_grow and cycles_to_multiply(1, second.outputs, depth) < apart else None


@kernel
def _mix(
    task: Task,
    mixing: F32,
    scale: F32,
    rows: F32,
    result: F32,
    outputs: int,
    inner: int,
    width: int,
) -> None:
    """result = mixing · (scale * rows)."""
    start, end = share(task, outputs, 1)
    for i in range(start, end):
        for j in range(0, width, WIDTH):
            total = splat(0)
            for k in range(inner):
                factor = mixing[i * inner + k] * (scale[k] if is_given(scale) else 1.0)
                total += splat(factor) * load_some(rows + (k * width + j), width - j)
            store_some(result + (i * width + j), total, width - j)


def mixed(b: Builder, w: Value, rows: Buffer, width: int, scale: Buffer | None = None) -> Buffer:
    """The pointwise filters `w`, applied to a row of `width` numbers for each of their channels."""
    outputs = w.shape[0]
    result, tasks = b.scratch(outputs * width), task_count(w.size * width / WIDTH, outputs)
    b.launch(_mix, tasks, b.read(w), scale, rows, result, outputs, w.size // outputs, width)
    return result
