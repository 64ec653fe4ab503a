"""Adding the operators that update a model's parameters."""

from blobgraph.train.optimizers import Optimizer, SgdOptimizer, add_weight_decay, build_sgd

__all__ = ["Optimizer", "SgdOptimizer", "add_weight_decay", "build_sgd"]
