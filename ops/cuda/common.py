"""Helpers for the functions that lower nodes to CUDA kernels."""

from collections.abc import Callable
from typing import Any

from blobgraph import settings
from blobgraph.backends.cuda.source import MAX_ELEMENTS
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import L, all_float32, tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.ops.nn.windows import Window

QUAD = 4
"""The floats that a thread takes at once; see quads.cuh."""


def on_gpu(
    *operators: type[Operator],
    when: Callable[[Node[Any]], bool] = all_float32,
    has_library: bool = False,
    takes_empty: bool = False,
) -> Callable[[L], L]:
    """`tuned` for GPUs. Tensors too large for 32-bit indices are left to the host.

    When our own kernels are switched off, so is every operator without `has_library`.
    """

    def takes(node: Node[Any]) -> bool:
        fits = all(value.size <= MAX_ELEMENTS for value in (*node.inputs, *node.outputs))
        return fits and (has_library or settings.uses("kernels")) and when(node)

    return tuned("cuda", *operators, when=takes, takes_empty=takes_empty)


def write_over(b: Builder, output: Value, source: Value) -> Buffer:
    """An output that may overwrite this input."""
    return b.write(output, over=b.read(source))


def has_at_most_volumes(node: Node[Any]) -> bool:
    """Whether it works on float32 lines, images or volumes."""
    return all_float32(node) and node.inputs[0].spec.ndim <= 5


def in_dimensions(rank: int, window: Window) -> Window:
    """The window with axes of size one in front: a line is an image of a single row, and so on."""
    single = 1, 1, 1, 1, 0, 1
    return Window(*((one,) * (rank - len(field)) + field for one, field in zip(single, window)))
