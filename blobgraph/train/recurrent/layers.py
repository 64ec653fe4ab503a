"""Whole recurrent layers in one call."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from blobgraph.errors import Error, require
from blobgraph.graph.reference import BlobName
from blobgraph.train.model import ModelHelper
from blobgraph.train.recurrent.attention import AttentionCell, AttentionType
from blobgraph.train.recurrent.base import Blobs, RNNCell
from blobgraph.train.recurrent.cells import (
    BasicRNNCell,
    GatedCell,
    GRUCell,
    LayerNormLSTMCell,
    LayerNormMILSTMCell,
    LSTMCell,
    MILSTMCell,
)
from blobgraph.train.recurrent.wrappers import MultiRNNCell, UnrolledCell


def _layer_of(cell_class: type[GatedCell]) -> Callable[..., tuple[Any, ...]]:
    def add(
        model: ModelHelper,
        input_blob: BlobName,
        seq_lengths: BlobName | None,
        initial_states: Sequence[BlobName] | None,
        dim_in: int,
        dim_out: int | Sequence[int],
        scope: str | None = None,
        outputs_with_grads: Iterable[int] = (0,),
        return_params: bool = False,
        memory_optimization: bool = False,
        forget_bias: float = 0.0,
        forward_only: bool = False,
        drop_states: bool = False,
        return_last_layer_only: bool = True,
        static_rnn_unroll_size: int | None = None,
        **cell_kwargs: Any,
    ) -> tuple[Any, ...]:
        widths = [*dim_out] if isinstance(dim_out, Iterable) else [dim_out]
        require(widths, "dim_out must hold the width of at least one layer.")
        common = {"forward_only": forward_only, "drop_states": drop_states, **cell_kwargs}
        name = None if widths[1:] else scope
        cells = [
            cell_class(below, width, forget_bias, memory_optimization, name=name, **common)
            for below, width in zip([dim_in, *widths], widths)
        ]
        cell: RNNCell = cells[0]
        if cells[1:]:
            cell = MultiRNNCell(cells, name=scope, forward_only=forward_only)
        params = [_params_of(cell)] if return_params else []
        below_last = 2 * (len(cell.get_state_names()) - len(cells[-1].get_state_names()))
        if static_rnn_unroll_size is not None:
            cell = UnrolledCell(cell, static_rnn_unroll_size)
        with_grads = [below_last + at for at in outputs_with_grads]
        _, states = cell.apply_over_sequence(
            model, input_blob, seq_lengths, initial_states, with_grads
        )
        return (*states[below_last if return_last_layer_only else 0 :], *params)

    add.__name__ = add.__qualname__ = cell_class.__name__.removesuffix("Cell")
    add.__doc__ = f"""A layer of `{cell_class.__name__}`, or a stack of them if `dim_out` is a list.

    It returns each state of the last layer, or of all, at all steps and at the last. Without
    `initial_states`, those are parameters. `return_params` adds the names of an LSTM's weights.
    """
    return add


def _params_of(cell: RNNCell) -> dict[str, dict[str, str]]:
    if not isinstance(cell, LSTMCell):
        raise Error("return_params is for an LSTM of one layer. Use model.params.")
    return {"input": cell.get_input_params(), "recurrent": cell.get_recurrent_params()}


BasicRNN = _layer_of(BasicRNNCell)
GRU = _layer_of(GRUCell)
LSTM = _layer_of(LSTMCell)
LayerNormLSTM = _layer_of(LayerNormLSTMCell)
LayerNormMILSTM = _layer_of(LayerNormMILSTMCell)
MILSTM = _layer_of(MILSTMCell)


class LSTMWithAttentionCell(AttentionCell):
    """An `AttentionCell` whose decoder is one `LSTMCell`."""

    def __init__(
        self,
        encoder_output_dim: int,
        encoder_outputs: BlobName,
        encoder_lengths: BlobName | None,
        decoder_input_dim: int,
        decoder_state_dim: int,
        name: str,
        attention_type: int,
        weighted_encoder_outputs: BlobName | None,
        forget_bias: float,
        lstm_memory_optimization: bool,
        attention_memory_optimization: bool,
        forward_only: bool = False,
    ) -> None:
        sizes = decoder_input_dim, decoder_state_dim
        super().__init__(
            encoder_output_dim,
            encoder_outputs,
            encoder_lengths,
            LSTMCell(*sizes, forget_bias, lstm_memory_optimization, name=f"{name}/decoder"),
            decoder_state_dim,
            attention_type,
            weighted_encoder_outputs,
            attention_memory_optimization,
            name=name,
            forward_only=forward_only,
        )


def LSTMWithAttention(
    model: ModelHelper,
    decoder_inputs: BlobName,
    decoder_input_lengths: BlobName | None,
    initial_decoder_hidden_state: BlobName,
    initial_decoder_cell_state: BlobName,
    initial_attention_weighted_encoder_context: BlobName,
    encoder_output_dim: int,
    encoder_outputs: BlobName,
    encoder_lengths: BlobName | None,
    decoder_input_dim: int,
    decoder_state_dim: int,
    scope: str,
    attention_type: int = AttentionType.Regular,
    outputs_with_grads: Iterable[int] = (0, 4),
    weighted_encoder_outputs: BlobName | None = None,
    lstm_memory_optimization: bool = False,
    attention_memory_optimization: bool = False,
    forget_bias: float = 0.0,
    forward_only: bool = False,
) -> Blobs:
    """A decoder with attention. It returns each state at all steps and at the last.

    The states are the hidden one, the cell, the context and, for `SoftCoverage`, the coverage.
    """
    cell = LSTMWithAttentionCell(
        encoder_output_dim,
        encoder_outputs,
        encoder_lengths,
        decoder_input_dim,
        decoder_state_dim,
        scope,
        attention_type,
        weighted_encoder_outputs,
        forget_bias,
        lstm_memory_optimization,
        attention_memory_optimization,
        forward_only,
    )
    initial = [
        initial_decoder_hidden_state,
        initial_decoder_cell_state,
        initial_attention_weighted_encoder_context,
    ]
    if attention_type == AttentionType.SoftCoverage:
        initial.append(cell.build_initial_coverage(model))
    return cell.apply_over_sequence(
        model, decoder_inputs, decoder_input_lengths, initial, outputs_with_grads
    )[1]
