"""Exporting a model as an init net and a predict net."""

from blobgraph.io.mobile import Export, add_tensor

__all__ = ["Export", "add_tensor"]
