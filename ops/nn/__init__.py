"""Layers: convolution, pooling, normalization and activations."""
