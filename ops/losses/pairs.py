"""Losses for pairs of things, with a value for each pair."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import Elementwise, expect_size
from blobgraph.ops.losses.classification import LEAST_PROBABILITY


class _Criterion(Operator):
    def infer(self, *inputs: Spec) -> Specs:
        for name, spec in zip(self.input_names, inputs):
            expect_size(f'"{name}", like "{self.input_names[0]}",', spec, inputs[0].size)
        return inputs[:2]


class _Cosine(_Criterion):
    margin: float = 0.0


class CosineEmbeddingCriterion(_Cosine):
    """1 - similarity where the label is 1, and elsewhere max(0, similarity - `margin`)."""

    gradient = via("CosineEmbeddingCriterionGradient", "similarity labels dy -> dsimilarity")

    def run(self, similarity: Floats, labels: Indices) -> Result:
        is_match = labels.reshape(similarity.shape) == 1
        return np.where(is_match, 1 - similarity, np.maximum(similarity - self.margin, 0))


class CosineEmbeddingCriterionGradient(_Cosine):
    def run(self, similarity: Floats, labels: Indices, dy: Floats) -> Result:
        is_match, dy = labels.reshape(similarity.shape) == 1, dy.reshape(similarity.shape)
        return np.where(is_match, -dy, np.where(similarity >= self.margin, dy, 0))


class _Ranking(_Criterion):
    margin: float = 1.0

    def signs(self, labels: Array, like: Array) -> Result:
        require(((labels == 1) | (labels == -1)).all(), "Each label must be 1 or -1.")
        return labels.astype(like.dtype).reshape(like.shape)

    def shortfall(self, a: Array, b: Array, labels: Array) -> Result:
        return self.margin - self.signs(labels, a) * (a - b.reshape(a.shape))


class MarginRankingCriterion(_Ranking):
    """max(0, `margin` - label * (a - b)). The label is 1 where a should be the greater, or -1."""

    gradient = via("MarginRankingCriterionGradient", "a b labels dy -> da db")

    def run(self, a: Floats, b: Floats, labels: Indices) -> Result:
        return np.maximum(self.shortfall(a, b, labels), 0)


class MarginRankingCriterionGradient(_Ranking):
    outputs = "da db"

    def run(self, a: Floats, b: Floats, labels: Indices, dy: Floats) -> Arrays:
        db = np.where(
            self.shortfall(a, b, labels) < 0, 0, self.signs(labels, a) * dy.reshape(a.shape)
        )
        return -db, db.reshape(b.shape)


def _log(p: Array) -> Result:
    return np.log(np.maximum(p, LEAST_PROBABILITY))


def _entropy(p: Array) -> Result:
    return -p * _log(p) - (1 - p) * _log(1 - p)


class BernoulliJSD(Elementwise):
    """The Jensen-Shannon divergence between coins with the chances p and q. q is a constant."""

    gradient = via("BernoulliJSDGradient", "dy p q -> dp")

    def run(self, p: Floats, q: Floats) -> Result:
        return _entropy((p + q) / 2) - (_entropy(p) + _entropy(q)) / 2


class BernoulliJSDGradient(Elementwise):
    def run(self, dy: Floats, p: Floats, q: Floats) -> Result:
        mean = (p + q) / 2
        return dy / 2 * (_log(p) - _log(1 - p) - _log(mean) + _log(1 - mean))
