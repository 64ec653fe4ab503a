"""Detectron's losses for boxes, objectness and masks."""

from typing import Any

from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32, INT64
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.math.sums import parts_for, sum_all
from blobgraph.ops.losses.anchors import SigmoidCrossEntropyLoss, SigmoidCrossEntropyLossGradient
from blobgraph.ops.losses.boxes import SmoothL1Loss, SmoothL1LossGradient

_SOURCE = Source(__file__, "anchors.cu")


def _sum_terms(b: Builder, name: str, y: Buffer, count: int, *arguments: Any) -> None:
    parts = parts_for(count)
    sums = y if parts == 1 else b.scratch(parts)
    b.launch(_SOURCE[name], Grid(parts), arguments, sums, count)
    if parts > 1:
        sum_all(b, sums, y, parts)


def _regression(b: Builder, node: Node[SmoothL1Loss | SmoothL1LossGradient]) -> tuple[Any, ...]:
    return *map(b.read, node.inputs[:4]), node.op.beta, node.op.factor(node.inputs[0].shape[0])


@on_gpu(SmoothL1Loss)
def smooth_l1(b: Builder, node: Node[SmoothL1Loss]) -> None:
    x, (y,) = node.inputs[0], node.outputs
    _sum_terms(b, "smooth_l1", b.write(y), x.size, _regression(b, node))


@on_gpu(SmoothL1LossGradient)
def smooth_l1_gradient(b: Builder, node: Node[SmoothL1LossGradient]) -> None:
    dy, (dx,) = node.inputs[-1], node.outputs
    arguments = _regression(b, node), b.read(dy), b.write(dx), dx.size
    b.launch(_SOURCE["smooth_l1_gradient"], Grid.over(dx.size), arguments)


def _is_labelled(node: Node[Any]) -> bool:
    x, labels = (value.spec.dtype for value in node.inputs[:2])
    return x == FLOAT32 and labels in (INT32, INT64)


def _classification(
    b: Builder, node: Node[SigmoidCrossEntropyLoss | SigmoidCrossEntropyLossGradient]
) -> tuple[Any, ...]:
    x, labels = node.inputs[:2]
    listed, counted = (b.read(labels), labels.spec.dtype == INT64), None
    if node.op.normalize:
        counted = b.scratch(1)
        _sum_terms(b, "count_labels", counted, x.size, listed, 1)
    return b.read(x), listed, counted, node.op.scale


@on_gpu(SigmoidCrossEntropyLoss, when=_is_labelled)
def sigmoid_loss(b: Builder, node: Node[SigmoidCrossEntropyLoss]) -> None:
    x, (y,) = node.inputs[0], node.outputs
    _sum_terms(b, "sigmoid_loss", b.write(y), x.size, _classification(b, node))


@on_gpu(SigmoidCrossEntropyLossGradient, when=_is_labelled)
def sigmoid_loss_gradient(b: Builder, node: Node[SigmoidCrossEntropyLossGradient]) -> None:
    dy, (dx,) = node.inputs[-1], node.outputs
    arguments = _classification(b, node), b.read(dy), b.write(dx), dx.size
    b.launch(_SOURCE["sigmoid_loss_gradient"], Grid.over(dx.size), arguments)
