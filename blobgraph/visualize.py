"""Showing images, filters and activations. It needs the extra `plots`."""

from blobgraph.view.patches import NCHW, NHWC, ChannelFirst, ChannelLast, PatchVisualizer

__all__ = ["NCHW", "NHWC", "ChannelFirst", "ChannelLast", "PatchVisualizer"]
