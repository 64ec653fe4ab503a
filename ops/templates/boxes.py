"""The loss for boxes at some places of a map."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Layout, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT64, Array
from blobgraph.ops.losses.boxes import (
    LOWEST_PLACE,
    SelectSmoothL1Loss,
    SelectSmoothL1LossGradient,
    place_ends,
)
from blobgraph.ops.templates.interface import Axis, Groups, Rows, Templates, is_index
from blobgraph.ops.templates.registry import templated
from blobgraph.sizes import sizing


@sizing
def _integers(*numbers: int) -> Array:
    return np.array(numbers, INT64)


def _errors(t: Templates, node: Node[Any], layout: Layout) -> tuple[Rows, View]:
    """Where in x the four channels of each place lie, and how far they are from their targets."""
    b, (x, targets, places, *_) = t.b, node.inputs
    shape, coordinates = (places.size // 4, 4), b.read(places)
    lowest, ends, offsets, strides = (
        b.table(_integers(*numbers))
        for numbers in (LOWEST_PLACE, place_ends(x.shape), range(4), layout.strides(x.spec))
    )
    t.check(_is_place, shape, View(coordinates, (4, 1)), View(lowest, (0, 1)), View(ends, (0, 1)))

    def position(offset: Any, image: Any, channel: Any, row: Any, column: Any, *steps: Any) -> Any:
        place = np.maximum(image, 0), channel, row, column
        return sum((at.astype(INT64) * step for at, step in zip(place, steps)), offset * steps[1])

    def error(value: Any, target: Any, image: Any) -> Any:
        return np.where(image >= 0, value - target, 0)

    columns = [View(coordinates + axis, (4, 0)) for axis in range(4)]
    steps = [View(strides + axis, (0, 0)) for axis in range(4)]
    rows = Rows(t.compute(position, shape, View(offsets, (0, 1)), *columns, *steps), places.size)
    values = b.scratch(places.size)
    t.gather(b.read(x, layout), Axis(1, x.size, 1), rows, values)
    pairs = View(values, (4, 1)), View(b.read(targets), (4, 1))
    return rows, View(t.compute(error, shape, *pairs, columns[0]), (1,))


def _is_place(at: Any, lowest: Any, end: Any) -> Any:
    return is_index(at, end) | (at == lowest) & (lowest < 0)


@templated(SelectSmoothL1Loss)
def selected_loss(t: Templates, b: Builder, node: Node[SelectSmoothL1Loss]) -> None:
    op, (x, targets, _, count), (loss,) = node.op, node.inputs, node.outputs
    _, errors = _errors(t, node, b.layout_among(x))
    terms = t.compute(op.huber, (targets.size,), errors)
    whole, total = Groups(1, b.table(_integers(0, targets.size)), None, targets.size), b.scratch(1)
    t.reduce(terms, Axis(1, targets.size, 1), whole, total)
    t.compute(op.loss, (), View(total, ()), View(b.read(count), ()), y=b.write(loss))


@templated(SelectSmoothL1LossGradient)
def selected_loss_gradient(
    t: Templates, b: Builder, node: Node[SelectSmoothL1LossGradient]
) -> None:
    op, (x, _, _, count, dy), (dx,) = node.op, node.inputs, node.outputs
    layout = b.layout_among(x)
    rows, errors = _errors(t, node, layout)

    def slope(error: Any, count: Any, dy: Any) -> Any:
        return op.loss_gradient(dy, op.slopes(error), count)

    slopes = t.compute(slope, (rows.length,), errors, *(View(b.read(v), (0,)) for v in (count, dy)))
    t.reduce(slopes, Axis(1, rows.length, 1), t.group(rows, x.size), b.write(dx, layout))
