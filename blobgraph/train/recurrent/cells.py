"""The cells that have weights of their own: basic, LSTM and GRU."""

from collections.abc import Sequence
from typing import Any, ClassVar

from blobgraph.errors import require
from blobgraph.graph.reference import BlobReference
from blobgraph.train.layers.common import add_operator, add_parameter, constant
from blobgraph.train.layers.dense import fc
from blobgraph.train.layers.normalization import layer_norm
from blobgraph.train.model import ModelHelper
from blobgraph.train.recurrent.base import (
    Blobs,
    ExtraInputs,
    LearnedStates,
    RNNCell,
    StateInitializer,
)


class LSTMInitializer(LearnedStates):
    """The parameters `initial_hidden_state` and `initial_cell_state`, which start as zeros."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__(hidden_size, "initial_hidden_state", "initial_cell_state")


class GatedCell(RNNCell):
    """A cell whose input goes through one product, `i2h`, for all its gates."""

    _gate_count: ClassVar[int] = 1
    _state_names: ClassVar[tuple[str, ...]] = ("hidden_t",)

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        initializer: StateInitializer | None = None,
        **kwargs: Any,
    ) -> None:
        names = [f"initial_{name.removesuffix('_t')}_state" for name in self._state_names]
        super().__init__(initializer=initializer or LearnedStates(hidden_size, *names), **kwargs)
        require(
            not forget_bias or isinstance(self, LSTMCell),
            f"A {type(self).__name__} has no forget gate, so forget_bias must be 0.",
        )
        self.input_size, self.hidden_size = input_size, hidden_size
        self.gates_size = self._gate_count * hidden_size
        self.forget_bias, self.drop_states = float(forget_bias), drop_states
        self.memory_optimization = memory_optimization

    def prepare_input(self, model: ModelHelper, input_blob: BlobReference) -> BlobReference:
        return fc(model, input_blob, self.scope("i2h"), self.input_size, self.gates_size, axis=2)

    def get_state_names_override(self) -> Sequence[str]:
        return self._state_names

    def get_output_dim(self) -> int:
        return self.hidden_size

    def get_input_params(self) -> dict[str, str]:
        """The names of the input product's "weights" and "biases"."""
        return {"weights": self.scope("i2h_w"), "biases": self.scope("i2h_b")}

    def _add(
        self, model: ModelHelper, op_type: str, inputs: Blobs, name: str, **arguments: Any
    ) -> BlobReference:
        """Add an operator whose output is one of those that `memory_optimization` does not keep."""
        output = add_operator(model, op_type, inputs, self.scope(name), **arguments)
        self.recompute_blobs += [output] * self.memory_optimization
        return output

    def _recurrent_product(
        self, model: ModelHelper, hidden: BlobReference, extras: ExtraInputs, name: str, width: int
    ) -> BlobReference:
        joined, size = hidden, self.hidden_size + sum(size for _, size in extras or ())
        if extras:
            stem = "gates_concatenated_input_t"
            outputs = self.scope(stem), self.scope(f"_{stem}_concat_dims")
            joined, _ = model.net.Concat([hidden, *(blob for blob, _ in extras)], outputs, axis=2)
        product = fc(model, joined, self.scope(name), size, width, axis=2)
        self.recompute_blobs += [product] * self.memory_optimization
        return product

    def _unit(
        self,
        model: ModelHelper,
        op_type: str,
        inputs: Sequence[BlobReference | None],
        outputs: Sequence[str],
        **arguments: Any,
    ) -> Any:
        """The last inputs are the lengths, which may be None, and the timestep."""
        return getattr(model.net, op_type)(
            [blob for blob in inputs if blob is not None],
            [*map(self.scope, outputs)],
            drop_states=self.drop_states,
            sequence_lengths=inputs[-2] is not None,
            **arguments,
        )


class BasicRNNCell(GatedCell):
    """An Elman cell, whose `activation` is "tanh" or "relu"."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        initializer: StateInitializer | None = None,
        activation: str | None = None,
        **kwargs: Any,
    ) -> None:
        sizes = input_size, hidden_size
        super().__init__(
            *sizes, forget_bias, memory_optimization, drop_states, initializer, **kwargs
        )
        require(
            activation in ("tanh", "relu"),
            f'A BasicRNNCell needs activation="tanh" or "relu", not {activation!r}.',
        )
        self.activation = str(activation)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        gates = self._recurrent_product(model, states[0], extra_inputs, "gates_t", self.hidden_size)
        gates = self._add(model, "Sum", [gates, input_t], "gates_t")
        if seq_lengths is None:
            return [self._add(model, self.activation.title(), [gates], "hidden_t")]

        def masked(state: BlobReference, comparison: str, name: str) -> BlobReference:
            flags = self._add(model, comparison, [seq_lengths, timestep], f"{name}_b", broadcast=1)
            mask = self._add(model, "Cast", [flags], name, to="float")
            return self._add(model, "Mul", [state, mask], f"hidden_{name}", broadcast=1, axis=1)

        valid = masked(self._add(model, self.activation.title(), [gates], "active"), "GT", "valid")
        if self.drop_states:
            return [valid]
        return [self._add(model, "Sum", [valid, masked(states[0], "LE", "invalid")], "hidden_t")]


class LSTMCell(GatedCell):
    """A long short-term memory. Its states are the hidden one and the cell.

    `forget_bias` is added to the forget gate. With `drop_states`, a sequence that has ended has
    zeros as its states, and not its last ones. With `memory_optimization`, the backward pass
    computes the gates again.
    """

    _gate_count = 4
    _state_names = "hidden_t", "cell_t"
    _outputs: ClassVar[tuple[str, str]] = "hidden_state", "cell_state"

    def get_recurrent_params(self) -> dict[str, str]:
        """The names of the recurrent product's "weights" and "biases"."""
        return {"weights": self.scope("gates_t_w"), "biases": self.scope("gates_t_b")}

    def _gates(
        self, model: ModelHelper, input_t: BlobReference, hidden: BlobReference, extras: ExtraInputs
    ) -> BlobReference:
        gates = self._recurrent_product(model, hidden, extras, "gates_t", self.gates_size)
        return self._add(model, "Sum", [gates, input_t], "gates_t")

    def _normalized(self, model: ModelHelper, gates: BlobReference) -> BlobReference:
        return gates

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        gates = self._normalized(model, self._gates(model, input_t, states[0], extra_inputs))
        inputs = [*states, gates, seq_lengths, timestep]
        return tuple(
            self._unit(model, "LSTMUnit", inputs, self._outputs, forget_bias=self.forget_bias)
        )


class LayerNormLSTMCell(LSTMCell):
    """An LSTM whose gates pass through a layer normalization."""

    _outputs = "hidden_t", "cell_t"

    def _normalized(self, model: ModelHelper, gates: BlobReference) -> BlobReference:
        return layer_norm(model, gates, self.scope("gates_t_norm"), self.gates_size, axis=-1)[0]


class MILSTMCell(LSTMCell):
    """An LSTM with multiplicative integration (Wu et al., 2016).

    From the input product x and the recurrent h, its gates are alpha·x·h + beta1·h + beta2·x + b.
    """

    _outputs = "hidden_t_intermediate", "cell_t"

    def get_recurrent_params(self) -> dict[str, str]:
        return {"weights": self.scope("prev_t_w"), "biases": self.scope("prev_t_b")}

    def _gates(
        self, model: ModelHelper, input_t: BlobReference, hidden: BlobReference, extras: ExtraInputs
    ) -> BlobReference:
        product = self._recurrent_product(model, hidden, extras, "prev_t", self.gates_size)
        alpha, beta1, beta2, b = (
            add_parameter(model, self.scope(name), [self.gates_size], constant(name != "b"))
            for name in ("alpha", "beta1", "beta2", "b")
        )
        factor = self._add(model, "ElementwiseLinear", [input_t, alpha, beta1], "factor", axis=2)
        offset = self._add(model, "ElementwiseLinear", [input_t, beta2, b], "offset", axis=2)
        scaled = self._add(model, "Mul", [factor, product], "scaled")
        return self._add(model, "Sum", [scaled, offset], "gates_t")


class LayerNormMILSTMCell(MILSTMCell, LayerNormLSTMCell):
    """An LSTM with multiplicative integration, whose gates are then normalized."""


class GRUCell(GatedCell):
    """A gated recurrent unit.

    With `linear_before_reset`, the reset gate scales the recurrent product, as in PyTorch, and not
    the state that goes into it.
    """

    _gate_count = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        forget_bias: float,
        memory_optimization: bool,
        drop_states: bool = False,
        linear_before_reset: bool = False,
        **kwargs: Any,
    ) -> None:
        sizes = input_size, hidden_size
        super().__init__(*sizes, forget_bias, memory_optimization, drop_states, **kwargs)
        self.linear_before_reset = linear_before_reset

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        def product(state: BlobReference, name: str) -> BlobReference:
            return self._recurrent_product(model, state, extra_inputs, name, self.hidden_size)

        (hidden,) = states
        names = [self.scope(f"input_t_{gate}") for gate in ("reset", "update", "output")]
        to_reset, to_update, to_output = model.net.Split(input_t, names, axis=2)
        reset = self._add(model, "Sum", [product(hidden, "reset_gate_t"), to_reset], "reset")
        update = self._add(model, "Sum", [product(hidden, "update_gate_t"), to_update], "update")
        kept = self._add(model, "Sigmoid", [reset], "reset_gate_t_sigmoid")
        if self.linear_before_reset:
            output = self._add(model, "Mul", [kept, product(hidden, "output_gate_t")], "kept")
        else:
            output = product(self._add(model, "Mul", [kept, hidden], "kept"), "output_gate_t")
        output = self._add(model, "Sum", [output, to_output], "output_gate_t_summed")
        joined = self.scope("gates_t"), self.scope("_gates_t_concat_dims")
        gates, _ = model.net.Concat([reset, update, output], joined, axis=2)
        self.recompute_blobs += [gates] * self.memory_optimization
        return [self._unit(model, "GRUUnit", [hidden, gates, seq_lengths, timestep], ["hidden_t"])]
