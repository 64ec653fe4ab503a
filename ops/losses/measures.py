"""Measures of how good predictions are. No gradient flows through them."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.losses.classification import expect_labels
from blobgraph.ops.math.sums import wide_sum


class _Measure(Operator):
    gradient = no_gradient


class Perplexity(_Measure):
    """One over the geometric mean of the probabilities."""

    def infer(self, probabilities: Spec) -> Spec:
        return probabilities.with_shape()

    def run(self, probabilities: Floats) -> Result:
        return np.exp(-wide_sum(np.log(probabilities)) / max(probabilities.size, 1))


class MultiClassAccuracy(_Measure):
    """For each class, the share of its examples that score highest there, and their number."""

    outputs = "accuracies amounts"

    def infer(self, scores: Spec, labels: Spec) -> Specs:
        expect_rank("The scores", scores, 2, 2)
        require(scores.shape[1], "There must be at least one class.")
        expect_labels(labels, *scores.shape)
        return scores.with_shape(scores.shape[1]), Spec(scores.shape[1:], INT32)

    def run(self, scores: Floats, labels: Indices) -> Arrays:
        check_indices("The label", labels, scores.shape[1])
        classes = np.arange(scores.shape[1])
        is_best = scores == scores.max(axis=1, keepdims=True)
        guesses = np.where(is_best, classes, scores.shape[1]).min(axis=1, keepdims=True)
        is_member = labels.reshape(-1, 1) == classes
        amounts, hits = is_member.sum(axis=0), (is_member & (guesses == classes)).sum(axis=0)
        return hits.astype(scores.dtype) / np.maximum(amounts, 1).astype(scores.dtype), amounts


class APMeter(_Measure):
    """Each class's average precision, over the last `buffer_size` examples of all runs.

    The scores are [examples, classes], and the labels are 1 where an example has a class, or 0.
    """

    is_pure = False
    buffer_size: int = 1000

    def infer(self, scores: Spec, labels: Spec) -> Spec:
        require(self.buffer_size > 0, f"buffer_size={self.buffer_size} must be positive.")
        expect_rank("The scores", scores, 2, 2)
        expect_shape("The labels", labels, scores.shape)
        return scores.with_shape(scores.shape[1])

    def run(self, scores: Floats, labels: Indices) -> Result:
        check_indices("The label", labels, 2)
        new = np.stack([scores, labels])
        old = vars(self).get("_recent", new[:, :0])
        require(old.shape[2] == new.shape[2], f"Earlier runs had {old.shape[2]} classes.")
        self._recent: Array = np.concatenate([old, new], axis=1)[:, -self.buffer_size :]
        order = np.argsort(-self._recent[0], axis=0, kind="stable")
        truth = np.take_along_axis(self._recent[1], order, axis=0)
        precision = truth.cumsum(axis=0) / np.arange(1, len(truth) + 1)[:, None]
        return (precision * truth).sum(axis=0) / np.maximum(truth.sum(axis=0), 1)
