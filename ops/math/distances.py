"""How alike each row of one tensor is to the same row of another."""

import math

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size
from blobgraph.ops.math.sums import narrowed

LEAST_SQUARED_LENGTH = 1e-12  # keeps the cosine of a zero vector finite


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:1]), math.prod(x.shape[1:]))


def _dots(a: Array, b: Array) -> Result:
    return np.multiply(_rows(a), _rows(b), dtype=np.float64).sum(axis=1)


def _scaled(x: Array, factors: Array) -> Array:
    """x with each row multiplied by its own factor."""
    return (_rows(x) * narrowed(factors, x).reshape(-1, 1)).reshape(x.shape)


class _Pairwise(Operator):
    def infer(self, a: Spec, b: Spec) -> Spec:
        expect_shape("b, like a,", b, a.shape)
        return a.with_shape(math.prod(a.shape[:1]))

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "a b dy -> da db")


class _PairwiseGradient(Operator):
    outputs = "da db"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> Specs:
        expect_shape("b, like a,", b, a.shape)
        expect_size("dy", dy, math.prod(a.shape[:1]))
        return a, b


class DotProduct(_Pairwise):
    """The dot product of each row of a with the same row of b."""

    def run(self, a: Floats, b: Floats) -> Result:
        return _dots(a, b)


class DotProductGradient(_PairwiseGradient):
    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        return _scaled(b, dy), _scaled(a, dy)


class _Padding(Operator):
    pad_value: float = 0.0
    replicate: bool = False

    def rows_spec(self, a: Spec, b: Spec) -> Spec:
        expect_rank("a", a, 1)
        expect_shape("b, with as many rows as a,", b, a.shape[:1] + b.shape[1:])
        short, long = sorted(math.prod(x.shape[1:]) for x in (a, b))
        require(
            not self.replicate or (short > 0 and long % short == 0),
            f"Rows of {short} cannot be repeated to fill rows of {long}.",
        )
        return a.with_shape(a.shape[0])

    def widened(self, x: Array, other: Array) -> Result:
        rows = _rows(x)
        lack = max(_rows(other).shape[1] - rows.shape[1], 0)
        if self.replicate:
            return np.tile(rows, (1, 1 + lack // rows.shape[1]))
        return np.pad(rows, [(0, 0), (0, lack)], constant_values=self.pad_value)

    def folded(self, wide: Array, x: Array) -> Result:
        """The gradient of x, from that of its widened rows."""
        count, width = _rows(x).shape
        if self.replicate:
            return wide.reshape(count, wide.shape[1] // width, width).sum(axis=1).reshape(x.shape)
        return wide[:, :width].reshape(x.shape)


class DotProductWithPadding(_Padding):
    """DotProduct, where the shorter rows are filled up with `pad_value`, or `replicate`d."""

    def infer(self, a: Spec, b: Spec) -> Spec:
        return self.rows_spec(a, b)

    def run(self, a: Floats, b: Floats) -> Result:
        return _dots(self.widened(a, b), self.widened(b, a))

    def gradient(self, g: Backward) -> None:
        settings = {"pad_value": self.pad_value, "replicate": self.replicate}
        g.emit("DotProductWithPaddingGradient", "a b dy -> da db", **settings)


class DotProductWithPaddingGradient(_Padding):
    outputs = "da db"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> Specs:
        expect_shape("dy", dy, self.rows_spec(a, b).shape)
        return a, b

    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        return [self.folded(_scaled(self.widened(y, x), dy), x) for x, y in ((a, b), (b, a))]


class L1Distance(_Pairwise):
    """The sum of |a - b| over each row."""

    def run(self, a: Floats, b: Floats) -> Result:
        return _rows(np.abs(a - b)).sum(axis=1, dtype=np.float64)


class L1DistanceGradient(_PairwiseGradient):
    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        da = _scaled(np.sign(a - b), dy)
        return da, -da


def _squared_lengths(x: Array) -> Result:
    return np.maximum(_dots(x, x), LEAST_SQUARED_LENGTH)


class CosineSimilarity(_Pairwise):
    """The cosine of the angle between each row of a and the same row of b; 0 for a zero row."""

    def run(self, a: Floats, b: Floats) -> Result:
        return _dots(a, b) / np.sqrt(_squared_lengths(a) * _squared_lengths(b))


class CosineSimilarityGradient(_PairwiseGradient):
    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        over_a, over_b = (1 / np.sqrt(_squared_lengths(x)) for x in (a, b))
        cosines, unit_a, unit_b = (
            _dots(a, b) * over_a * over_b,
            _scaled(a, over_a),
            _scaled(b, over_b),
        )
        da = _scaled(unit_b - _scaled(unit_a, cosines), dy.ravel() * over_a)
        return da, _scaled(unit_a - _scaled(unit_b, cosines), dy.ravel() * over_b)


class SquaredL2Distance(Operator):
    """Half the squared distance between each row of a and the same row of b."""

    def infer(self, a: Spec, b: Spec) -> Spec:
        expect_shape("b, like a,", b, a.shape)
        return a.with_shape(a.shape[0] if a.shape else 1)

    def run(self, a: Floats, b: Floats) -> Result:
        difference = np.atleast_1d(a - b)
        return (difference**2).sum(axis=tuple(range(1, difference.ndim))) / 2

    gradient = via("SquaredL2DistanceGradient", "a b dy -> da db")


class SquaredL2DistanceGradient(Operator):
    outputs = "da db"

    def infer(self, a: Spec, b: Spec, dy: Spec) -> Specs:
        expect_shape("b, like a,", b, a.shape)
        expect_size("dy", dy, a.shape[0] if a.shape else 1)
        return a, b

    def run(self, a: Floats, b: Floats, dy: Floats) -> Arrays:
        da = (a - b) * dy.reshape(a.shape[:1] + (1,) * (a.ndim - 1))
        return da, -da
