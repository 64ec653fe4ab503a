"""Quantised tensors: 8-bit integers with a scale and a zero point."""
