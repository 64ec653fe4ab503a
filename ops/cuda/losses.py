"""Softmax, cross-entropy and accuracy."""

from typing import Any

from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.activations import Softmax, SoftmaxGradient
from blobgraph.ops.common import as_matrix
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.cuda.sums import sum_channels
from blobgraph.ops.losses import (
    Accuracy,
    LabelCrossEntropy,
    LabelCrossEntropyGradient,
    SoftmaxWithLoss,
    SoftmaxWithLossGradient,
    batch_and_classes,
)
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cuda.source import Grid, Kernel, Source
from blobgraph.runtime.trace import Node, Value

_NARROW = Source(__file__, "losses.cu", Label="int")
_WIDE = Source(__file__, "losses.cu", Label="long long")
_BY_LABEL = {INT32: _NARROW, INT64: _WIDE, FLOAT32: _NARROW}


def _is_labelled(node: Node[Any]) -> bool:
    """Whether the second input holds labels of a usual type, and the others hold float32."""
    x, labels, *others = (value.spec.dtype for value in node.inputs)
    return labels in _BY_LABEL and all(dtype == FLOAT32 for dtype in (x, *others))


def _kernel(name: str, labels: Value) -> Kernel:
    return _BY_LABEL[labels.spec.dtype][name]


@on_gpu(Softmax, SoftmaxGradient)
def softmax(b: Builder, node: Node[Softmax | SoftmaxGradient]) -> None:
    kernel = _NARROW["softmax" if isinstance(node.op, Softmax) else "softmax_gradient"]
    inputs, (y,) = tuple(map(b.read, node.inputs)), node.outputs
    rows, classes = as_matrix(y.spec, node.op.axis)
    b.launch(kernel, Grid.by_rows(rows, classes), inputs, write_over(b, y, *node.inputs), classes)


def _targets(
    b: Builder,
    op: SoftmaxWithLoss | SoftmaxWithLossGradient,
    rows: int,
    labels: Value,
    weights: Value | None = None,
) -> tuple[Any, ...]:
    """The arguments from `labels` to `averaging`, which the loss and its gradient share."""
    wanted = (None, b.read(labels)) if op.label_prob else (b.read(labels), None)
    averaging = op.scale, rows, op.average_by_batch_size
    if weights is None:
        return wanted, None, None, averaging
    total = b.scratch(1)
    sum_channels(b, b.read(weights), total, rows, 1, 1)
    return wanted, b.read(weights), total, averaging


@on_gpu(SoftmaxWithLoss, when=_is_labelled)
def softmax_loss(b: Builder, node: Node[SoftmaxWithLoss]) -> None:
    (x, labels, *weights), (probabilities, loss) = node.inputs, node.outputs
    rows, classes = as_matrix(x.spec, node.op.axis)
    losses = b.scratch(rows)
    b.launch(
        _kernel("softmax_loss", labels),
        Grid.by_rows(rows, classes),
        b.read(x),
        _targets(b, node.op, rows, labels, *weights),
        b.write(probabilities) if probabilities.is_needed else None,
        losses,
        classes,
    )
    if loss.is_needed:
        sum_channels(b, losses, b.write(loss), rows, 1, 1)


@on_gpu(SoftmaxWithLossGradient, when=_is_labelled)
def softmax_loss_gradient(b: Builder, node: Node[SoftmaxWithLossGradient]) -> None:
    (x, labels, *weights, probabilities, dloss), (dx,) = node.inputs, node.outputs
    rows, classes = as_matrix(x.spec, node.op.axis)
    b.launch(
        _kernel("softmax_loss_gradient", labels),
        Grid.by_rows(rows, classes),
        b.read(probabilities),
        _targets(b, node.op, rows, labels, *weights),
        b.read(dloss),
        b.write(dx),
        classes,
    )


@on_gpu(LabelCrossEntropy, LabelCrossEntropyGradient, when=_is_labelled)
def cross_entropy(b: Builder, node: Node[LabelCrossEntropy | LabelCrossEntropyGradient]) -> None:
    name = "cross_entropy" if isinstance(node.op, LabelCrossEntropy) else "cross_entropy_gradient"
    (x, labels, *_), (y,) = node.inputs, node.outputs
    inputs, sizes = tuple(map(b.read, node.inputs)), batch_and_classes(x.spec)
    b.launch(_kernel(name, labels), Grid.over(y.size), inputs, b.write(y), sizes)


@on_gpu(Accuracy, when=_is_labelled)
def accuracy(b: Builder, node: Node[Accuracy]) -> None:
    (scores, labels), (y,) = node.inputs, node.outputs
    rows, classes = batch_and_classes(scores.spec)
    hits, grid, top_k = b.scratch(rows), Grid.by_rows(rows, classes), min(node.op.top_k, classes)
    b.launch(_kernel("top_hits", labels), grid, *map(b.read, node.inputs), hits, classes, top_k)
    sum_channels(b, hits, b.write(y), rows, 1, 1, factor=1 / rows)
