"""What a model knows of a parameter."""

from blobgraph.train.parameters import ParameterInfo, ParameterTags

__all__ = ["ParameterInfo", "ParameterTags"]
