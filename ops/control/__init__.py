"""Branches, loops, queues, collectives and Python functions."""
