"""Losses on classes, their means, and accuracy."""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, Raw, is_given, read_index
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share
from blobgraph.backends.cpu.vectors import (
    empty_sum,
    first_lanes,
    load_some,
    rounded,
    splat,
    store_some,
    total,
    where,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.common import as_matrix
from blobgraph.ops.cpu.math.softmax import row_tasks, softmax_row
from blobgraph.ops.losses import classification
from blobgraph.ops.losses.classification import LEAST_PROBABILITY, batch_and_classes

_LEAST_LOGARITHM = math.log(LEAST_PROBABILITY)


class Labels(NamedTuple):
    """One int32 or int64 class for each row, or else a row of probabilities."""

    classes: Raw
    itemsize: int
    distributions: F32


def _labels(b: Builder, value: Value) -> tuple[Buffer | None, int, Buffer | None]:
    if value.spec.dtype == FLOAT32:
        return None, 0, b.read(value)
    return b.read(value), value.spec.dtype.itemsize, None


def _has_usual_labels(node: Node[Any]) -> bool:
    scores, labels, *others = (value.spec.dtype for value in node.inputs)
    return {scores, *others} == {FLOAT32} and labels in (INT32, INT64, FLOAT32)


@inline
def _label_of(labels: Labels, row: int, columns: int) -> int:
    """Negative if it is out of range."""
    label = read_index(labels.classes, labels.itemsize, row)
    return label if label < columns else -1


class Targets(NamedTuple):
    """What the softmax loss compares the probabilities with."""

    labels: Labels
    smoothing: float
    ignores: int
    ignore_index: int


def _targets(b: Builder, op: Any, labels: Value) -> tuple[Any, float, bool, int]:
    return _labels(b, labels), op.label_smoothing, op.ignore_index is not None, op.ignore_index or 0


@inline
def _is_ignored(targets: Targets, row: int) -> bool:
    if not targets.ignores:
        return False
    return read_index(targets.labels.classes, targets.labels.itemsize, row) == targets.ignore_index


@inline
def _mean_below(top: float, x: F32, columns: int) -> float:
    gaps = empty_sum()
    for j in range(0, columns, WIDTH):
        gaps += where(first_lanes(columns - j), top - load_some(x + j, columns - j), splat(0))
    return total(rounded(gaps)) / columns


@kernel
def _softmax_losses(
    task: Task, xs: F32, targets: Targets, ys: F32, row_losses: F32, rows: int, columns: int
) -> bool:
    labels, smoothing = targets.labels, targets.smoothing
    start, end = share(task, rows, 1)
    for row in range(start, end):
        x = xs + row * columns
        top, divisor = softmax_row(x, ys + row * columns, columns)
        offset = math.log(divisor)
        if _is_ignored(targets, row):
            row_losses[row] = 0.0
            continue
        if is_given(labels.classes):
            label = _label_of(labels, row, columns)
            if label < 0:
                return False
            loss = offset + (top - x[label])
        else:
            loss = mass = 0.0
            for j in range(columns):
                wanted, logarithm = labels.distributions[row * columns + j], x[j] - top - offset
                loss -= wanted * (_LEAST_LOGARITHM if logarithm < _LEAST_LOGARITHM else logarithm)
                mass += wanted if wanted >= 0 else math.inf
            if not abs(mass - 1) < 1e-3:
                return False
        if smoothing != 0:
            loss = (1 - smoothing) * loss + smoothing * (offset + _mean_below(top, x, columns))
        row_losses[row] = loss
    return True


class Weighting(NamedTuple):
    weights: F32
    scale: float
    by_batch_size: int


@inline
def _row_factor(weighting: Weighting, rows: int) -> float:
    """The factor of a row's loss, for a row whose weight is one."""
    if not is_given(weighting.weights):
        return weighting.scale / rows
    mass = 0.0
    for row in range(rows):
        mass += weighting.weights[row]
    return weighting.scale / (rows if weighting.by_batch_size else mass) if mass > 0 else 0.0


@kernel
def _weighted_mean(task: Task, values: F32, weighting: Weighting, mean: F32, count: int) -> None:
    result, weights = 0.0, weighting.weights
    for i in range(count):
        result += values[i] * weights[i] if is_given(weights) else values[i]
    mean[0] = result * _row_factor(weighting, count)


@kernel
def _counted_weights(task: Task, targets: Targets, weights: F32, counted: F32, rows: int) -> None:
    for row in range(rows):
        weight = weights[row] if is_given(weights) else 1.0
        counted[row] = 0.0 if _is_ignored(targets, row) else weight


def _weighting(
    b: Builder, op: Any, labels: Value, given: list[Value]
) -> tuple[Buffer | None, float, int]:
    weights = b.read(given[0]) if given else None
    if op.ignore_index is not None:
        counted = b.scratch(labels.size)
        b.launch(_counted_weights, 1, _targets(b, op, labels), weights, counted, labels.size)
        weights = counted
    return weights, op.scale, op.average_by_batch_size


@tuned("cpu", classification.SoftmaxWithLoss, when=_has_usual_labels)
def softmax_with_loss(b: Builder, node: Node[classification.SoftmaxWithLoss]) -> None:
    (x, labels, *weights), (probabilities, loss) = node.inputs, node.outputs
    rows, columns = as_matrix(x.spec, node.op.axis)
    row_losses, tasks = b.scratch(rows), row_tasks(rows, columns)
    inputs = b.read(x), _targets(b, node.op, labels)
    b.launch(_softmax_losses, tasks, inputs, b.write(probabilities), row_losses, rows, columns)
    weighting = _weighting(b, node.op, labels, weights)
    b.launch(_weighted_mean, 1, row_losses, weighting, b.write(loss), rows)


@kernel
def _softmax_loss_gradient(
    task: Task,
    ys: F32,
    targets: Targets,
    weighting: Weighting,
    dloss: F32,
    dxs: F32,
    rows: int,
    columns: int,
) -> bool:
    labels, kept, even = targets.labels, 1 - targets.smoothing, targets.smoothing / columns
    common = _row_factor(weighting, rows) * dloss[0]
    start, end = share(task, rows, 1)
    for row in range(start, end):
        first = row * columns
        if _is_ignored(targets, row):
            for j in range(0, columns, WIDTH):
                store_some(dxs + first + j, splat(0), columns - j)
            continue
        factor = common * weighting.weights[row] if is_given(weighting.weights) else common
        for j in range(0, columns, WIDTH):
            error = load_some(ys + first + j, columns - j) - even
            if is_given(labels.distributions):
                error = error - kept * load_some(labels.distributions + first + j, columns - j)
            store_some(dxs + first + j, error * factor, columns - j)
        if is_given(labels.classes):
            label = _label_of(labels, row, columns)
            if label < 0:
                return False
            dxs[first + label] = (ys[first + label] - even - kept) * factor
    return True


@tuned("cpu", classification.SoftmaxWithLossGradient, when=_has_usual_labels)
def softmax_with_loss_gradient(
    b: Builder, node: Node[classification.SoftmaxWithLossGradient]
) -> None:
    x, labels, *weights, probabilities, dloss = node.inputs
    sizes = as_matrix(x.spec, node.op.axis)
    weighting = _weighting(b, node.op, labels, weights)
    inputs = b.read(probabilities), _targets(b, node.op, labels), weighting
    dx = b.write(node.outputs[0])
    b.launch(_softmax_loss_gradient, row_tasks(*sizes), inputs, b.read(dloss), dx, sizes)


@kernel
def _cross_entropy(
    task: Task, x: F32, labels: Labels, dy: F32, result: F32, rows: int, columns: int
) -> bool:
    """The losses; or, given `dy`, the entries of their gradient that are not zero."""
    for row in range(rows):
        label = _label_of(labels, row, columns)
        if label < 0:
            return False
        at = row * columns + label
        probability = LEAST_PROBABILITY if x[at] < LEAST_PROBABILITY else x[at]
        if is_given(dy):
            result[at] = -dy[row] / probability
        else:
            result[row] = -math.log(probability)
    return True


@tuned(
    "cpu",
    classification.LabelCrossEntropy,
    classification.LabelCrossEntropyGradient,
    when=_has_usual_labels,
)
def cross_entropy(b: Builder, node: Node[Any]) -> None:
    x, labels, *dy = node.inputs
    inputs = b.read(x), _labels(b, labels), b.read(dy[0]) if dy else None
    result = b.write(node.outputs[0])
    if dy:
        b.clear(result, x.size)
    b.launch(_cross_entropy, 1, inputs, result, batch_and_classes(x.spec))


@kernel
def _accuracy(
    task: Task, scores: F32, labels: Labels, top_k: int, result: F32, rows: int, columns: int
) -> None:
    hits = 0
    for row in range(rows):
        x, label = scores + row * columns, _label_of(labels, row, columns)
        if label >= 0 and not np.isnan(x[label]):
            ahead = 0
            for j in range(columns):
                ahead += x[j] >= x[label] if j < label else x[j] > x[label]
            hits += ahead < top_k
    result[0] = hits / rows


@tuned("cpu", classification.Accuracy, when=_has_usual_labels)
def accuracy(b: Builder, node: Node[classification.Accuracy]) -> None:
    scores, labels = node.inputs
    inputs = b.read(scores), _labels(b, labels), node.op.top_k
    b.launch(_accuracy, 1, inputs, b.write(node.outputs[0]), batch_and_classes(scores.spec))
