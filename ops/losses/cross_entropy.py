"""Cross-entropies with soft labels, with logits, and over the pixels of an image."""

import math

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size
from blobgraph.ops.losses.classification import LEAST_PROBABILITY, batch_and_classes
from blobgraph.ops.math.sums import narrowed, wide_sum
from blobgraph.ops.nn.smooth_activations import sigmoid, softplus
from blobgraph.ops.nn.softmax import log_softmax
from blobgraph.ops.nn.windows import Ordered


def _check_soft_labels(x: Spec, labels: Spec) -> None:
    if labels.shape != x.shape:
        role = "Unless they are classes for LabelCrossEntropy, the labels"
        expect_shape(role, labels, batch_and_classes(x))


class CrossEntropy(Operator):
    """Minus the sum of labels · log(x) over each row, where both hold probabilities."""

    def infer(self, x: Spec, labels: Spec) -> Spec:
        _check_soft_labels(x, labels)
        return x.with_shape(batch_and_classes(x)[0])

    def run(self, x: Floats, labels: Floats) -> Result:
        require(((labels >= 0) & (labels <= 1)).all(), "The labels must lie from 0 to 1.")
        terms = labels.reshape(x.shape) * np.log(np.maximum(x, LEAST_PROBABILITY))
        return -terms.reshape(batch_and_classes(x)).sum(axis=1)

    gradient = via("CrossEntropyGradient", "x labels dy -> dx")


class CrossEntropyGradient(Operator):
    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        _check_soft_labels(x, labels)
        expect_size("dy", dy, batch_and_classes(x)[0])
        return x

    def run(self, x: Floats, labels: Floats, dy: Floats) -> Result:
        weighted = labels.reshape(batch_and_classes(x)) * dy.reshape(-1, 1)
        return -weighted.reshape(x.shape) / np.maximum(x, LEAST_PROBABILITY)


class MakeTwoClass(Operator):
    """Each probability x as the pair 1 - x and x, along a new last axis."""

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(*x.shape, 2)

    def run(self, x: Floats) -> Result:
        return np.stack([1 - x, x], axis=-1)

    gradient = via("MakeTwoClassGradient", "dy -> dx")


class MakeTwoClassGradient(Operator):
    def infer(self, dy: Spec) -> Spec:
        expect_shape("dy", dy, (*dy.shape[:-1], 2))
        return dy.with_shape(*dy.shape[:-1])

    def run(self, dy: Floats) -> Result:
        return dy[..., 1] - dy[..., 0]


class _WithLogits(Operator):
    def result(self, logits: Spec, *others: Spec) -> Spec:
        for other in others:
            expect_shape("Like the logits, the targets and any weights", other, logits.shape)
        return logits.with_shape(*logits.shape[:-1])

    def terms(self, logits: Array, targets: Array) -> Result:
        return (1 - targets) * softplus(logits) + targets * softplus(-logits)

    def slopes(self, logits: Array, targets: Array) -> Result:
        return sigmoid(logits) - targets

    def row_means(self, terms: Array) -> Result:
        rows = np.atleast_1d(terms)
        return rows.sum(axis=-1, dtype=np.float64) / max(rows.shape[-1], 1)

    def row_means_gradient(self, dy: Array, slopes: Array) -> Result:
        rows = np.atleast_1d(slopes)
        return (rows * dy[..., None] / max(rows.shape[-1], 1)).reshape(np.shape(slopes))


class _WithVariants(_WithLogits):
    log_D_trick: bool = False
    unjoined_lr_loss: bool = False

    def result(self, logits: Spec, *others: Spec) -> Spec:
        is_one_loss = not (self.log_D_trick and self.unjoined_lr_loss)
        require(is_one_loss, "Give log_D_trick or unjoined_lr_loss, not both.")
        return super().result(logits, *others)

    def terms(self, logits: Array, targets: Array) -> Result:
        if self.log_D_trick:
            return (2 * targets - 1) * softplus(-logits)
        if self.unjoined_lr_loss:
            return (1 - targets) * softplus(logits) - targets * logits
        return super().terms(logits, targets)

    def slopes(self, logits: Array, targets: Array) -> Result:
        if self.log_D_trick:
            return (1 - 2 * targets) * sigmoid(-logits)
        if self.unjoined_lr_loss:
            return (1 - targets) * sigmoid(logits) - targets
        return super().slopes(logits, targets)


class SigmoidCrossEntropyWithLogits(_WithVariants):
    """The cross-entropy of p = sigmoid(logits) with targets t, averaged over the last axis.

    With `log_D_trick`, each term is (1 - 2t) · log(p), as for the generator of a GAN. With
    `unjoined_lr_loss`, it is -t · logit - (1 - t) · log(1 - p).
    """

    def infer(self, logits: Spec, targets: Spec) -> Spec:
        return self.result(logits, targets)

    def run(self, logits: Floats, targets: Floats) -> Result:
        return self.row_means(self.terms(logits, targets))

    gradient = via("SigmoidCrossEntropyWithLogitsGradient", "dy logits targets -> dlogits")


class SigmoidCrossEntropyWithLogitsGradient(_WithVariants):
    def infer(self, dy: Spec, logits: Spec, targets: Spec) -> Spec:
        expect_shape("dy", dy, self.result(logits, targets).shape)
        return logits

    def run(self, dy: Floats, logits: Floats, targets: Floats) -> Result:
        return self.row_means_gradient(dy, self.slopes(logits, targets))


class WeightedSigmoidCrossEntropyWithLogits(_WithLogits):
    """SigmoidCrossEntropyWithLogits with each term multiplied by its weight."""

    def infer(self, logits: Spec, targets: Spec, weights: Spec) -> Spec:
        return self.result(logits, targets, weights)

    def run(self, logits: Floats, targets: Floats, weights: Floats) -> Result:
        return self.row_means(self.terms(logits, targets) * weights)

    gradient = via(
        "WeightedSigmoidCrossEntropyWithLogitsGradient", "dy logits targets weights -> dlogits"
    )


class WeightedSigmoidCrossEntropyWithLogitsGradient(_WithLogits):
    def infer(self, dy: Spec, logits: Spec, targets: Spec, weights: Spec) -> Spec:
        expect_shape("dy", dy, self.result(logits, targets, weights).shape)
        return logits

    def run(self, dy: Floats, logits: Floats, targets: Floats, weights: Floats) -> Result:
        return self.row_means_gradient(dy, self.slopes(logits, targets) * weights)


class _PerPixel(Ordered):
    scale: float = 1.0

    def pixels(self, x: Shaped) -> int:
        batch, _, image = self.split_shape(x)
        return batch * math.prod(image)

    def check(self, x: Spec, labels: Spec, *weights: Spec) -> None:
        expect_rank("x", x, 3)
        require(self.scale >= 0, f"scale={self.scale} must not be negative.")
        for tensor in (labels, *weights):
            expect_size("With one for each pixel, labels and weights", tensor, self.pixels(x))

    def rows(self, x: Array) -> Array:
        return self.channels_last(x).reshape(self.pixels(x), self.split_shape(x)[1])

    def from_rows(self, rows: Array, x: Array) -> Array:
        return self.in_order(rows.reshape(self.channels_last(x).shape))

    def counted(self, x: Array, labels: Array, weights: Array | None) -> tuple[Array, Array, Array]:
        """For each pixel's row: whether it counts, where its label is, and what it counts for."""
        classes = self.split_shape(x)[1]
        check_indices("The label", labels, classes, start=-1)
        labels = labels.reshape(self.pixels(x), 1)
        counts = labels >= 0
        shares = counts if weights is None else np.where(counts, weights.reshape(labels.shape), 0)
        total = shares.sum(dtype=np.float64)
        factors = narrowed(shares * np.where(total != 0, self.scale / total, 0), x)
        return counts, labels == np.arange(classes, dtype=np.int32), factors


class SpatialSoftmaxWithLoss(_PerPixel):
    """The softmax over each pixel's channels, and `scale` times its mean cross-entropy with the
    pixels' labels. The label -1 is ignored. Optional weights make it a weighted mean.
    """

    outputs = "probabilities loss"

    def infer(self, x: Spec, labels: Spec, *weights: Spec) -> Specs:
        self.check(x, labels, *weights)
        return x, x.with_shape()

    def run(self, x: Floats, labels: Indices, weights: Floats | None = None) -> Arrays:
        logs = log_softmax(self.rows(x))
        _, is_label, factors = self.counted(x, labels, weights)
        picked = np.where(is_label, logs, 0).sum(axis=1, keepdims=True)
        losses = -np.maximum(picked, math.log(LEAST_PROBABILITY))
        return self.from_rows(np.exp(logs), x), wide_sum(losses * factors)

    gradient = via(
        "SpatialSoftmaxWithLossGradient", "x.shape labels weights probabilities dloss -> dx"
    )


class SpatialSoftmaxWithLossGradient(_PerPixel):
    """Its inputs end with the probabilities and the loss's gradient; weights may precede them."""

    def infer(self, x: Spec, labels: Spec, *rest: Spec) -> Spec:
        *weights, probabilities, dloss = rest
        self.check(x, labels, *weights)
        expect_shape("The probabilities", probabilities, x.shape)
        expect_size("The loss's gradient", dloss, 1)
        return x

    def run(
        self, x: Floats, labels: Indices, a: Floats, b: Floats, c: Floats | None = None
    ) -> Result:
        weights, probabilities, dloss = (None, a, b) if c is None else (a, b, c)
        counts, is_label, factors = self.counted(x, labels, weights)
        slopes = (self.rows(probabilities) - is_label) * (factors * dloss.item())
        return self.from_rows(np.where(counts, slopes, 0), x)
