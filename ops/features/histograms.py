"""How the values of tensors are distributed."""

import math
from typing import Literal

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import INT64, Array, Result, Spec
from blobgraph.ops.features.buckets import check_sorted

HEADROOM = 1e-4  # of the range, so that the largest value lies below the last edge


def _counts(values: Array, edges: Array) -> Result:
    """Of those below the first edge, of those from each edge up to the next, and of the rest."""
    return np.bincount(edges.searchsorted(values, "right"), minlength=len(edges) + 1)


def _pooled(tensors: tuple[Array, ...], magnitudes: bool = False) -> Result:
    values = np.concatenate([x.ravel() for x in tensors])
    return np.abs(values) if magnitudes else values


class _Describing(Operator):
    gradient = no_gradient


class Histogram(_Describing):
    """How many values of all inputs lie from each of the `bin_edges` up to the next."""

    bin_edges: tuple[float, ...]

    def infer(self, *inputs: Spec) -> Spec:
        require(len(self.bin_edges) > 1, "It needs at least two bin_edges.")
        check_sorted("bin_edges", np.array(self.bin_edges))
        return Spec((len(self.bin_edges) - 1,), INT64)

    def run(self, x: Floats, *more: Floats) -> Result:
        return _counts(_pooled((x, *more)), np.array(self.bin_edges))[1:-1]


class AccumulateHistogram(_Describing):
    """The counts of x in `num_buckets` equal buckets, and their sums over all runs so far.

    Two more counts, at the ends, are for what lies below `lower_bound` and from `upper_bound` on.
    """

    outputs = "counts totals"
    is_pure = False
    lower_bound: float = 0.0
    upper_bound: float = 1.0
    num_buckets: int = 1
    _totals = np.zeros(1, INT64)

    def infer(self, x: Spec) -> Specs:
        require(self.num_buckets > 0, f"num_buckets={self.num_buckets} must be positive.")
        require(
            -math.inf < self.lower_bound < self.upper_bound < math.inf,
            "lower_bound must be less than upper_bound, and both finite.",
        )
        return [Spec((self.num_buckets + 2,), INT64)] * 2

    def run(self, x: Floats) -> Arrays:
        edges = np.linspace(self.lower_bound, self.upper_bound, self.num_buckets + 1)
        counts = _counts(x.ravel(), edges.astype(x.dtype))
        self._totals = self._totals + counts
        return counts, self._totals.copy()


class SelfBinningHistogram(_Describing):
    """The edges of `num_bins` bins that span the values of all inputs, and the count from each on.

    Logarithmic bins start no lower than `logspace_start`, and the first also counts what lies
    below. With `abs`, the values' magnitudes are counted.
    """

    outputs = "edges counts"
    num_bins: int
    bin_spacing: Literal["linear", "logarithmic"] = "linear"
    logspace_start: float = 1e-24
    abs: bool = False

    def infer(self, *inputs: Spec) -> Specs:
        require(self.num_bins > 0, f"num_bins={self.num_bins} must be positive.")
        require(0 < self.logspace_start < math.inf, "logspace_start must be positive and finite.")
        return inputs[0].with_shape(self.num_bins + 1), Spec((self.num_bins + 1,), INT64)

    def run(self, x: Floats, *more: Floats) -> Arrays:
        values, is_linear = _pooled((x, *more), self.abs), self.bin_spacing == "linear"
        require(np.isfinite(values).all(), "The values must be finite.")
        span = np.array([values.min(), values.max()] if values.size else [0, 0], np.float64)
        low, high = span if is_linear or not values.size else span.clip(self.logspace_start)
        spaced = np.linspace if is_linear or low == high else np.geomspace
        edges = spaced(low, high + HEADROOM * (high - low), self.num_bins + 1).astype(x.dtype)
        inner = edges[1:-1] if low < high else edges[:0]
        return edges, np.pad(_counts(values, inner), (0, self.num_bins - len(inner)))


class Quantile(_Describing):
    """A value that the share `quantile` of all inputs' magnitudes does not exceed.

    It is found by halving their range, to the relative precision `tol`. With abs=False, the values
    keep their signs.
    """

    quantile: float
    abs: bool = True
    tol: float = 1e-3

    def infer(self, *inputs: Spec) -> Spec:
        require(0 <= self.quantile <= 1, f"quantile={self.quantile} must lie from 0 to 1.")
        require(self.tol > 0, f"tol={self.tol} must be positive.")
        require(any(x.size for x in inputs), "It needs at least one value.")
        return inputs[0].with_shape(1)

    def run(self, x: Floats, *more: Floats) -> Result:
        values = np.sort(_pooled((x, *more), self.abs))
        require(np.isfinite(values).all(), "The values must be finite.")
        wanted = math.ceil(np.float32(values.size) * np.float32(self.quantile))
        low, high = values[0], values[-1]
        if values.searchsorted(low, "right") >= wanted:
            return values[:1]
        while high - low > self.tol * (abs(low) + abs(high)):
            middle = low / 2 + high / 2
            if not low < middle < high:
                break
            if (count := values.searchsorted(middle, "right")) == wanted:
                return middle[None]
            low, high = (low, middle) if count > wanted else (middle, high)
        return high[None]
