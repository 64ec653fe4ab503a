"""Files: nets, parameters, databases and exported models."""

from blobgraph.io.nets import read_net, write_net
from blobgraph.io.parameters import read_parameters, write_parameters
from blobgraph.io.weights import Checkpoint, read_checkpoint, read_weights, write_weights

__all__ = [
    "Checkpoint",
    "read_checkpoint",
    "read_net",
    "read_parameters",
    "read_weights",
    "write_net",
    "write_parameters",
    "write_weights",
]
