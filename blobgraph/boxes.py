"""Overlaps and non-maximum suppression of boxes (x1, y1, x2, y2), whose corners are inclusive."""

from blobgraph.ops.detection.overlaps import nms, overlaps

__all__ = ["nms", "overlaps"]
