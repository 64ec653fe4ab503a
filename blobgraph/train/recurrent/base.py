"""What all cells share: applying one to a step or to a sequence."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeAlias

from blobgraph.errors import Error, require
from blobgraph.graph.reference import BlobName, BlobReference, ScopedBlobReference, resolve
from blobgraph.graph.scope import NameScope
from blobgraph.train.layers.common import add_parameter, constant
from blobgraph.train.model import ModelHelper
from blobgraph.train.recurrent.loop import recurrent_net

Blobs: TypeAlias = Sequence[BlobReference]
ExtraInputs: TypeAlias = Sequence[tuple[BlobReference, int]] | None
"""More inputs for the recurrent product, each with its width."""


def reference(blob: BlobName) -> BlobReference:
    return blob if isinstance(blob, BlobReference) else BlobReference(resolve(blob))


class StateInitializer(Protocol):
    def create_states(self, model: ModelHelper) -> Blobs: ...


class LearnedStates:
    """Initial states that are parameters, start as zeros, and serve all samples."""

    def __init__(self, hidden_size: int, *names: str) -> None:
        self.hidden_size, self._names = hidden_size, names

    def create_states(self, model: ModelHelper) -> Blobs:
        return [add_parameter(model, name, [self.hidden_size], constant(0)) for name in self._names]


class RNNCell:
    """A recipe for one step of a recurrent layer.

    A subclass defines `apply_override`, which adds the step's operators and returns the new
    states, and `get_state_names_override`. What `prepare_input` adds runs once for all steps.
    """

    def __init__(
        self,
        name: str | None = None,
        forward_only: bool = False,
        initializer: StateInitializer | None = None,
    ) -> None:
        self.name, self.forward_only, self.initializer = name, forward_only, initializer
        self.recompute_blobs: list[BlobReference] = []

    def scope(self, name: str) -> str:
        """The name, after the cell's own."""
        return name if self.name is None else f"{self.name}/{name}"

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: BlobName,
        seq_lengths: BlobName | None = None,
        initial_states: Sequence[BlobName] | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[BlobReference, Blobs]:
        """The output at all steps; and each state at all steps and at the last.

        `inputs` is [time, batch, width]. Without `initial_states`, the initializer makes them.
        """
        initial = self._initial_states(model, initial_states)
        sequence = self.prepare_input(model, reference(inputs))
        step = ModelHelper(self.name, model.init_params, param_model=model)
        input_t, timestep = step.net.AddScopedExternalInputs("input_t", "timestep")
        olds = [ScopedBlobReference(f"{name}_prev") for name in self.get_state_names()]
        step.net.AddExternalInputs(*olds)
        lengths = None if seq_lengths is None else reference(seq_lengths)
        news = self._apply(step, input_t, lengths, olds, timestep, None)
        step.net.AddExternalOutputs(*news)
        if outputs_with_grads is None:
            outputs_with_grads = [2 * self.get_output_state_index()]
        states = recurrent_net(
            model.net,
            step.net,
            [(input_t, sequence)],
            list(zip(olds, initial)),
            dict(zip(olds, news)),
            timestep,
            self.name,
            outputs_with_grads,
            self._recomputed(),
            self.forward_only,
        )
        return self._prepare_output_sequence(model, states), states

    def _initial_states(self, model: ModelHelper, given: Sequence[BlobName] | None) -> Blobs:
        names = self.get_state_names()
        states = self._create_states(model) if given is None else [*map(reference, given)]
        require(
            len(states) == len(names),
            f"The cell has the states {names}, but was given {len(states)} initial_states.",
        )
        return states

    def _create_states(self, model: ModelHelper) -> Blobs:
        if self.initializer is None:
            raise Error(f"This {type(self).__name__} has no initializer. Pass initial_states.")
        with NameScope(self.name or ""):
            return self.initializer.create_states(model)

    def _recomputed(self) -> Blobs:
        return self.recompute_blobs

    def apply(
        self,
        model: ModelHelper,
        input_t: BlobName,
        seq_lengths: BlobName | None,
        states: Sequence[BlobName],
        timestep: BlobName,
    ) -> tuple[BlobReference, Blobs]:
        """Add one step to the model's own net. Returns its output and the new states."""
        prepared = self.prepare_input(model, reference(input_t))
        lengths = None if seq_lengths is None else reference(seq_lengths)
        olds = [*map(reference, states)]
        news = self._apply(model, prepared, lengths, olds, reference(timestep), None)
        return self._prepare_output(model, news), news

    def _apply(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        """Caffe2's programs override this or `apply_override`."""
        return self.apply_override(model, input_t, seq_lengths, states, timestep, extra_inputs)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        """Add a step's operators, and return the new states."""
        raise NotImplementedError(f"{type(self).__name__} defines no `apply_override`.")

    def prepare_input(self, model: ModelHelper, input_blob: BlobReference) -> BlobReference:
        """Add the work on the input that does not depend on the states."""
        return input_blob

    def get_state_names(self) -> list[str]:
        return [self.scope(name) for name in self.get_state_names_override()]

    def get_state_names_override(self) -> Sequence[str]:
        """The states' names, without the cell's own."""
        raise NotImplementedError(f"{type(self).__name__} defines no `get_state_names_override`.")

    def get_output_state_index(self) -> int:
        """Which of the states is the output."""
        return 0

    def get_output_dim(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} defines no `get_output_dim`.")

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        return states[self.get_output_state_index()]

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        return state_outputs[2 * self.get_output_state_index()]
