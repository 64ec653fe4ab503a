"""Scans: the loops that RecurrentNetwork and While are compiled to, and their gradients."""
