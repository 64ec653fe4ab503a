"""Optimizers' updates of some of a table's rows."""

from typing import Any

import numpy as np

from blobgraph.backends.interface import Buffer, View
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.optim import adadelta, adagrad, adam, constraints, sgd
from blobgraph.ops.optim.adaptive import RowWise
from blobgraph.ops.sparse.indexing import CopyRowsToTensor
from blobgraph.ops.templates.interface import Axis, Bounds, Rows, Rule, Templates, Update
from blobgraph.ops.templates.registry import gives_floats, templated
from blobgraph.ops.templates.segments import gathered
from blobgraph.proto.dtypes import is_half

_ITERATIONS = Bounds(0, np.iinfo(np.int64).max)


def _rows_and_width(t: Templates, table: Value, indices: Value) -> tuple[Rows, int]:
    _, length, width = Axis.of(table)
    return t.rows(indices, Bounds.from_either_end(length)), width


def _state(b: Builder, node: Node[Any]) -> list[Buffer]:
    """The outputs that start as inputs, in their order."""
    return [b.update(node.inputs[old], node.outputs[new]) for new, old in node.op.updates.items()]


def _update(t: Templates, table: Value, rows: Rows, width: int, *updates: Update) -> None:
    """Of a half type, only the rows that change are widened, updated and put back."""
    first, length = updates[0], table.shape[0]
    widths = {"table": width, "first": width, "second": 1 if first.is_row_wise else width}
    state = {name: buffer for name in widths if (buffer := getattr(first, name))}
    if not any(is_half(buffer.dtype) for buffer in state.values()):
        t.update(rows, width, *updates)
        return
    # All updates of a repeated row go to its last copy, which is also the last to be put back.
    t.assign(t.in_order(rows.length).numbers, 1, rows, last_copies := t.integers(length))
    places = Rows(t.gathered(last_copies, Axis(1, length, 1), rows), rows.length)
    copies: dict[str, Any] = {
        name: t.gathered(buffer, Axis(1, length, widths[name]), rows)
        for name, buffer in state.items()
    }
    t.update(places, width, *(update._replace(**copies) for update in updates))
    for name, buffer in state.items():
        t.put(copies[name], widths[name], rows, buffer)


@templated(sgd.ScatterWeightedSum)
def scatter_weighted_sum(t: Templates, b: Builder, node: Node[sgd.ScatterWeightedSum]) -> None:
    old, weight, indices, *terms = node.inputs
    rows, (table,) = _rows_and_width(t, old, indices), _state(b, node)
    pairs = zip(map(b.read, terms[::2]), map(b.read, terms[1::2]))
    scaling = Update(Rule.SCALE, table, b.read(terms[0]), b.read(weight))
    _update(t, old, *rows, scaling, *(Update(Rule.ADD, table, *pair) for pair in pairs))


@templated(sgd.SparseMomentumSGDUpdate)
def sparse_momentum_sgd(t: Templates, b: Builder, node: Node[sgd.SparseMomentumSGDUpdate]) -> None:
    (gradient, _, lr, old, indices), op = node.inputs, node.op
    rows, (velocity, table) = _rows_and_width(t, old, indices), _state(b, node)
    update = Update(
        Rule.NESTEROV if op.nesterov else Rule.MOMENTUM,
        table,
        b.read(gradient),
        b.read(lr),
        first=velocity,
        steps=b.write(node.outputs[0], over=b.read(gradient)),
        momentum=op.momentum,
    )
    _update(t, old, *rows, update)


@templated(
    adagrad.SparseAdagrad,
    adagrad.RowWiseSparseAdagrad,
    when=lambda node: gives_floats(node) and len(node.inputs) == 5,
)
def sparse_adagrad(t: Templates, b: Builder, node: Node[Any]) -> None:
    (old, _, indices, gradient, lr), op = node.inputs, node.op
    rows, (table, moment) = _rows_and_width(t, old, indices), _state(b, node)
    update = Update(
        Rule.ADAGRAD,
        table,
        b.read(gradient),
        b.read(lr),
        second=moment,
        is_row_wise=isinstance(op, RowWise),
        epsilon=op.epsilon,
        weight_decay=op.weight_decay,
    )
    _update(t, old, *rows, update)


@templated(
    adadelta.SparseAdadelta, when=lambda node: gives_floats(node) and 0 <= node.op.decay <= 1
)
def sparse_adadelta(t: Templates, b: Builder, node: Node[adadelta.SparseAdadelta]) -> None:
    (old, _, _, indices, gradient, lr), op = node.inputs, node.op
    rows, (table, moment, step_moment) = _rows_and_width(t, old, indices), _state(b, node)
    update = Update(
        Rule.ADADELTA,
        table,
        b.read(gradient),
        b.read(lr),
        first=step_moment,
        second=moment,
        keep=op.decay,
        gain=1 - op.decay,
        epsilon=op.epsilon,
    )
    _update(t, old, *rows, update)


@templated(adam.SparseAdam)
def sparse_adam(t: Templates, b: Builder, node: Node[adam.SparseAdam]) -> None:
    (old, _, _, indices, gradient, lr, iteration), op = node.inputs, node.op
    rows, done = _rows_and_width(t, old, indices), t.rows(iteration, _ITERATIONS)
    (table, first, second), steps = _state(b, node), node.outputs[3:]
    update = Update(
        Rule.RADAM if op.enableRAdam else Rule.ADAM,
        table,
        b.read(gradient),
        b.read(lr),
        first=first,
        second=second,
        steps=b.write(steps[0], over=b.read(gradient)) if steps else None,
        iteration=done.numbers,
        is_row_wise=isinstance(op, RowWise),
        momentum=op.beta1,
        keep=op.beta2,
        gain=1 - op.beta2,
        epsilon=op.epsilon,
    )
    _update(t, old, *rows, update)


@templated(CopyRowsToTensor)
def copy_row(t: Templates, b: Builder, node: Node[CopyRowsToTensor]) -> None:
    old, indices, row = node.inputs
    rows, width = _rows_and_width(t, old, indices)
    copies = t.compute(np.positive, (rows.length, width), View(b.read(row), (0, 1)))
    t.put(copies, width, rows, *_state(b, node))


@templated(constraints.EnsureClipped)
def clip_rows(t: Templates, b: Builder, node: Node[constraints.EnsureClipped]) -> None:
    (old, *others), (new,), clip = node.inputs, node.outputs, node.op.constrained
    if not others:
        t.compute(clip, (old.size,), View(b.read(old), (1,)), y=b.write(new, over=b.read(old)))
        return
    rows, width = _rows_and_width(t, old, others[0])
    clipped = t.compute(clip, (rows.length * width,), View(gathered(t, old, rows), (1,)))
    t.put(clipped, width, rows, *_state(b, node))


@templated(constraints.SparseNormalize)
def normalize_rows(t: Templates, b: Builder, node: Node[constraints.SparseNormalize]) -> None:
    old, indices, *_ = node.inputs
    (rows, width), squares = _rows_and_width(t, old, indices), b.scratch(indices.size)
    picked, each = gathered(t, old, rows), t.in_order(rows.length)
    t.dots(picked, each, picked, each, width, squares)
    sources = View(picked, (width, 1)), View(squares, (1, 0))
    t.put(t.compute(node.op.scaled, (rows.length, width), *sources), width, rows, *_state(b, node))
