"""The sum of squares, which clipping needs."""

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.vectors import load_some, splat, total
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.math.norms import SumSqrElements

_BLOCK = 512  # few enough floats to add up in single precision


@kernel
def _sum_of_squares(task: Task, x: F32, count: int, factor: float, result: F32) -> None:
    so_far = 0.0
    for block in range(0, count, _BLOCK):
        squares = splat(0)
        for i in range(block, min(block + _BLOCK, count), WIDTH):
            value = load_some(x + i, count - i)
            squares += value * value
        so_far += total(squares)
    result[0] = so_far * factor


@tuned("cpu", SumSqrElements)
def sum_of_squares(b: Builder, node: Node[SumSqrElements]) -> None:
    (x,), (result,) = node.inputs, node.outputs
    values = b.read(x, b.layout_among(x))
    b.launch(_sum_of_squares, 1, values, x.size, node.op.factor(x.spec), b.write(result))
