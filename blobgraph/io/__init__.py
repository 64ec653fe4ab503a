"""Files: nets, parameters, databases and exported models."""

from blobgraph.io.nets import read_net, write_net
from blobgraph.io.parameters import read_parameters, write_parameters

__all__ = ["read_net", "read_parameters", "write_net", "write_parameters"]
