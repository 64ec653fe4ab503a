"""Sequences of unequal length, stored as their rows end to end and a list of their lengths."""

import numpy as np

from blobgraph.autograd import no_gradient, via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import BOOL, INT32, Array, DType, Result, Shape, Spec
from blobgraph.ops.common import expect_rank, expect_size
from blobgraph.proto.dtypes import is_float

_LONGEST = np.iinfo(np.int32).max


def checked_total(lengths: Array) -> int:
    """The sum of the lengths, once each is seen to be possible."""
    if lengths.size and (lengths.min() < 0 or lengths.max() > _LONGEST):
        at = int(((lengths < 0) | (lengths > _LONGEST)).argmax())
        raise Error(f"The length {lengths[at]}, at position {at}, must lie from 0 to {_LONGEST}.")
    return int(lengths.sum(dtype=np.int64))


def check_lengths(lengths: Array, count: int, things: str = "rows") -> None:
    if (total := checked_total(lengths)) != count:
        raise Error(f"The lengths add up to {total}, but there are {count} {things}.")


def starts_of(lengths: Array) -> Result:
    return np.cumsum(lengths, dtype=np.int64) - lengths


def positions_within(lengths: Array) -> Result:
    """For each row, how far into its sequence it lies."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def owners_of(lengths: Array) -> Result:
    """For each row, the number of its sequence."""
    return np.repeat(np.arange(len(lengths)), lengths)


def rows_in(starts: Array, lengths: Array) -> Result:
    """The numbers of the rows in these ranges, end to end."""
    return np.repeat(starts, lengths) + positions_within(lengths)


def full(shape: Shape, dtype: DType, value: float = 0) -> Array:
    """A new array of this value, or of empty strings, if its size is within the limits."""
    Spec(shape, dtype).check_limits()
    return np.full(shape, b"" if dtype.hasobject else np.array(value).astype(dtype), dtype)


def expect_sequences(data: Spec, lengths: Spec | None) -> None:
    expect_rank("The data", data, 1)
    if lengths is not None:
        expect_rank("The lengths", lengths, 1, 1)


class _FromLengths(Operator):
    """Gives a number for each row that the lengths describe."""

    gradient = no_gradient

    def infer(self, lengths: Spec) -> None:
        expect_rank("The lengths", lengths, 1, 1)

    def check_room(self, lengths: Array) -> None:
        Spec((checked_total(lengths),), INT32).check_limits()


class LengthsRangeFill(_FromLengths):
    """0, 1, ..., length - 1 for each length, end to end: [2, 3] gives [0, 1, 0, 1, 2]."""

    def run(self, lengths: Indices) -> Result:
        self.check_room(lengths)
        return positions_within(lengths).astype(INT32)


class LengthsToSegmentIds(_FromLengths):
    """Each sequence's number, as often as it is long: [2, 3] gives [0, 0, 1, 1, 1]."""

    def run(self, lengths: Indices) -> Result:
        self.check_room(lengths)
        return owners_of(lengths).astype(INT32)


class LengthsToWeights(_FromLengths):
    """A float for each row: the length of its sequence, to the power of minus `power`."""

    power: float = 0.5

    def run(self, lengths: Indices) -> Result:
        self.check_room(lengths)
        return np.repeat(lengths.astype(np.float32) ** -self.power, lengths)


class PackSegments(Operator):
    """Sequences side by side as [sequences, longest, ...], padded with zeros.

    `max_length` fixes the second size, and cuts longer sequences. With `pad_minf`, floats are
    padded with minus infinity. `presence` is False at the padding.
    """

    outputs = "packed presence?"
    max_length: int = -1
    pad_minf: bool = False
    return_presence_mask: bool = False
    gradient = via("UnpackSegments", "lengths dpacked -> ddata")

    def infer(self, lengths: Spec, data: Spec) -> Specs:
        expect_sequences(data, lengths)
        if self.max_length < 0:
            return None
        grid = lengths.size, self.max_length
        return data.with_shape(*grid, *data.shape[1:]), Spec(grid, BOOL)

    def run(self, lengths: Indices, data: Array) -> Arrays:
        check_lengths(lengths, len(data))
        width = int(lengths.max(initial=0)) if self.max_length < 0 else self.max_length
        padding = -np.inf if self.pad_minf and is_float(data.dtype) else 0
        packed = full((len(lengths), width, *data.shape[1:]), data.dtype, padding)
        presence = np.arange(width) < lengths[:, None]
        packed[presence] = data[positions_within(lengths) < width]
        return packed, presence


class UnpackSegments(Operator):
    """The reverse of PackSegments: the sequences end to end, without their padding.

    Give the `max_length` that they were packed with, if any.
    """

    outputs = "data"
    max_length: int = -1
    gradient = via("PackSegments", "lengths ddata -> dpacked")

    def infer(self, lengths: Spec, packed: Spec) -> None:
        expect_rank("The packed data", packed, 2)
        expect_rank("The lengths", lengths, 1, 1)
        expect_size("The lengths", lengths, packed.shape[0])
        require(
            self.max_length in (-1, packed.shape[1]),
            f"max_length={self.max_length}, but the data is padded to {packed.shape[1]}.",
        )

    def run(self, lengths: Indices, packed: Array) -> Result:
        checked_total(lengths)
        longest, width = lengths.max(initial=0), packed.shape[1]
        require(
            longest <= width or self.max_length >= 0,
            f"A length is {longest}, but the data is padded to {width}. If the sequences were "
            f"cut, say max_length={width}.",
        )
        return packed[np.arange(width) < lengths[:, None]]
