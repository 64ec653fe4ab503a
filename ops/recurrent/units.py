"""The elementwise parts of LSTM and GRU cells."""

from typing import ClassVar

import numpy as np

from blobgraph.autograd import Backward
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size
from blobgraph.ops.nn.smooth_activations import sigmoid


class _Unit(Operator):
    gate_count: ClassVar[int]
    drop_states: bool = False
    sequence_lengths: bool = True

    def check(self, states: list[Spec], gates: Spec, clock: tuple[Spec, ...]) -> None:
        require(
            len(clock) == 1 + self.sequence_lengths and all(c.dtype.kind == "i" for c in clock),
            "After the gates, it takes the sequences' lengths and the timestep, which are "
            "integers. With sequence_lengths=0, it takes only the timestep.",
        )
        expect_rank("The state", states[0], 3, 3)
        _, batch, width = states[0].shape
        for state in states:
            expect_shape("Each state and its gradient", state, (1, batch, width))
            require(
                state.dtype == gates.dtype, f"Its states must be {gates.dtype}, like the gates."
            )
        expect_shape("The gates", gates, (1, batch, self.gate_count * width))
        expect_size("The timestep", clock[-1], 1)
        if self.sequence_lengths:
            expect_size("The lengths", clock[0], batch)

    def split(self, gates: Array) -> list[Array]:
        width = gates.shape[2] // self.gate_count
        return [gates[:, :, at * width : (at + 1) * width] for at in range(self.gate_count)]

    def until_end(self, clock: Arrays, value: Array, held: Array | None = None) -> Result:
        """`value` for the sequences that go on. Those that have ended get `held`, or else zeros."""
        if not self.sequence_lengths:
            return value
        lengths, timestep = clock
        goes_on = timestep.reshape(1, 1, 1) < lengths.reshape(1, lengths.size, 1)
        return np.where(goes_on, value, 0 if held is None or self.drop_states else held)

    def add_gradient(self, g: Backward) -> None:
        inputs, outputs = range(len(self.input_names)), range(len(self.output_names))
        g.add(
            f"{self.definition.type}Gradient",
            [*map(g.input, inputs), *map(g.output, outputs), *map(g.output_gradient, outputs)],
            [g.input_gradient(at) for at in range(len(outputs) + 1)],
        )


class _Lstm(_Unit):
    gate_count = 4
    forget_bias: float = 0.0

    def activations(self, gates: Array) -> tuple[Array, Array, Array, Array]:
        i, f, o, g = self.split(gates)
        return sigmoid(i), sigmoid(f + self.forget_bias), sigmoid(o), np.tanh(g)


class LSTMUnit(_Lstm):
    """The new states of an LSTM, which are [1, batch, width]. The gates are, in this order, those
    for input, forgetting and output, and the candidate.

    `clock` is the sequences' lengths, if `sequence_lengths`, and the timestep. A sequence that has
    ended keeps its states, or with `drop_states` gets zeros.
    """

    outputs = "hidden cell"
    gradient = _Unit.add_gradient

    def infer(self, old_hidden: Spec, old_cell: Spec, gates: Spec, *clock: Spec) -> Specs:
        self.check([old_hidden, old_cell], gates, clock)
        return old_hidden, old_cell

    def run(self, old_hidden: Floats, old_cell: Floats, gates: Floats, *clock: Indices) -> Arrays:
        i, f, o, g = self.activations(gates)
        cell = f * old_cell + i * g
        hidden = o * np.tanh(cell)
        return self.until_end(clock, hidden, old_hidden), self.until_end(clock, cell, old_cell)


class LSTMUnitGradient(_Lstm):
    """The gradient of LSTMUnit. `rest` is its clock, its two outputs and their gradients."""

    outputs = "dold_hidden dold_cell dgates"

    def infer(self, old_hidden: Spec, old_cell: Spec, gates: Spec, *rest: Spec) -> Specs:
        self.check([old_hidden, old_cell, *rest[-4:]], gates, rest[:-4])
        return old_hidden, old_cell, gates

    def run(self, old_hidden: Floats, old_cell: Floats, gates: Floats, *rest: Array) -> Arrays:
        *clock, _, cell, dhidden, dcell = rest
        i, f, o, g = self.activations(gates)
        squashed = np.tanh(cell)
        total = dcell + dhidden * o * (1 - squashed * squashed)
        dgates = (
            total * g * i * (1 - i),
            total * old_cell * f * (1 - f),
            dhidden * squashed * o * (1 - o),
            total * i * (1 - g * g),
        )
        return (
            self.until_end(clock, np.zeros_like(dhidden), dhidden),
            self.until_end(clock, total * f, dcell),
            np.concatenate([self.until_end(clock, part) for part in dgates], 2),
        )


class _Gru(_Unit):
    gate_count = 3

    def activations(self, gates: Array) -> tuple[Array, Array]:
        _, update, candidate = self.split(gates)
        return sigmoid(update), np.tanh(candidate)


class GRUUnit(_Gru):
    """The new state of a GRU, which is [1, batch, width]. The gates are those for reset and update,
    and the candidate, in which the reset must already have been applied.

    `clock` is the sequences' lengths, if `sequence_lengths`, and the timestep. A sequence that has
    ended keeps its state, or with `drop_states` gets zeros.
    """

    outputs = "hidden"
    gradient = _Unit.add_gradient

    def infer(self, old_hidden: Spec, gates: Spec, *clock: Spec) -> Spec:
        self.check([old_hidden], gates, clock)
        return old_hidden

    def run(self, old_hidden: Floats, gates: Floats, *clock: Indices) -> Result:
        update, candidate = self.activations(gates)
        return self.until_end(clock, update * old_hidden + (1 - update) * candidate, old_hidden)


class GRUUnitGradient(_Gru):
    """The gradient of GRUUnit. `rest` is its clock, its output and that output's gradient."""

    outputs = "dold_hidden dgates"

    def infer(self, old_hidden: Spec, gates: Spec, *rest: Spec) -> Specs:
        self.check([old_hidden, *rest[-2:]], gates, rest[:-2])
        return old_hidden, gates

    def run(self, old_hidden: Floats, gates: Floats, *rest: Array) -> Arrays:
        *clock, _, dhidden = rest
        update, candidate = self.activations(gates)
        dgates = (
            np.zeros_like(dhidden),
            self.until_end(clock, dhidden * (old_hidden - candidate) * update * (1 - update)),
            self.until_end(clock, dhidden * (1 - update) * (1 - candidate * candidate)),
        )
        return self.until_end(clock, dhidden * update, dhidden), np.concatenate(dgates, 2)
