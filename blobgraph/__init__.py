"""A define-then-run graph engine with Caffe2's API.

from blobgraph import core, workspace, model_helper, brew, optimizer
"""

__version__ = "0.1.0"

import blobgraph.ops  # noqa: F401  (registers the operators)
from blobgraph import brew, compat, core, model_helper, optimizer, scope, workspace

__all__ = ["brew", "compat", "core", "model_helper", "optimizer", "scope", "workspace"]
