"""Repeating, picking, packing and reversing whole sequences."""

import numpy as np

from blobgraph.autograd import no_gradient, via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT32, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.sparse.lengths import (
    check_lengths,
    checked_total,
    expect_sequences,
    full,
    owners_of,
    positions_within,
    rows_in,
    starts_of,
)


class LengthsTile(Operator):
    """Each row of the data, as often as its length says."""

    gradient = via("LengthsSum", "dy lengths -> ddata")

    def infer(self, data: Spec, lengths: Spec) -> None:
        expect_rank("The data", data, 1)
        expect_shape("The lengths", lengths, data.shape[:1])

    def run(self, data: Array, lengths: Indices) -> Result:
        Spec((checked_total(lengths), *data.shape[1:]), data.dtype).check_limits()
        return np.repeat(data, lengths, axis=0)


class LengthsGather(Operator):
    """The sequences at `indices`, end to end."""

    def infer(self, data: Spec, lengths: Spec, indices: Spec) -> None:
        expect_sequences(data, lengths)
        expect_rank("The indices", indices, 1, 1)

    def run(self, data: Array, lengths: Indices, indices: Indices) -> Result:
        check_lengths(lengths, len(data))
        check_indices("The index", indices, len(lengths))
        return data[rows_in(starts_of(lengths)[indices], lengths[indices])]


class PackRNNSequence(Operator):
    """Sequences side by side as [longest, sequences, ...], padded with zeros.

    With `like`, there are as many steps as that has.
    """

    gradient = via("UnpackRNNSequence", "dy lengths -> ddata")

    def infer(self, data: Spec, lengths: Spec, like: Spec | None = None) -> None:
        expect_sequences(data, lengths)
        expect_rank("`like`", like or data, 1)

    def run(self, data: Array, lengths: Indices, like: Array | None = None) -> Result:
        check_lengths(lengths, len(data))
        steps = int(lengths.max(initial=0)) if like is None else len(like)
        check_indices("The length", lengths, steps + 1)
        packed = full((steps, len(lengths), *data.shape[1:]), data.dtype)
        packed[positions_within(lengths), owners_of(lengths)] = data
        return packed


class UnpackRNNSequence(Operator):
    """The reverse of PackRNNSequence: the sequences end to end, without their padding."""

    def infer(self, packed: Spec, lengths: Spec) -> None:
        expect_rank("The packed data", packed, 2)
        expect_shape("The lengths", lengths, packed.shape[1:2])

    def run(self, packed: Array, lengths: Indices) -> Result:
        check_indices("The length", lengths, len(packed) + 1)
        return packed[positions_within(lengths), owners_of(lengths)]

    gradient = via("PackRNNSequence", "dy lengths packed.shape -> dpacked")


class ReversePackedSegs(Operator):
    """data[steps, batch, ...] with the first `lengths[i]` steps of example i back to front."""

    gradient = via("ReversePackedSegs", "dy lengths -> ddata")

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        expect_rank("The data", data, 2)
        expect_shape("The lengths", lengths, data.shape[1:2])
        return data

    def run(self, data: Array, lengths: Indices) -> Result:
        check_indices("The length", lengths, len(data) + 1)
        steps = np.arange(len(data))[:, None]
        return data[np.where(steps < lengths, lengths - 1 - steps, steps), np.arange(len(lengths))]


class _InRanges(Operator):
    gradient = no_gradient

    def expect_ranges(self, data: Spec, ranges: Spec) -> None:
        expect_rank("The data", data, 1, 1)
        expect_rank("The ranges", ranges, 3, 3)
        expect_shape("The ranges, of a start and a length,", ranges, (*ranges.shape[:2], 2))

    def bounds(self, data: Array, ranges: Array) -> tuple[Array, Array]:
        starts, lengths = ranges[..., 0].astype(np.int64), ranges[..., 1].astype(np.int64)
        check_indices("A range's length", lengths, len(data) + 1)
        check_indices("A range's start", starts, len(data) + 1)
        check_indices("A range's end", starts + lengths, len(data) + 1)
        return starts, lengths


class GatherRanges(_InRanges):
    """The values in the ranges [examples, ranges, (start, length)], and each example's count."""

    outputs = "y lengths"

    def infer(self, data: Spec, ranges: Spec) -> None:
        self.expect_ranges(data, ranges)

    def run(self, data: Array, ranges: Indices) -> Arrays:
        starts, lengths = self.bounds(data, ranges)
        return data[rows_in(starts.ravel(), lengths.ravel())], lengths.sum(axis=1).astype(INT32)


class GatherRangesToDense(_InRanges):
    """GatherRanges, with an output [examples, lengths[i]] for the i-th range of all examples.

    `keys` sort the values within each range. A range that is empty, or has another length, gives
    zeros. It is an error if these exceed `max_empty_ratio` or `max_mismatched_ratio` of the
    examples of all runs so far, which count as at least `min_observation`.
    """

    outputs = "y more*"
    is_pure = False
    lengths: tuple[int, ...]
    min_observation: int = 10000
    max_mismatched_ratio: float = 0.01
    max_empty_ratio: float = 1.0
    _examples, _empty, _mismatched = 0, np.zeros(1), np.zeros(1)

    def infer(self, data: Spec, ranges: Spec, keys: Spec | None = None) -> Specs:
        self.expect_ranges(data, ranges)
        expect_shape("The keys", keys, data.shape)
        require(
            len(self.lengths) == len(self.output_names) == ranges.shape[1],
            f"It needs an output and a length for each of an example's {ranges.shape[1]} ranges.",
        )
        require(min(self.lengths) > 0, "`lengths` must be positive.")
        return [data.with_shape(ranges.shape[0], length) for length in self.lengths]

    def observe(self, lengths: Array) -> None:
        self._examples += len(lengths)
        self._empty = self._empty + (lengths == 0).sum(axis=0)
        self._mismatched = self._mismatched + ((lengths != self.lengths) & (lengths > 0)).sum(0)
        for kind, counts in (("empty", self._empty), ("mismatched", self._mismatched)):
            limit = getattr(self, f"max_{kind}_ratio")
            require(
                counts.max() <= limit * max(self._examples, self.min_observation),
                f"{counts.max():.0f} of {self._examples} ranges for output {counts.argmax()} were "
                f"{kind}, which is more than max_{kind}_ratio={limit:.3g} allows.",
            )

    def run(self, data: Array, ranges: Indices, keys: Indices | None = None) -> Arrays:
        starts, lengths = self.bounds(data, ranges)
        self.observe(lengths)
        results = [full((len(ranges), length), data.dtype) for length in self.lengths]
        for at, y in enumerate(results):
            fits = lengths[:, at] == y.shape[1]
            if fits.any():
                picks = starts[fits, at, None] + np.arange(y.shape[1])
                if keys is not None:
                    picks = picks[:, :1] + np.argsort(keys[picks], axis=1, kind="stable")
                y[fits] = data[picks]
        return results
