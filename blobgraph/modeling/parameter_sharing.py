"""Sharing parameters between name scopes."""

from blobgraph.train.sharing import ParameterSharing

__all__ = ["ParameterSharing"]
