"""Gated recurrent units."""

from blobgraph.train.recurrent.cells import GRUCell
from blobgraph.train.recurrent.layers import GRU

__all__ = ["GRU", "GRUCell"]
