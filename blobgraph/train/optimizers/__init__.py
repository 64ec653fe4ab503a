"""Optimizers: the operators that update a model's parameters at the end of each run."""
