"""Inference nets as ONNX models.

`export` has a `converter` follow the net in a few `trials` at once, which tell the sizes that are
fixed from those that are free. For each operator, one of the `rules` builds a formula of `terms`,
and `message` writes those that the outputs need as a model.
"""

from blobgraph.io.onnx.export import export_onnx

__all__ = ["export_onnx"]
