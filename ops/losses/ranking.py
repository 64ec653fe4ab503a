"""Losses for the order that scores give to the items of each session.

The first `lengths[0]` items make up the first session, and so on.
"""

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.ops.nn.smooth_activations import sigmoid, softplus
from blobgraph.ops.sparse.lengths import (
    check_lengths,
    owners_of,
    positions_within,
    rows_in,
    starts_of,
)

LEAST_IDEAL_GAIN = 1e-5  # keeps the quotient by it finite
LEAST_RELEVANCE = 1e-6  # below this sum, a session has nothing to rank


def _losses_spec(scores: Spec, labels: Spec, lengths: Spec | None) -> Spec:
    expect_rank("The scores", scores, 1)
    for role, spec in (("The scores", scores), ("The labels", labels)):
        expect_size(f"{role}, with one for each item,", spec, scores.shape[0])
    if lengths is not None:
        expect_rank("The lengths", lengths, 1, 1)
    return scores.with_shape(1 if lengths is None else lengths.size)


class _Pairs:
    """All pairs of items within a session in which the `better` has the greater label."""

    def __init__(self, scores: Array, labels: Array, lengths: Array | None) -> None:
        self.lengths = np.array([scores.size]) if lengths is None else lengths
        check_lengths(self.lengths, scores.size, "items")
        self.sessions = owners_of(self.lengths)
        peers = self.lengths[self.sessions]
        first, second = owners_of(peers), rows_in(starts_of(self.lengths)[self.sessions], peers)
        is_ordered = labels.ravel()[first] > labels.ravel()[second]
        self.better, self.worse = first[is_ordered], second[is_ordered]
        self.owners = self.sessions[self.better]
        self.errors = scores.ravel()[self.worse] - scores.ravel()[self.better]

    def totals(self, owners: Array, values: Array | None = None) -> Result:
        return np.bincount(owners, values, len(self.lengths))

    def even_weights(self) -> Result:
        return 1 / self.totals(self.owners)[self.owners]

    def loss(self, weights: Array) -> Result:
        """Each session's weighted logistic loss."""
        return self.totals(self.owners, weights * softplus(self.errors))

    def slopes(self, weights: Array) -> Result:
        """The gradient of `loss` for each item's score."""
        pulls, count = weights * sigmoid(self.errors), len(self.sessions)
        return np.bincount(self.worse, pulls, count) - np.bincount(self.better, pulls, count)

    def discounts(self, values: Array) -> Result:
        """1 / log2(1 + rank) for each item, where the greatest value has the rank 1."""
        ranks = np.empty(len(self.sessions))
        ranks[np.lexsort((-values, self.sessions))] = positions_within(self.lengths) + 1
        return 1 / np.log2(1 + ranks)


class PairWiseLoss(Operator):
    """Each session's mean of log(1 + exp(b - a)), over the scores a and b where a's label is
    the greater. Without lengths, all items are one session.
    """

    gradient = via("PairWiseLossGradient", "scores labels dy lengths -> dscores")

    def infer(self, scores: Spec, labels: Spec, lengths: Spec | None = None) -> Spec:
        return _losses_spec(scores, labels, lengths)

    def run(self, scores: Floats, labels: Floats, lengths: Indices | None = None) -> Result:
        pairs = _Pairs(scores, labels, lengths)
        return pairs.loss(pairs.even_weights())


class PairWiseLossGradient(Operator):
    def infer(self, scores: Spec, labels: Spec, dy: Spec, lengths: Spec | None = None) -> Spec:
        expect_size("dy", dy, _losses_spec(scores, labels, lengths).size)
        return scores

    def run(
        self, scores: Floats, labels: Floats, dy: Floats, lengths: Indices | None = None
    ) -> Result:
        pairs = _Pairs(scores, labels, lengths)
        return pairs.slopes(pairs.even_weights() * dy.ravel()[pairs.owners]).reshape(scores.shape)


class LambdaRankNdcg(Operator):
    """LambdaRank (Burges et al., 2006): each session's loss, and its slope for each score.

    A pair's logistic loss is weighted by how much swapping it changes the discounted gain, where
    the gain is 2 ^ relevance. `use_idcg_normalization` divides by that of the ideal order.
    With `use_ndcg_as_loss`, the loss is instead the gain that the order misses, and with
    use_exp_gain=False as well, the gain is the relevance itself. As in Caffe2, the loss counts
    each pair twice, and the slopes, which are its gradient, once.
    """

    outputs = "loss slopes"
    use_ndcg_as_loss: bool = False
    use_idcg_normalization: bool = True
    use_exp_gain: bool = True

    def infer(self, scores: Spec, relevance: Spec, lengths: Spec) -> Specs:
        return _losses_spec(scores, relevance, lengths), scores.with_shape(scores.size)

    def run(self, scores: Floats, relevance: Floats, lengths: Indices) -> Arrays:
        scores, relevance = scores.ravel(), relevance.ravel().astype(np.float64)
        pairs = _Pairs(scores, relevance, lengths)
        gains = relevance if self.use_ndcg_as_loss and not self.use_exp_gain else 2**relevance
        discounts = pairs.discounts(scores)
        ideal = pairs.totals(pairs.sessions, gains * pairs.discounts(relevance))
        factors = pairs.totals(pairs.sessions, np.abs(relevance)) >= LEAST_RELEVANCE
        if self.use_idcg_normalization:
            factors = factors / np.maximum(ideal, LEAST_IDEAL_GAIN)
        gaps = [values[pairs.better] - values[pairs.worse] for values in (gains, discounts)]
        weights = np.abs(gaps[0] * gaps[1]) * factors[pairs.owners]
        missed = (ideal - pairs.totals(pairs.sessions, gains * discounts)) * factors
        return missed if self.use_ndcg_as_loss else 2 * pairs.loss(weights), pairs.slopes(weights)

    def gradient(self, g: Backward) -> None:
        g.emit("LambdaRankNdcgGradient", "scores.shape lengths slopes dloss -> dscores")


class LambdaRankNdcgGradient(Operator):
    def infer(self, scores: Spec, lengths: Spec, slopes: Spec, dloss: Spec) -> Spec:
        expect_size("dloss", dloss, _losses_spec(scores, slopes, lengths).size)
        return scores

    def run(self, scores: Floats, lengths: Indices, slopes: Floats, dloss: Floats) -> Result:
        check_lengths(lengths, scores.size, "items")
        return (slopes.ravel() * np.repeat(dloss, lengths)).reshape(scores.shape)
