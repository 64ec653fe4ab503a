"""Rewriting a net so that it needs less memory. See also `CreateNet(net, keep=[...])`."""

from blobgraph.compat.utilities import verify_graph_equality
from blobgraph.train.memory import (
    optimize_inference_fast,
    optimize_inference_for_dag,
    optimize_interference,
    release_blobs_when_used,
    share_grad_blobs,
)

__all__ = [
    "optimize_inference_fast",
    "optimize_inference_for_dag",
    "optimize_interference",
    "release_blobs_when_used",
    "share_grad_blobs",
    "verify_graph_equality",
]
