"""Models in the older style, whose layers are methods: `model.Conv(...)`."""

from blobgraph.compat.cnn import CNNModelHelper

__all__ = ["CNNModelHelper"]
