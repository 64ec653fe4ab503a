"""Databases, checkpoints and printing."""
