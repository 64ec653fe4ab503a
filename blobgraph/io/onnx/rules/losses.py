"""The losses and scores that inference nets often still hold."""

import math
from typing import Any

from blobgraph.graph.spec import FLOAT32, INT64
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import Operand, Term, at_least_one, count_to, product

_LEAST_PROBABILITY = 1e-20


def _rows(x: Operand) -> Term:
    return x.as_matrix(min(1, x.ndim - 1))


def _column(labels: Operand) -> Term:
    return labels.cast(INT64).reshaped(product(labels.sizes), 1)


def _picked(rows: Term, column: Term) -> Term:
    return rows.op("GatherElements", column, axis=1).op("Squeeze", [1])


def _log(probabilities: Term) -> Term:
    return probabilities.op("Max", _LEAST_PROBABILITY).op("Log")


formula("LabelCrossEntropy", lambda op, x, labels: -_log(_picked(_rows(x), _column(labels))))


@converts("GroupSpatialSoftmax")
def group_softmax(op: Any, x: Operand) -> Term:
    batch, channels, *image = x.sizes
    groups = x.reshaped(batch, channels // op.num_classes, op.num_classes, *image)
    return groups.op("Softmax", axis=2).reshaped(*x.sizes)


@converts("SoftmaxWithLoss")
def softmax_loss(
    op: Any, x: Operand, labels: Operand, weights: Operand | None = None
) -> list[Term]:
    rows, count = x.as_matrix(op.axis), product(x.sizes[: op.axis])
    logs = rows.op("LogSoftmax", axis=1)
    shares = x.beside(1).op("Expand", [count]) if weights is None else weights.as_vector()
    ignored = None
    if op.label_prob:
        targets = labels.reshaped(count, product(x.sizes[op.axis :]))
        losses = -(targets * logs.op("Max", math.log(_LEAST_PROBABILITY))).reduced("Sum", [1])
    else:
        column = _column(labels)
        if op.ignore_index is not None:
            is_ignored = column.op("Equal", op.ignore_index)
            column, ignored = column.beside(0).where(is_ignored, column), is_ignored.reshaped(count)
        losses = -_picked(logs, column)
    if smoothing := op.label_smoothing:
        losses = losses * (1 - smoothing) - logs.reduced("Mean", [1]) * smoothing
    if ignored is not None:
        losses, shares = (x.beside(0).where(ignored, each) for each in (losses, shares))
    total = shares.reduced("Sum", [0])
    divisor = at_least_one(count, x.dtype) if op.average_by_batch_size else total
    loss = ((losses * shares).reduced("Sum", [0]) * op.scale / divisor).where(
        total.op("Greater", 0), 0
    )
    return [rows.op("Softmax", axis=1).reshaped(*x.sizes), loss]


@converts("Accuracy")
def accuracy(op: Any, scores: Operand, labels: Operand) -> Term:
    rows, label, classes = _rows(scores), _column(labels), count_to(product(scores.sizes[1:]))
    is_own = classes.op("Equal", label)
    own = rows.where(is_own, 0).reduced("Sum", [1], keepdims=True)
    is_ahead = rows.op("Greater", own).op(
        "Or", rows.op("Equal", own).op("And", classes.op("Less", label))
    )
    is_near = is_ahead.cast(INT64).reduced("Sum", [1], keepdims=True).op("Less", op.top_k)
    hits = is_own.op("And", is_near).op("And", own.op("IsNaN").op("Not"))
    return hits.cast(FLOAT32).reduced("Sum", [0, 1]) / label.op("Size").cast(FLOAT32)
