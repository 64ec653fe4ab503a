"""Arithmetic, reductions, products and fills."""
