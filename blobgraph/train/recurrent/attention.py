"""A decoder's attention to the outputs of an encoder."""

from typing import Any

from blobgraph.errors import require
from blobgraph.graph.reference import BlobName, BlobReference
from blobgraph.train.layers.common import XAVIER, add_operator, add_parameter
from blobgraph.train.layers.dense import fc
from blobgraph.train.model import ModelHelper
from blobgraph.train.parameters import ParameterTags, update_initializer
from blobgraph.train.recurrent.base import Blobs, ExtraInputs, RNNCell, reference


class AttentionType:
    """How a decoder scores the encoder's outputs."""

    Regular = 0
    """By a small net of each output and the decoder's state (Bahdanau et al., 2015)."""
    Recurrent = 1
    """That net also sees the last context."""
    Dot = 2
    """By the product of each output with the decoder's state."""
    SoftCoverage = 3
    """The small net also sees how much attention each output has had so far."""


def _optional(blob: BlobName | None) -> BlobReference | None:
    return None if blob is None else reference(blob)


class AttentionCell(RNNCell):
    """A decoder cell that also reads a context: a weighted mean of the encoder's outputs.

    Those are [time, batch, width]. Its states are the decoder's, the context and, for
    `SoftCoverage`, the coverage. Its output is the decoder's joined with the context.
    """

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: BlobName,
        encoder_lengths: BlobName | None,
        decoder_cell: RNNCell,
        decoder_state_dim: int,
        attention_type: int,
        weighted_encoder_outputs: BlobName | None,
        attention_memory_optimization: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(attention_type in range(4), f"{attention_type!r} is no AttentionType.")
        self.encoder_output_dim, self.decoder_state_dim = encoder_output_dim, decoder_state_dim
        self.encoder_outputs, self.decoder_cell = reference(encoder_outputs), decoder_cell
        self.encoder_lengths, self.attention_type = _optional(encoder_lengths), attention_type
        self.weighted_encoder_outputs = _optional(weighted_encoder_outputs)
        self.attention_memory_optimization = attention_memory_optimization
        self.encoder_outputs_transposed: BlobReference | None = None
        self.coverage_weights: BlobReference | None = None
        self._decoder_states = len(decoder_cell.get_state_names())

    def _add(
        self, model: ModelHelper, op_type: str, inputs: Any, name: str, **arguments: Any
    ) -> BlobReference:
        return add_operator(model, op_type, inputs, self.scope(name), **arguments)

    def _fc(self, model: ModelHelper, x: BlobReference, name: str, dim_in: int) -> BlobReference:
        return fc(model, x, self.scope(name), dim_in, self.encoder_output_dim, axis=2)

    def _recomputed(self) -> Blobs:
        return [*self.decoder_cell._recomputed(), *self.recompute_blobs]

    def _weigh_coverage(self, model: ModelHelper) -> None:
        self.coverage_weights = self.coverage_weights or self._fc(
            model, self.encoder_outputs, "coverage_weights", self.encoder_output_dim
        )

    def build_initial_coverage(self, model: ModelHelper) -> BlobReference:
        """The last initial state for `SoftCoverage`: a zero for each of the encoder's steps."""
        self._weigh_coverage(model)
        corner = model.net.Slice(self.encoder_outputs, starts=[0, 0, 0], ends=[-1, 1, 1])
        return self._add(model, "ConstantFill", model.net.FlattenToVec(corner), "initial_coverage")

    def prepare_input(self, model: ModelHelper, input_blob: BlobReference) -> BlobReference:
        outputs, width = self.encoder_outputs, self.encoder_output_dim
        if self.attention_type == AttentionType.SoftCoverage:
            self._weigh_coverage(model)
        self.encoder_outputs_transposed = self.encoder_outputs_transposed or self._add(
            model, "Transpose", outputs, "encoder_outputs_transposed", axes=[1, 2, 0]
        )
        if self.weighted_encoder_outputs is None and self.attention_type != AttentionType.Dot:
            self.weighted_encoder_outputs = self._fc(
                model, outputs, "weighted_encoder_outputs", width
            )
        return self.decoder_cell.prepare_input(model, input_blob)

    def apply_override(
        self,
        model: ModelHelper,
        input_t: BlobReference,
        seq_lengths: BlobReference | None,
        states: Blobs,
        timestep: BlobReference,
        extra_inputs: ExtraInputs = None,
    ) -> Blobs:
        decoder, width = self.decoder_cell, self.encoder_output_dim
        olds, (context, *coverage) = states[: self._decoder_states], states[self._decoder_states :]
        extras = [(context, width), *(extra_inputs or ())]
        news = [*decoder._apply(model, input_t, seq_lengths, olds, timestep, extras)]
        hidden = decoder._prepare_output(model, news)
        if self.attention_type == AttentionType.Dot:
            logits = self._products(model, hidden)
        else:
            logits = self._scores(model, hidden, context, coverage)
        if self.encoder_lengths is not None:
            inputs = [logits, self.encoder_lengths]
            logits = self._add(model, "SequenceMask", inputs, "masked_logits", mode="sequence")
        weights = self._add(model, "Softmax", logits, "attention_weights_3d", axis=1)
        self.attention_weights_3d = weights
        mean = self._add(model, "BatchMatMul", [self.encoder_outputs_transposed, weights], "mean")
        name = "attention_weighted_encoder_context"
        news.append(self._add(model, "Transpose", mean, name, axes=[2, 0, 1]))
        for covered in coverage:
            added = self._add(model, "Transpose", weights, "attention_weights", axes=[2, 0, 1])
            news.append(self._add(model, "Add", [covered, added], "coverage_t"))
        at = self.get_output_state_index()
        news[at] = self._add(model, "Copy", news[at], "hidden_t_external")
        return news

    def _products(self, model: ModelHelper, hidden: BlobReference) -> BlobReference:
        """The logits, as [batch, time, 1]."""
        if self.decoder_state_dim != self.encoder_output_dim:
            hidden = self._fc(
                model, hidden, "weighted_decoder_hidden_state", self.decoder_state_dim
            )
        query = self._add(model, "Transpose", hidden, "query", axes=[1, 2, 0])
        inputs = [self.encoder_outputs_transposed, query]
        return self._add(model, "BatchMatMul", inputs, "attention_logits", trans_a=1)

    def _scores(
        self, model: ModelHelper, hidden: BlobReference, context: BlobReference, coverage: Blobs
    ) -> BlobReference:
        """The logits, as [batch, time, 1]."""
        width, terms = self.encoder_output_dim, []
        if self.attention_type == AttentionType.Recurrent:
            terms.append(self._fc(model, context, "weighted_prev_attention_context", width))
        terms.append(
            self._fc(model, hidden, "weighted_decoder_hidden_state", self.decoder_state_dim)
        )
        query = self._add(model, "Sum", terms, "query")
        wide = [self._add(model, "Add", [self.weighted_encoder_outputs, query], "matched")]
        for covered in coverage:
            column = self._add(model, "Transpose", covered, "coverage_column", axes=[2, 1, 0])
            scaled = self._add(model, "Mul", [self.coverage_weights, column], "scaled_coverage")
            wide += scaled, self._add(model, "Add", [wide[0], scaled], "matched_with_coverage")
        wide.append(self._add(model, "Tanh", wide[-1], "decoder_hidden_encoder_outputs_sum"))
        self.recompute_blobs += wide * self.attention_memory_optimization
        name, xavier = self.scope("attention_logits"), update_initializer(None, None, XAVIER)
        w = add_parameter(model, f"{name}_w", [1, width], xavier, ParameterTags.WEIGHT)
        # The softmax cancels a bias, so this one is not trained.
        b = model.param_init_net.ConstantFill([], f"{name}_b", shape=[1])
        logits = self._add(model, "FC", [wide[-1], w, b], "attention_logits", axis=2)
        return self._add(model, "Transpose", logits, "attention_logits_transposed", axes=[1, 0, 2])

    def get_attention_weights(self) -> BlobReference:
        """After `apply`, the weights of that step, as [batch, time, 1]."""
        return self.attention_weights_3d

    def get_state_names(self) -> list[str]:
        names = [*self.decoder_cell.get_state_names()]
        names[self.get_output_state_index()] = self.scope("hidden_t_external")
        names.append(self.scope("attention_weighted_encoder_context_t"))
        return names + [self.scope("coverage_t")] * (
            self.attention_type == AttentionType.SoftCoverage
        )

    def get_output_state_index(self) -> int:
        return self.decoder_cell.get_output_state_index()

    def get_output_dim(self) -> int:
        return self.decoder_state_dim + self.encoder_output_dim

    def _prepare_output(self, model: ModelHelper, states: Blobs) -> BlobReference:
        output = self.decoder_cell._prepare_output(model, states[: self._decoder_states])
        return self._joined(model, output, states[self._decoder_states])

    def _prepare_output_sequence(self, model: ModelHelper, state_outputs: Blobs) -> BlobReference:
        count = 2 * self._decoder_states
        output = self.decoder_cell._prepare_output_sequence(model, state_outputs[:count])
        return self._joined(model, output, state_outputs[count])

    def _joined(self, model: ModelHelper, *parts: BlobReference) -> BlobReference:
        name = "states_and_context_combination"
        outputs = self.scope(name), self.scope(f"_{name}_concat_dims")
        return add_operator(model, "Concat", parts, outputs, axis=2)
