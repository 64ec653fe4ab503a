"""Models: a net together with its parameters."""

from blobgraph.train.model import ModelHelper

__all__ = ["ModelHelper"]
