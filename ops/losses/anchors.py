"""Detectron's losses for the classes of anchors and pixels. The label -1 means "ignore"."""

from typing import Literal

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices, Reals
from blobgraph.graph.spec import Array, DType, Result, Shape, Shaped, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape, expect_size
from blobgraph.ops.losses.boxes import ScaledLoss
from blobgraph.ops.math.sums import narrowed, wide_sum
from blobgraph.ops.nn.smooth_activations import sigmoid, softplus
from blobgraph.ops.nn.softmax import log_softmax

_TINY = float(np.finfo(np.float32).tiny)


class _Binary(ScaledLoss):
    normalize: bool = True

    def counted(self, labels: Array) -> tuple[Array, Result]:
        """Which labels count, and what the sum is divided by."""
        check_indices("The label", labels, 2, -1)
        counts = labels >= 0
        return counts, counts.sum() if self.normalize else 1


class SigmoidCrossEntropyLoss(_Binary):
    """`scale` times the summed cross-entropy of sigmoid(x) with labels that are 0, 1 or -1.

    Those of -1 are ignored. With `normalize`, it is divided by the number of the others.
    """

    def infer(self, x: Spec, labels: Spec) -> Spec:
        expect_size("The labels, like the logits,", labels, x.size)
        return x.with_shape()

    def run(self, x: Floats, labels: Indices) -> Result:
        labels = labels.reshape(x.shape)
        counts, amount = self.counted(labels)
        return self.loss(np.where(counts, softplus(np.where(labels == 1, -x, x)), 0), amount)

    gradient = via("SigmoidCrossEntropyLossGradient", "x labels dy -> dx")


class SigmoidCrossEntropyLossGradient(_Binary):
    def infer(self, x: Spec, labels: Spec, dy: Spec) -> Spec:
        expect_size("The labels, like the logits,", labels, x.size)
        expect_size("dy", dy, 1)
        return x

    def run(self, x: Floats, labels: Indices, dy: Floats) -> Result:
        labels = labels.reshape(x.shape)
        counts, amount = self.counted(labels)
        return self.loss_gradient(dy, np.where(counts, sigmoid(x) - (labels == 1), 0), amount)


class _Grouped(Operator):
    """On maps with `num_classes` channels for each anchor."""

    num_classes: int = 81
    order: Literal["NCHW"] = "NCHW"

    def grouped_shape(self, x: Shaped) -> Shape:
        """Anchors of all images, classes, pixels."""
        expect_rank("The map", x, 4, 4)
        images, channels, height, width = x.shape
        require(
            self.num_classes > 0 and channels % self.num_classes == 0,
            f"{channels} channels are no multiple of num_classes={self.num_classes}.",
        )
        return images * channels // self.num_classes, self.num_classes, height * width

    def grouped(self, x: Array) -> Array:
        return x.reshape(self.grouped_shape(x))


class GroupSpatialSoftmax(_Grouped):
    """The softmax over each run of `num_classes` channels, at every pixel."""

    def infer(self, x: Spec) -> Spec:
        self.grouped_shape(x)
        return x

    def run(self, x: Floats) -> Result:
        return np.exp(log_softmax(self.grouped(x))).reshape(x.shape)

    gradient = via("GroupSpatialSoftmaxGradient", "y dy -> dx")


class GroupSpatialSoftmaxGradient(_Grouped):
    def infer(self, y: Spec, dy: Spec) -> Spec:
        self.grouped_shape(y)
        expect_shape("dy", dy, y.shape)
        return y

    def run(self, y: Floats, dy: Floats) -> Result:
        means = wide_sum(self.grouped(y * dy), 1, keepdims=True)
        return y * (self.grouped(dy) - narrowed(means, y)).reshape(y.shape)


class _Focal(_Grouped, ScaledLoss):
    gamma: float = 1.0
    alpha: float = 0.25

    def check(self, x: Spec, labels: Spec, count: Spec, dy: Spec | None = None) -> None:
        anchors, _, pixels = self.grouped_shape(x)
        expect_size("The labels, one for each anchor,", labels, anchors * pixels)
        expect_size("The count", count, 1)
        expect_size("dy", dy, 1)

    def matches(self, x: Array, labels: Array, first: int) -> tuple[Array, Array]:
        """The labels beside the grouped map; and where they name a channel, from class `first`."""
        anchors, classes, pixels = self.grouped_shape(x)
        check_indices("The label", labels, first + classes, -1)
        labels = labels.reshape(anchors, 1, pixels)
        return labels, labels == np.arange(first, first + classes, dtype=np.int32)[:, None]

    def weights(self, is_positive: Array, labels: Array, dtype: DType) -> Result:
        alpha = np.array(self.alpha, dtype)
        return np.where(is_positive, alpha, np.array(1 - self.alpha, dtype)) * (labels >= 0)


class _SigmoidFocal(_Focal):
    num_classes: int = 80

    def signs_and_weights(self, x: Array, labels: Array) -> tuple[Array, Array]:
        """Logits times their signs are high where they are right."""
        labels, is_class = self.matches(x, labels, first=1)
        signs, weights = 2 * is_class.astype(x.dtype) - 1, self.weights(is_class, labels, x.dtype)
        return signs.reshape(x.shape), weights.reshape(x.shape)


class SigmoidFocalLoss(_SigmoidFocal):
    """RetinaNet's loss: `scale` times the sum of -w (1 - p)^gamma ln p, over max(count, 1).

    An anchor's channel c stands for the label c + 1. There p is sigmoid(x) and w is `alpha`; for
    other labels, both are one minus that. Anchors with the label -1 are ignored.
    """

    def infer(self, x: Spec, labels: Spec, count: Spec) -> Spec:
        self.check(x, labels, count)
        return x.with_shape()

    def run(self, x: Floats, labels: Indices, count: Reals) -> Result:
        signs, weights = self.signs_and_weights(x, labels)
        against = -signs * x
        return self.loss(weights * sigmoid(against) ** self.gamma * softplus(against), count)

    gradient = via("SigmoidFocalLossGradient", "x labels count dy -> dx")


class SigmoidFocalLossGradient(_SigmoidFocal):
    def infer(self, x: Spec, labels: Spec, count: Spec, dy: Spec) -> Spec:
        self.check(x, labels, count, dy)
        return x

    def run(self, x: Floats, labels: Indices, count: Reals, dy: Floats) -> Result:
        signs, weights = self.signs_and_weights(x, labels)
        against = -signs * x
        miss = sigmoid(against)
        slopes = miss**self.gamma * (self.gamma * (1 - miss) * softplus(against) + miss)
        return self.loss_gradient(dy, -signs * weights * slopes, count)


class _SoftmaxFocal(_Focal):
    def picked(self, probabilities: Array, labels: Array, is_class: Array) -> tuple[Array, Array]:
        """For each anchor, its label's probability p, and w (1 - p)^gamma."""
        p = np.maximum((probabilities * is_class).sum(axis=1, keepdims=True), _TINY)
        return p, self.weights(labels > 0, labels, p.dtype) * (1 - p) ** self.gamma


class SoftmaxFocalLoss(_SoftmaxFocal):
    """SigmoidFocalLoss with p as GroupSpatialSoftmax gives it for the label; and all p, flattened.

    w is 1 - `alpha` for the label 0, and `alpha` for the others.
    """

    outputs = "y probabilities"

    def infer(self, x: Spec, labels: Spec, count: Spec) -> Specs:
        self.check(x, labels, count)
        return x.with_shape(), x.with_shape(x.size)

    def run(self, x: Floats, labels: Indices, count: Reals) -> Arrays:
        probabilities = np.exp(log_softmax(self.grouped(x)))
        p, weights = self.picked(probabilities, *self.matches(x, labels, first=0))
        return self.loss(-weights * np.log(p), count), probabilities.ravel()

    gradient = via("SoftmaxFocalLossGradient", "x.shape labels count probabilities dy -> dx")


class SoftmaxFocalLossGradient(_SoftmaxFocal):
    def infer(self, x: Spec, labels: Spec, count: Spec, probabilities: Spec, dy: Spec) -> Spec:
        self.check(x, labels, count, dy)
        expect_size("The probabilities", probabilities, x.size)
        return x

    def run(
        self, x: Floats, labels: Indices, count: Reals, probabilities: Floats, dy: Floats
    ) -> Result:
        probabilities = probabilities.reshape(self.grouped_shape(x))
        labels, is_class = self.matches(x, labels, first=0)
        p, weights = self.picked(probabilities, labels, is_class)
        slopes = weights * (self.gamma * p * np.log(p) / np.maximum(1 - p, _TINY) - 1)
        return self.loss_gradient(dy, slopes * (is_class - probabilities), count).reshape(x.shape)
