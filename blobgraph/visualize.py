"""Showing images, filters and activations. It needs the extra `plots`."""

from blobgraph.view.patches import NCHW, NHWC, ChannelFirst, ChannelLast, PatchVisualizer
from blobgraph.view.plots import show_feature_maps, show_filters

__all__ = [
    "NCHW",
    "NHWC",
    "ChannelFirst",
    "ChannelLast",
    "PatchVisualizer",
    "show_feature_maps",
    "show_filters",
]
