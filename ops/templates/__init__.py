"""Operators that work by index, lowered once for all devices to a few general kernels."""
