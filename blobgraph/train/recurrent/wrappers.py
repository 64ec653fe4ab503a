"""Cells that are made of others: with dropout, stacked, or unrolled."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.graph.scope import NameScope
from blobgraph.proto.dtypes import DataType
from blobgraph.train.layers.common import add_operator
from blobgraph.train.layers.stateless import dropout
from blobgraph.train.model import ModelHelper
from blobgraph.train.recurrent.base import Blobs, ExtraInputs, RNNCell, reference
from blobgraph.train.sharing import ParameterSharing


class DropoutCell(RNNCell):
    """A cell with dropout on its output, but not on its states. It needs the keyword `is_test`."""

    def __init__(
        self,
        internal_cell: RNNCell,
        dropout_ratio: float | None = None,
        use_cudnn: bool = False,
        **kwargs: Any,
    ) -> None:
        require(
            "is_test" in kwargs, "A DropoutCell needs is_test: False to train, True to predict."
        )
        self.is_test = kwargs.pop("is_test")
        super().__init__(**kwargs)
        self.internal_cell, self.dropout_ratio = internal_cell, dropout_ratio
        self.use_cudnn, self._masks = use_cudnn, itertools.count()

    def _create_states(self, model: ModelHelper) -> Blobs:
        if self.initializer:
            return super()._create_states(model)
        return self.internal_cell._create_states(model)

    def _recomputed(self) -> Blobs:
        return self.internal_cell._recomputed()

    def prepare_input(self, model: ModelHelper, input_blob: BlobReference) -> BlobReference:
        return self.internal_cell.prepare_input(model, input_blob)

    def _apply(self, *arguments: Any, **options: Any) -> Blobs:
        return self.internal_cell._apply(*arguments, **options)

    def get_state_names(self) -> list[str]:
        return self.internal_cell.get_state_names()

    def get_output_state_index(self) -> int:
        return self.internal_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.internal_cell.get_output_dim()

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        return self._thinned(model, self.internal_cell._prepare_output(model, states))

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        output = self.internal_cell._prepare_output_sequence(model, state_outputs)
        return self._thinned(model, output)

    def _thinned(self, model: ModelHelper, output: BlobReference) -> BlobReference:
        if not self.dropout_ratio or self.forward_only:
            return output
        name, ratio = f"{output}_with_dropout_mask{next(self._masks)}", float(self.dropout_ratio)
        with NameScope(self.name or ""):
            return dropout(model, output, name, self.use_cudnn, ratio=ratio, is_test=self.is_test)


class MultiRNNCell(RNNCell):
    """A stack of cells, each of which reads the output of the one before.

    The layers in `residual_output_layers`, counted from 0, add their input to their output.
    """

    def __init__(
        self,
        cells: Sequence[RNNCell],
        residual_output_layers: Iterable[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(cells, "A MultiRNNCell needs at least one cell.")
        self.cells, self.residual_output_layers = cells, [*(residual_output_layers or ())]
        require(
            all(0 <= layer < len(cells) for layer in self.residual_output_layers),
            f"residual_output_layers must lie from 0 to {len(cells) - 1}.",
        )
        counts = (len(cell.get_state_names()) for cell in cells)
        self._starts = [0, *itertools.accumulate(counts)]
        first = max(n for n in range(len(cells)) if n == 0 or n not in self.residual_output_layers)
        self.output_connected_layers = [*range(first, len(cells))]
        """The layers whose outputs add up to the stack's."""
        self.output_indices = [*map(self._output_index, self.output_connected_layers)]

    def _output_index(self, layer: int) -> int:
        return self._starts[layer] + self.cells[layer].get_output_state_index()

    def _share_of(self, layer: int, blobs: Blobs, per_state: int = 1) -> Blobs:
        return blobs[per_state * self._starts[layer] : per_state * self._starts[layer + 1]]

    @contextmanager
    def _layer(self, layer: int) -> Iterator[RNNCell]:
        with NameScope(self.scope(f"layer_{layer}")):
            yield self.cells[layer]

    def _create_states(self, model: ModelHelper) -> Blobs:
        if self.initializer:
            return super()._create_states(model)
        states: list[BlobReference] = []
        for layer in range(len(self.cells)):
            with self._layer(layer) as cell:
                states += cell._create_states(model)
        return states

    def _recomputed(self) -> Blobs:
        return [blob for cell in self.cells for blob in cell._recomputed()]

    def prepare_input(self, model: ModelHelper, input_blob: BlobReference) -> BlobReference:
        with NameScope(self.name or ""):
            return self.cells[0].prepare_input(model, input_blob)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        news, below = list[BlobReference](), input_t
        for layer in range(len(self.cells)):
            with self._layer(layer) as cell:
                prepared = cell.prepare_input(model, below) if layer else below
                olds, extras = self._share_of(layer, states), None if layer else extra_inputs
                own = cell._apply(model, prepared, seq_lengths, olds, timestep, extras)
                news += own
                if layer == len(self.cells) - 1:
                    break
                output = cell._prepare_output(model, own)
                if layer and layer in self.residual_output_layers:
                    output = model.net.Sum([output, below], self.scope(f"residual_output_{layer}"))
                below = output
        return news

    def get_state_names(self) -> list[str]:
        return [
            self.scope(f"layer_{layer}/{name}")
            for layer, cell in enumerate(self.cells)
            for name in cell.get_state_names()
        ]

    def get_output_state_index(self) -> int:
        return self._output_index(len(self.cells) - 1)

    def get_output_dim(self) -> int:
        return self.cells[-1].get_output_dim()

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        outputs = [
            self.cells[layer]._prepare_output(model, self._share_of(layer, states))
            for layer in self.output_connected_layers
        ]
        return self._total(model, outputs, "residual_output")

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        outputs = [
            self.cells[n]._prepare_output_sequence(model, self._share_of(n, state_outputs, 2))
            for n in self.output_connected_layers
        ]
        return self._total(model, outputs, "residual_output_sequence")

    def _total(self, model: ModelHelper, outputs: Blobs, name: str) -> BlobReference:
        return add_operator(model, "Sum", outputs, self.scope(name)) if outputs[1:] else outputs[0]


class UnrolledCell(RNNCell):
    """A cell for sequences of exactly `T` steps, which adds its operators once for each."""

    def __init__(self, cell: RNNCell, T: int) -> None:
        super().__init__(cell.name)
        require(T > 0, f"An UnrolledCell needs at least one step, not {T}.")
        self.cell, self.T = cell, T

    def apply_over_sequence(
        self,
        model: ModelHelper,
        inputs: BlobName,
        seq_lengths: BlobName | None = None,
        initial_states: Sequence[BlobName] | None = None,
        outputs_with_grads: Iterable[int] | None = None,
    ) -> tuple[BlobReference, Blobs]:
        cell, lengths = self.cell, None if seq_lengths is None else reference(seq_lengths)
        initial = cell._initial_states(model, initial_states)
        sequence = cell.prepare_input(model, reference(inputs))
        slices = [sequence + f"_timestep_{t}" for t in range(self.T)]
        model.net.Split(sequence, slices, axis=0, split=[1] * self.T)
        history = [[_for_each_sample(model, state, slices[0]) for state in initial]]
        for t, input_t in enumerate(slices):
            with ParameterSharing({f"timestep_{t}": ""}), NameScope(f"timestep_{t}"):
                timestep = model.param_init_net.ConstantFill(
                    [], "timestep", value=t, shape=[1], dtype=DataType.INT32
                )
                history.append([*cell._apply(model, input_t, lengths, history[-1], timestep, None)])
        states: list[BlobReference] = []
        for steps in zip(*history[1:]):
            name = BlobReference(str(steps[0]).replace("timestep_0/", "", 1) + "_concat")
            states += (
                add_operator(model, "Concat", steps, [name, name + "_info"], axis=0),
                steps[-1],
            )
        return cell._prepare_output_sequence(model, states), states


def _for_each_sample(
    model: ModelHelper, state: BlobReference, step: BlobReference
) -> BlobReference:
    """An initial state of any allowed shape as [1, batch, width]."""
    column = model.net.ConstantFill(model.net.Slice(step, starts=[0, 0, 0], ends=[1, -1, 1]))
    return add_operator(model, "Add", [column, state], model.net.NextScopedBlob("initial_state"))
