"""Sharing parameters between name scopes."""

from blobgraph.compat.utilities import parameter_sharing_context
from blobgraph.train.sharing import ParameterSharing

__all__ = ["ParameterSharing", "parameter_sharing_context"]
