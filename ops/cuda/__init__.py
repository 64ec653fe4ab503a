"""Tuned kernels for NVIDIA GPUs."""
