"""Softmax with its loss, cross-entropy and accuracy."""

from typing import Any

from blobgraph.backends.cuda.source import (
    MAX_THREADS,
    WARP,
    Grid,
    Kernel,
    Source,
    ceil_div,
    power_of_two,
)
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.common import as_matrix
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.math.sums import sum_all
from blobgraph.ops.losses.classification import (
    Accuracy,
    LabelCrossEntropy,
    LabelCrossEntropyGradient,
    SoftmaxWithLoss,
    SoftmaxWithLossGradient,
    batch_and_classes,
)
from blobgraph.sizes import smallest

_NARROW = Source(__file__, "classification.cu", Label="int")
_WIDE = Source(__file__, "classification.cu", Label="long long")
_BY_LABEL = {INT32: _NARROW, INT64: _WIDE, FLOAT32: _NARROW}


def _is_labelled(node: Node[Any]) -> bool:
    """Whether the second input holds labels of a usual type, and the others hold float32."""
    x, labels, *others = (value.spec.dtype for value in node.inputs)
    return labels in _BY_LABEL and all(dtype == FLOAT32 for dtype in (x, *others))


def _kernel(name: str, labels: Value) -> Kernel:
    return _BY_LABEL[labels.spec.dtype][name]


def _thread_groups(rows: int, classes: int) -> tuple[Grid, tuple[int, int, int]]:
    """The grid and the `Rows`, with about four classes to a thread."""
    group_size = smallest(power_of_two(ceil_div(classes, 4)), MAX_THREADS)
    grid = (
        Grid(rows, group_size)
        if group_size > WARP
        else Grid(ceil_div(rows * group_size, MAX_THREADS))
    )
    return grid, (rows, classes, group_size)


def _targets(
    b: Builder,
    op: SoftmaxWithLoss | SoftmaxWithLossGradient,
    rows: int,
    labels: Value,
    weights: Value | None = None,
) -> tuple[Any, ...]:
    """The arguments from `labels` to `averaging`, which the loss and its gradient share."""
    wanted = (None, b.read(labels)) if op.label_prob else (b.read(labels), None)
    labelling = op.label_smoothing, op.ignore_index or 0, op.ignore_index is not None
    averaging = op.scale, rows, op.average_by_batch_size
    shares = None if weights is None else b.read(weights)
    if op.ignore_index is not None:
        counted, kernel = b.scratch(rows), _kernel("counted_weights", labels)
        b.launch(kernel, Grid.over(rows), b.read(labels), labelling, shares, counted, rows)
        shares = counted
    if shares is None:
        return wanted, labelling, None, None, averaging
    total = b.scratch(1)
    sum_all(b, shares, total, rows)
    return wanted, labelling, shares, total, averaging


@on_gpu(SoftmaxWithLoss, when=_is_labelled)
def softmax_loss(b: Builder, node: Node[SoftmaxWithLoss]) -> None:
    (x, labels, *weights), (probabilities, loss) = node.inputs, node.outputs
    rows, classes = as_matrix(x.spec, node.op.axis)
    grid, groups = _thread_groups(rows, classes)
    losses = b.write(loss) if grid.blocks == 1 else b.scratch(grid.blocks)
    b.launch(
        _kernel("softmax_loss", labels),
        grid,
        b.read(x),
        _targets(b, node.op, rows, labels, *weights),
        b.write(probabilities) if probabilities.is_needed else None,
        losses,
        groups,
    )
    if grid.blocks > 1 and loss.is_needed:
        sum_all(b, losses, b.write(loss), grid.blocks)


@on_gpu(SoftmaxWithLossGradient, when=_is_labelled)
def softmax_loss_gradient(b: Builder, node: Node[SoftmaxWithLossGradient]) -> None:
    (x, labels, *weights, probabilities, dloss), (dx,) = node.inputs, node.outputs
    rows, classes = as_matrix(x.spec, node.op.axis)
    grid, groups = _thread_groups(rows, classes)
    b.launch(
        _kernel("softmax_loss_gradient", labels),
        grid,
        b.read(probabilities),
        _targets(b, node.op, rows, labels, *weights),
        b.read(dloss),
        b.write(dx),
        groups,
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
    (grid, groups), top_k = _thread_groups(rows, classes), smallest(node.op.top_k, classes)
    inputs, is_whole = tuple(map(b.read, node.inputs)), grid.blocks == 1
    hits, share = (b.write(y), 1 / rows) if is_whole else (b.scratch(grid.blocks), 1)
    b.launch(_kernel("top_hits", labels), grid, inputs, top_k, share, hits, groups)
    if not is_whole:
        sum_all(b, hits, b.write(y), grid.blocks, 1 / rows)
