"""Optimizers' updates and learning rates."""
