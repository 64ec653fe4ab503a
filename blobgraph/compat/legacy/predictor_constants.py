"""The names that an exported predictor uses."""

from blobgraph.compat.metanets import predictor_constants

__all__ = ["predictor_constants"]
