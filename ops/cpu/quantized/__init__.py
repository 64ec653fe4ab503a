"""Kernels for 8-bit integers."""
