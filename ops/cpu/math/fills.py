"""Filling a tensor with one value."""

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, elementwise_tasks, share
from blobgraph.backends.cpu.vectors import splat, store_some
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32
from blobgraph.ops.math.fills import ConstantFill


@kernel
def spread(task: Task, source: F32, factor: float, y: F32, count: int) -> None:
    """Fill y with `factor`, times the first float of `source` if that is given."""
    value = splat(source[0] * factor if is_given(source) else factor)
    start, end = share(task, count, CACHE_LINE)
    for i in range(start, end, WIDTH):
        store_some(y + i, value, end - i)


def _fills_floats(node: Node[ConstantFill]) -> bool:
    return len(node.inputs) < 2 and node.outputs[0].spec.dtype == FLOAT32


@tuned("cpu", ConstantFill, when=_fills_floats)
def fill(b: Builder, node: Node[ConstantFill]) -> None:
    (y,) = node.outputs
    b.launch(spread, elementwise_tasks(y.size), None, float(node.op.constant()), b.write(y), y.size)
