"""Models: a net together with its parameters."""

from blobgraph.train.extraction import ExtractPredictorNet
from blobgraph.train.model import ModelHelper

__all__ = ["ExtractPredictorNet", "ModelHelper"]
