"""The kinds of attention that `rnn_cell.AttentionCell` offers."""

from blobgraph.train.recurrent.attention import AttentionType

__all__ = ["AttentionType"]
