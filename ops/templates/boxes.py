"""The loss for boxes at some places of a map."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, Layout, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT64
from blobgraph.ops.losses.boxes import SelectSmoothL1Loss, SelectSmoothL1LossGradient
from blobgraph.ops.templates.interface import Axis, Groups, Rows, Templates, is_index
from blobgraph.ops.templates.registry import templated


def _selected(t: Templates, node: Node[Any], layout: Layout) -> tuple[Rows, Buffer]:
    """Where in x the four channels of each place lie, and what they hold."""
    b, (x, _, places, *_) = t.b, node.inputs
    shape, coordinates = (places.size // 4, 4), b.read(places)
    ends = np.array(x.shape, INT64) - [0, 3, 0, 0]
    t.check(is_index, shape, View(coordinates, (4, 1)), View(b.table(ends), (0, 1)))
    strides = layout.strides(x.spec)

    def position(offset: Any, *place: Any) -> Any:
        return sum((at.astype(INT64) * stride for at, stride in zip(place, strides)), offset)

    offsets = View(b.table(strides[1] * np.arange(4, dtype=INT64)), (0, 1))
    columns = (View(coordinates + axis, (4, 0)) for axis in range(4))
    rows = Rows(t.compute(position, shape, offsets, *columns), places.size)
    values = b.scratch(places.size)
    t.gather(b.read(x, layout), Axis(1, x.size, 1), rows, values)
    return rows, values


@templated(SelectSmoothL1Loss)
def selected_loss(t: Templates, b: Builder, node: Node[SelectSmoothL1Loss]) -> None:
    op, (x, targets, _, count), (loss,) = node.op, node.inputs, node.outputs
    _, values = _selected(t, node, b.layout_among(x))
    pairs = View(values, (1,)), View(b.read(targets), (1,))
    terms = t.compute(lambda value, target: op.huber(value - target), (targets.size,), *pairs)
    whole, total = Groups(1, b.table(np.array([0, targets.size])), None, targets.size), b.scratch(1)
    t.reduce(terms, Axis(1, targets.size, 1), whole, total)
    t.compute(op.loss, (), View(total, ()), View(b.read(count), ()), y=b.write(loss))


@templated(SelectSmoothL1LossGradient)
def selected_loss_gradient(
    t: Templates, b: Builder, node: Node[SelectSmoothL1LossGradient]
) -> None:
    op, (x, targets, _, count, dy), (dx,) = node.op, node.inputs, node.outputs
    layout = b.layout_among(x)
    rows, values = _selected(t, node, layout)

    def slope(value: Any, target: Any, count: Any, dy: Any) -> Any:
        return op.loss_gradient(dy, op.slopes(value - target), count)

    pairs = View(values, (1,)), View(b.read(targets), (1,))
    slopes = t.compute(slope, (rows.length,), *pairs, *(View(b.read(v), (0,)) for v in (count, dy)))
    t.reduce(slopes, Axis(1, rows.length, 1), t.group(rows, x.size), b.write(dx, layout))
