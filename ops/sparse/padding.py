"""Adding rows at the ends of sequences, and taking them off."""

import numpy as np

from blobgraph.autograd import Backward, no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Alike, Indices, Numbers
from blobgraph.graph.spec import INT32, INT64, Array, Result, Spec
from blobgraph.ops.common import check_indices, expect_rank, expect_shape
from blobgraph.ops.math.sums import wide_sum
from blobgraph.ops.sparse.lengths import (
    check_lengths,
    expect_sequences,
    full,
    positions_within,
    rows_in,
    starts_of,
)


class _AtEnds(Operator):
    """Without lengths, all the data is one sequence."""

    padding_width: int = 1
    end_padding_width: int = -1

    def widths(self) -> tuple[int, int]:
        before = self.padding_width
        after = before if self.end_padding_width < 0 else self.end_padding_width
        require(before >= 0 and before + after < 2**31, "The padding's width is out of range.")
        return before, after

    def checked(self, data: Array, lengths: Array | None, least: int = 0) -> Array:
        lengths = np.array([len(data)], INT32) if lengths is None else lengths
        check_lengths(lengths, len(data))
        require((lengths >= least).all(), f"A sequence is shorter than its padding of {least}.")
        return lengths

    def ends(self, lengths: Array) -> tuple[Array, Array]:
        """Which rows of padded sequences are the padding at the start, and which at the end."""
        (before, after), places = self.widths(), positions_within(lengths)
        return places < before, places >= np.repeat(lengths, lengths) - after

    def reverse(self, g: Backward, op_type: str) -> None:
        has_lengths = len(self.input_names) > 1
        require(
            len(self.output_names) > has_lengths, "Its gradient needs the lengths that it gives."
        )
        g.emit(op_type, f"dy {'new_lengths' * has_lengths} -> ddata")


class AddPadding(_AtEnds):
    """Each sequence with `padding_width` rows before it, and `end_padding_width` or as many after.

    Those rows are zeros, or `start`; and at the end `end`, if that is given too.
    """

    outputs = "y new_lengths?"

    def infer(self, data: Spec, lengths: Spec | None = None, *paddings: Spec) -> Specs:
        expect_sequences(data, lengths)
        for padding in paddings:
            expect_shape("The padding, like a row,", padding, data.shape[1:])
        lengths = lengths or Spec((1,), INT32)
        rows = data.shape[0] + sum(self.widths()) * lengths.size
        return data.with_shape(rows, *data.shape[1:]), lengths

    def run(
        self,
        data: Alike,
        lengths: Indices | None = None,
        start: Alike | None = None,
        end: Alike | None = None,
    ) -> Arrays:
        padded = self.checked(data, lengths).astype(np.int64) + sum(self.widths())
        y = full((int(padded.sum()), *data.shape[1:]), data.dtype)
        is_start, is_end = self.ends(padded)
        y[~(is_start | is_end)] = data
        if start is not None:
            y[is_start], y[is_end] = start, start if end is None else end
        return y, padded

    def gradient(self, g: Backward) -> None:
        self.reverse(g, "RemovePadding")
        if len(self.input_names) > 2:
            g.emit("GatherPadding", "dy new_lengths -> dstart dend")


class RemovePadding(_AtEnds):
    """The reverse of AddPadding."""

    outputs = "y new_lengths?"

    def infer(self, data: Spec, lengths: Spec | None = None) -> Specs:
        expect_sequences(data, lengths)
        lengths = lengths or Spec((1,), INT32)
        rows = data.shape[0] - sum(self.widths()) * lengths.size
        require(rows >= 0, f"The {data.shape[0]} rows are fewer than their padding.")
        return data.with_shape(rows, *data.shape[1:]), lengths

    def run(self, data: Array, lengths: Indices | None = None) -> Arrays:
        padded = self.checked(data, lengths, least=sum(self.widths()))
        is_start, is_end = self.ends(padded)
        return data[~(is_start | is_end)], padded.astype(np.int64) - sum(self.widths())

    def gradient(self, g: Backward) -> None:
        self.reverse(g, "AddPadding")


class GatherPadding(_AtEnds):
    """The sum of the rows that RemovePadding drops. With two outputs, one for each end.

    If both widths are zero, the sum is the int64 0.
    """

    outputs = "start end?"

    def infer(self, data: Spec, lengths: Spec | None = None) -> Specs:
        expect_sequences(data, lengths)
        return [data.with_shape(*data.shape[1:]) if self.gives_rows() else Spec((), INT64)] * 2

    def gives_rows(self) -> bool:
        return any(self.widths()) or self.definition.is_gradient_op

    def run(self, data: Numbers, lengths: Indices | None = None) -> Arrays:
        padded = self.checked(data, lengths, least=sum(self.widths()))
        start, end = (
            wide_sum(data[rows], 0 if self.gives_rows() else None) for rows in self.ends(padded)
        )
        return (start, end) if len(self.output_names) > 1 else (start + end,)


class LengthsPad(Operator):
    """The sequences end to end, each filled up to `target_length` rows with `padding_value`."""

    target_length: int
    padding_value: float = -1.0
    gradient = no_gradient

    def infer(self, data: Spec, lengths: Spec) -> Spec:
        expect_sequences(data, lengths)
        require(0 < self.target_length < 2**31, "target_length must be a positive int32.")
        return data.with_shape(lengths.size * self.target_length, *data.shape[1:])

    def run(self, data: Array, lengths: Indices) -> Result:
        check_lengths(lengths, len(data))
        check_indices("For target_length, the length", lengths, self.target_length + 1)
        shape = len(lengths) * self.target_length, *data.shape[1:]
        y = full(shape, data.dtype, self.padding_value)
        y[rows_in(np.arange(len(lengths)) * self.target_length, lengths)] = data
        return y


class PadEmptySamples(Operator):
    """The lengths, and data for them, with one row of zeros in each sequence that was empty."""

    outputs = "new_lengths padded*"
    gradient = no_gradient

    def infer(self, lengths: Spec, *data: Spec) -> None:
        expect_rank("The lengths", lengths, 1, 1)
        require(len(self.output_names) == 1 + len(data), "It needs an output for each input.")
        for rows in data:
            expect_rank("The data", rows, 1)

    def run(self, lengths: Indices, *data: Array) -> Arrays:
        results = [padded := np.maximum(lengths, 1)]
        for rows in data:
            check_lengths(lengths, len(rows))
            results.append(full((int(padded.sum()), *rows.shape[1:]), rows.dtype))
            results[-1][rows_in(starts_of(padded), lengths)] = rows
        return results
