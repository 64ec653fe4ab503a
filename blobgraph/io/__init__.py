"""Files: nets, weights, databases and exported models."""

from blobgraph.files import is_address
from blobgraph.io.downloads import download_weights
from blobgraph.io.nets import read_net, require_harmless, write_net, write_nets
from blobgraph.io.plain_pickles import read_pickle, write_pickle
from blobgraph.io.weights import Checkpoint, read_checkpoint, read_weights, write_weights

__all__ = [
    "Checkpoint",
    "download_weights",
    "is_address",
    "read_checkpoint",
    "read_net",
    "read_pickle",
    "read_weights",
    "require_harmless",
    "write_net",
    "write_nets",
    "write_pickle",
    "write_weights",
]
