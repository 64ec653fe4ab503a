"""A define-then-run graph engine with Caffe2's API.

from blobgraph import core, workspace, model_helper, brew, optimizer
"""

__version__ = "0.1.0"

import blobgraph.ops  # noqa: F401  (registers the operators)
from blobgraph import brew, compat, core, model_helper, optimizer, scope, workspace
from blobgraph.graph.displays import provide_views as _provide_views

_provide_views("blobgraph.view.displays")

__all__ = ["brew", "compat", "core", "model_helper", "optimizer", "scope", "workspace"]
