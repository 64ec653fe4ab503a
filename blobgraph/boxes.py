"""Boxes (x1, y1, x2, y2): overlaps, suppression, deltas, anchors and pyramid levels.

Both corners lie inside a box, so its width is x2 - x1 + 1, unless `inclusive=False` is passed.
"""

from blobgraph.ops.detection.geometry import (
    UNIT_WEIGHTS,
    anchors_at,
    best_anchors,
    best_first,
    clip,
    decode,
    distribute,
    encode,
    intersection_over_union,
)
from blobgraph.ops.detection.overlaps import nms, overlaps, soft_nms

__all__ = [
    "UNIT_WEIGHTS",
    "anchors_at",
    "best_anchors",
    "best_first",
    "clip",
    "decode",
    "distribute",
    "encode",
    "intersection_over_union",
    "nms",
    "overlaps",
    "soft_nms",
]
