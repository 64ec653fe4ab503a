"""Optimizers: the operators that update a model's parameters at the end of each run."""

from blobgraph.train.optimizers.gradients import decay_weights

__all__ = ["decay_weights"]
