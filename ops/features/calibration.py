"""Mapping each column of a batch through a curve of its own."""

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size
from blobgraph.ops.features.buckets import check_sorted, sorted_runs

LEAST_BASE = 1e-6  # keeps Box and Cox's powers and logarithms finite


class BatchBoxCox(Operator):
    """((x + shift) ^ power - 1) / power, or log(x + shift) where the power is zero.

    Each column has its own power and shift. x + shift is at least 1e-6.
    """

    gradient = no_gradient

    def infer(self, x: Spec, powers: Spec, shifts: Spec) -> Spec:
        expect_rank("x", x, 1)
        for role, spec in (("The powers", powers), ("The shifts", shifts)):
            expect_size(role, spec, Spec(x.shape[1:]).size)
        return x

    def run(self, x: Floats, powers: Floats, shifts: Floats) -> Result:
        powers, shifts = powers.reshape(x.shape[1:]), shifts.reshape(x.shape[1:])
        logarithms = np.log(np.maximum(x + shifts, LEAST_BASE))
        return np.where(powers == 0, logarithms, np.expm1(logarithms * powers) / powers)


def _percentiles(x: Array, lengths: Array, values: Array, ranks: Array) -> Result:
    """`ranks` has a row for each known value: its rank from below, its own, and from above."""
    y = np.empty_like(x)
    for at, run in enumerate(sorted_runs("A column's values", values, lengths)):
        column, known, (below, own, above) = x[:, at], values[run], ranks[run].T
        require(len(known), "Each column needs at least one value.")
        right = known.searchsorted(column).clip(max=len(known) - 1)
        left = right - 1
        fraction = (column - known[left]) / (known[right] - known[left])
        y[:, at] = np.select(
            [column < known[0], column > known[-1], column == known[right]],
            [0, 1, own[right]],
            above[left] + fraction * (below[right] - above[left]),
        )
    return y


class Percentile(Operator):
    """Each element's rank, from 0 to 1, interpolated between rows (value, rank) of `table`.

    Column i of x has the next `lengths[i]` of those rows, whose values must ascend.
    """

    gradient = no_gradient

    def infer(self, x: Spec, table: Spec, lengths: Spec) -> Spec:
        expect_rank("x", x, 2, 2)
        expect_shape("The table", table, (table.size // 2, 2))
        expect_shape("The lengths", lengths, x.shape[1:])
        return x

    def run(self, x: Floats, table: Floats, lengths: Indices) -> Result:
        return _percentiles(x, lengths, table[:, 0], table[:, [1, 1, 1]])


class BisectPercentile(Operator):
    """Percentile, with the values `percentile_raw` and their ranks `percentile_mapping`.

    Between two values, the rank goes from the first's `percentile_upper` to the second's
    `percentile_lower`.
    """

    percentile_raw: tuple[float, ...]
    percentile_mapping: tuple[float, ...]
    percentile_lower: tuple[float, ...]
    percentile_upper: tuple[float, ...]
    lengths: tuple[int, ...]
    gradient = no_gradient

    def ranks(self) -> list[tuple[float, ...]]:
        return [self.percentile_lower, self.percentile_mapping, self.percentile_upper]

    def infer(self, x: Spec) -> Spec:
        expect_shape("x, with a column for each length,", x, (*x.shape[:1], len(self.lengths)))
        expect_rank("x", x, 2, 2)
        require(
            all(len(ranks) == len(self.percentile_raw) for ranks in self.ranks()),
            "The four lists of percentiles must be equally long.",
        )
        return x

    def run(self, x: Floats) -> Result:
        values, ranks = np.array(self.percentile_raw, x.dtype), np.array(self.ranks(), x.dtype)
        return _percentiles(x, np.array(self.lengths, np.int64), values, ranks.T)


class PiecewiseLinearTransform(Operator):
    """Each column of x, clipped to its `bounds`, times the slope of its piece, plus the intercept.

    A column has one bound more than pieces. The three lists, which have the first column's entries
    first, may be inputs instead. With `binary`, there is one curve for the last column, and a
    column before it is one minus that.
    """

    given_by_inputs = {"bounds": 1, "slopes": 2, "intercepts": 3}  # noqa: RUF012
    bounds: tuple[float, ...] = ()
    slopes: tuple[float, ...] = ()
    intercepts: tuple[float, ...] = ()
    binary: bool = False
    gradient = no_gradient

    def infer(self, x: Spec, *lists: Spec) -> Spec:
        require(len(lists) in (0, 3), "Give bounds, slopes and intercepts all as inputs, or none.")
        expect_rank("x", x, 2 - self.binary, 2)
        require(not self.binary or x.shape[1:] in ((), (1,), (2,)), "x has too many columns.")
        curves = self.curves(x)
        bounds, slopes, intercepts = [given.size for given in lists] or map(len, self.listed())
        require(
            curves and slopes % curves == 0 and 0 < slopes == intercepts == bounds - curves,
            f"Each of {curves} curves needs n + 1 bounds, n slopes and n intercepts, but in all "
            f"there are {bounds}, {slopes} and {intercepts}.",
        )
        return x

    def curves(self, x: Shaped) -> int:
        return 1 if self.binary else x.shape[1]

    def listed(self) -> list[tuple[float, ...]]:
        return [self.bounds, self.slopes, self.intercepts]

    def run(
        self,
        x: Floats,
        bounds: Floats | None = None,
        slopes: Floats | None = None,
        intercepts: Floats | None = None,
    ) -> Result:
        bounds, slopes, intercepts = (
            (np.array(own, x.dtype) if given is None else given).reshape(self.curves(x), -1)
            for given, own in zip((bounds, slopes, intercepts), self.listed())
        )
        check_sorted("A column's bounds", bounds)
        has_complement = self.binary and x.shape[1:] == (2,)
        columns = x[:, 1:] if has_complement else x.reshape(len(x), self.curves(x))
        clipped = np.minimum(np.maximum(columns[..., None], bounds[:, :1]), bounds[:, -1:])
        is_first = np.arange(slopes.shape[1]) == 0
        is_outside = ((clipped <= bounds[:, :-1]) & ~is_first) | (clipped > bounds[:, 1:])
        y = np.where(is_outside, 0, clipped * slopes + intercepts).sum(axis=-1)
        return np.concatenate([1 - y, y], axis=1) if has_complement else y.reshape(x.shape)
