"""Recurrent layers, and the cells that they are made of."""

from blobgraph.train.recurrent.attention import AttentionCell, AttentionType
from blobgraph.train.recurrent.base import RNNCell
from blobgraph.train.recurrent.cells import (
    BasicRNNCell,
    LayerNormLSTMCell,
    LayerNormMILSTMCell,
    LSTMCell,
    LSTMInitializer,
    MILSTMCell,
)
from blobgraph.train.recurrent.layers import (
    LSTM,
    MILSTM,
    BasicRNN,
    LayerNormLSTM,
    LayerNormMILSTM,
    LSTMWithAttention,
    LSTMWithAttentionCell,
)
from blobgraph.train.recurrent.wrappers import DropoutCell, MultiRNNCell, UnrolledCell

__all__ = [
    "LSTM",
    "MILSTM",
    "AttentionCell",
    "AttentionType",
    "BasicRNN",
    "BasicRNNCell",
    "DropoutCell",
    "LSTMCell",
    "LSTMInitializer",
    "LSTMWithAttention",
    "LSTMWithAttentionCell",
    "LayerNormLSTM",
    "LayerNormLSTMCell",
    "LayerNormMILSTM",
    "LayerNormMILSTMCell",
    "MILSTMCell",
    "MultiRNNCell",
    "RNNCell",
    "UnrolledCell",
]
