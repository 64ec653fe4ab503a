"""Losses on classes, and accuracy. On an empty batch, a loss is zero."""

import math

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import (
    as_matrix,
    check_indices,
    expect_rank,
    expect_shape,
    expect_size,
)
from blobgraph.ops.math.sums import wide_sum
from blobgraph.ops.nn.softmax import log_softmax

LEAST_PROBABILITY = 1e-20  # keeps logarithms of probabilities finite


def expect_labels(labels: Spec, rows: int, classes: int) -> None:
    if labels.size != rows:
        is_one_hot = labels.size == rows * classes
        raise Error(
            f"There must be one label for each of the {rows} rows, but they are {labels}."
            + " For one-hot labels, feed labels.argmax(axis=1), or pass label_prob=1 to "
            "SoftmaxWithLoss." * is_one_hot
        )
    require(
        labels.dtype.kind == "i",
        f"The labels must be int32 or int64, not {labels.dtype}. Feed them with .astype(np.int32).",
    )


def at_labels(labels: Array, classes: int) -> tuple[Array, Array]:
    """The index of each row's labelled column."""
    check_indices("The label", labels, classes)
    return np.arange(labels.size), labels.ravel()


class _SoftmaxLoss(Operator):
    axis: int = 1
    scale: float = 1.0
    label_prob: bool = False
    average_by_batch_size: bool = False
    spatial: bool = False
    label_smoothing: float = 0.0
    ignore_index: int | None = None

    def check(self, x: Spec, labels: Spec, weights: Spec | None) -> None:
        require(not self.spatial, "For spatial=1, use SpatialSoftmaxWithLoss.")
        smoothing = self.label_smoothing
        require(0 <= smoothing <= 1, f"label_smoothing={smoothing:g} must lie from 0 to 1.")
        rows, classes = as_matrix(x, self.axis)
        if self.label_prob:
            require(
                self.ignore_index is None,
                "With label_prob no label is an index, so ignore_index cannot apply. Give the rows "
                "to ignore the weight zero.",
            )
            expect_size("With label_prob, the labels", labels, x.size)
            require(labels.dtype == x.dtype, f"With label_prob, the labels must be {x.dtype}.")
        else:
            expect_labels(labels, rows, classes)
        expect_size("The weights", weights, rows)

    def counted(self, rows: int, labels: Array) -> Array:
        """Whether each row takes part in the loss."""
        if self.ignore_index is None:
            return np.ones(rows, bool)
        return np.not_equal(labels.ravel().astype(np.int64), self.ignore_index)

    def at_labels(self, labels: Array, counted: Array, classes: int) -> tuple[Array, Array]:
        return at_labels(np.where(counted, labels.ravel(), 0), classes)

    def row_factors(self, counted: Array, weights: Array | None) -> Result:
        """What each row's loss counts for."""
        weights = np.where(counted, 1 if weights is None else weights.ravel(), 0).astype(np.float64)
        total = weights.sum()
        divisor = len(counted) if self.average_by_batch_size else total
        return weights * (self.scale / divisor if total > 0 else 0)


class SoftmaxWithLoss(_SoftmaxLoss):
    """The softmax of x, and `scale` times its mean cross-entropy with the labels.

    The labels are classes, or with `label_prob` distributions. Optional weights, one to a row,
    make it a weighted mean; with `average_by_batch_size` the sum is divided by the rows instead.
    Rows whose label is `ignore_index` have the weight zero, and if all do, the loss is zero.
    `label_smoothing` is the share of each label that is spread evenly over all classes.
    """

    outputs = "probabilities loss"

    def infer(self, x: Spec, labels: Spec, weights: Spec | None = None) -> Specs:
        self.check(x, labels, weights)
        return x, x.with_shape()

    def run(self, x: Floats, labels: Array, weights: Floats | None = None) -> Arrays:
        rows, classes = as_matrix(x, self.axis)
        logs, counted = log_softmax(x.reshape(rows, classes)), self.counted(rows, labels)
        if self.label_prob:
            labels = labels.reshape(rows, classes)
            sums_to_one = np.abs(labels.sum(axis=1) - 1) < 1e-3
            require(
                (labels >= 0).all() and sums_to_one.all(), "Each row of labels must sum to one."
            )
            losses = -(labels * np.maximum(logs, math.log(LEAST_PROBABILITY))).sum(axis=1)
        else:
            losses = -logs[self.at_labels(labels, counted, classes)]
        if smoothing := self.label_smoothing:
            mean_logs = logs.sum(axis=1, dtype=np.float64) / max(classes, 1)
            losses = (1 - smoothing) * losses - smoothing * mean_logs
        loss = wide_sum(np.where(counted, losses, 0) * self.row_factors(counted, weights))
        return np.exp(logs).reshape(x.shape), loss

    def gradient(self, g: Backward) -> None:
        wiring = "x.shape labels weights probabilities dloss"
        if not g.has_output_gradient(0):
            g.emit("SoftmaxWithLossGradient", f"{wiring} -> dx")
            return
        parts = [g.temporary(f"{self.input_names[0]}_{path}_grad") for path in ("loss", "softmax")]
        g.add("SoftmaxWithLossGradient", g.look_up(wiring), parts[:1])
        g.add("SoftmaxGradient", g.look_up("probabilities dprobabilities"), parts[1:])
        g.add("Sum", parts, [g.input_gradient(0)], inherit=False)


class SoftmaxWithLossGradient(_SoftmaxLoss):
    """Its inputs end with the probabilities and the loss's gradient; weights may precede them."""

    def infer(self, x: Spec, labels: Spec, *rest: Spec) -> Spec:
        *weights, probabilities, dloss = rest
        self.check(x, labels, weights[0] if weights else None)
        expect_shape("The probabilities", probabilities, x.shape)
        expect_size("The loss's gradient", dloss, 1)
        return x

    def run(
        self, x: Floats, labels: Array, a: Floats, b: Floats, c: Floats | None = None
    ) -> Result:
        weights, probabilities, dloss = (None, a, b) if c is None else (a, b, c)
        rows, classes = as_matrix(x, self.axis)
        counted, smoothing = self.counted(rows, labels), self.label_smoothing
        error = probabilities.reshape(rows, classes) - smoothing / max(classes, 1)
        if self.label_prob:
            error -= (1 - smoothing) * labels.reshape(rows, classes)
        else:
            error[self.at_labels(labels, counted, classes)] -= 1 - smoothing
        factors = self.row_factors(counted, weights) * dloss.item()
        return np.where(counted[:, None], error * factors[:, None], 0).reshape(x.shape)


def batch_and_classes(x: Shaped) -> tuple[int, int]:
    """A vector counts as one row."""
    expect_rank("x", x, 1)
    return as_matrix(x, min(1, x.ndim - 1))


class LabelCrossEntropy(Operator):
    """Minus the logarithm of each row's probability at its label."""

    def infer(self, x: Spec, labels: Spec) -> Spec:
        rows, classes = batch_and_classes(x)
        expect_labels(labels, rows, classes)
        return x.with_shape(rows)

    def run(self, x: Floats, labels: Array) -> Result:
        rows = x.reshape(batch_and_classes(x))
        return -np.log(np.maximum(rows[at_labels(labels, rows.shape[1])], LEAST_PROBABILITY))

    gradient = via("LabelCrossEntropyGradient", "x labels dy -> dx")


class LabelCrossEntropyGradient(Operator):
    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        expect_labels(labels, *batch_and_classes(x))
        expect_size("dy", dy, labels.size)
        return x

    def run(self, x: Floats, labels: Array, dy: Floats) -> Result:
        rows = x.reshape(batch_and_classes(x))
        dx, at = np.zeros_like(rows), at_labels(labels, rows.shape[1])
        dx[at] = -dy.ravel() / np.maximum(rows[at], LEAST_PROBABILITY)
        return dx.reshape(x.shape)


class Accuracy(Operator):
    """The share of rows whose label is among the `top_k` highest scores; NaN for no rows.

    Of equal scores the earlier ranks higher. A NaN at the label, or no such class, is a miss.
    """

    top_k: int = 1

    def infer(self, scores: Spec, labels: Spec) -> Spec:
        expect_rank("The scores", scores, 2)
        expect_labels(labels, *batch_and_classes(scores))
        require(self.top_k > 0, f"top_k={self.top_k} must be positive.")
        return Spec(())

    def run(self, scores: Floats, labels: Array) -> Result:
        rows, label = scores.reshape(batch_and_classes(scores)), labels.reshape(-1, 1)
        classes = np.arange(rows.shape[1])
        own = np.where(classes == label, rows, 0).sum(axis=1, keepdims=True)
        ahead = ((rows > own) | ((rows == own) & (classes < label))).sum(axis=1, keepdims=True)
        hits = (ahead < self.top_k) & (label >= 0) & (label < len(classes)) & ~np.isnan(own)
        return np.asarray(np.float32(hits.sum()) / np.float32(len(rows)))
