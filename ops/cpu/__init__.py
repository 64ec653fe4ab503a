"""Tuned kernels for the CPU."""
