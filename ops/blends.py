"""Resizing and padding as tables, from which one kernel on each device computes them all."""

from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32, Array, Shape, Spec
from blobgraph.ops.nn.resampling import (
    Blend,
    ResizeNearest,
    ResizeNearestGradient,
    UpsampleBilinear,
    UpsampleBilinearGradient,
)
from blobgraph.ops.shape.padding import PadImage, PadImageGradient
from blobgraph.sizes import sizing

_RESIZING_GRADIENTS = ResizeNearestGradient, UpsampleBilinearGradient
BLENDING = ResizeNearest, UpsampleBilinear, *_RESIZING_GRADIENTS, PadImage, PadImageGradient


class Table(NamedTuple):
    """Along one axis, line i of the result has the terms from starts[i] up to starts[i + 1]."""

    starts: Buffer
    sources: Buffer
    weights: Buffer


def is_blend(node: Node[Any]) -> bool:
    """Whether the shapes and the arguments alone say which pixels make up each result."""
    if not all_float32(node):
        return False
    if isinstance(node.op, PadImage | PadImageGradient):
        return node.op.mode != "constant"
    if isinstance(node.op, _RESIZING_GRADIENTS):
        dy, x, *scales = node.inputs
        return not scales and node.op.result(x.spec, None).shape == dy.shape
    return True


def blend_tables(b: Builder, node: Node[Any]) -> tuple[Table, ...]:
    """The tables for the rows and for the columns."""
    op, is_gradient = node.op, isinstance(node.op, (*_RESIZING_GRADIENTS, PadImageGradient))
    x = (node.outputs if is_gradient else node.inputs)[0].spec
    arrays = _tables(op, op.image_size(x), op.image_size(node.outputs[0].spec), is_gradient)
    return tuple(Table(*map(b.table, each)) for each in arrays)


@sizing
def _tables(op: Any, image: Shape, result: Shape, is_gradient: bool) -> tuple[Any, ...]:
    if isinstance(op, PadImage | PadImageGradient):
        axes = zip(image, op.margins())
        blends: list[Blend] = [[(op.sources(size, *margin), None)] for size, margin in axes]
    else:
        blends = op.blends(Spec(op.join_shape(1, 1, image)), None)
    return tuple(_table(blend, size, is_gradient) for blend, size in zip(blends, result))


def _table(blend: Blend, size: int, is_gradient: bool) -> tuple[Array, ...]:
    lines = np.concatenate([np.arange(len(sources)) for sources, _ in blend])
    sources = np.concatenate([sources for sources, _ in blend])
    weights = np.concatenate([np.ones(len(at)) if w is None else w for at, w in blend])
    if is_gradient:
        lines, sources = sources, lines
    order = np.argsort(lines, kind="stable")
    starts = np.searchsorted(lines[order], np.arange(size + 1))
    return starts.astype(INT32), sources[order].astype(INT32), weights[order].astype(FLOAT32)
