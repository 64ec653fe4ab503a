"""The anchors and the RoIs of each level of the feature pyramid."""

from typing import Any, TypeAlias

import numpy as np

from blobgraph import boxes
from blobgraph.detection.architecture import Fpn
from blobgraph.ops import Array

Blobs: TypeAlias = dict[str, Array]


def cell_anchors(fpn: Fpn, level: int) -> Array:
    """The anchors of a level's top left cell, one for each aspect ratio."""
    stride, ratios = 2**level, np.array(fpn.rpn_aspect_ratios, np.float64)
    size = fpn.rpn_anchor_start_size * 2 ** (level - fpn.rpn_min_level)
    widths = np.round(stride / np.sqrt(ratios))
    halves = (np.stack([widths, np.round(widths * ratios)], axis=1) * size / stride - 1) / 2
    return np.hstack([-halves, halves], dtype=np.float32) + np.float32((stride - 1) / 2)


def as_rois(corners: Array, image: int = 0) -> Array:
    """Rows of the image's index in its batch, and a box."""
    return np.hstack([np.full((len(corners), 1), image), corners], dtype=np.float32)


def level_rule(fpn: Fpn) -> dict[str, Any]:
    """The arguments of an operator that chooses each RoI's level."""
    names = "roi_min_level", "roi_max_level", "roi_canonical_level", "roi_canonical_scale"
    return {name: getattr(fpn, name) for name in names}


def distributed_names(name: str, fpn: Fpn) -> list[str]:
    """The blobs that `distribute` makes of the RoIs with this name."""
    return [*(f"{name}_fpn{level}" for level in fpn.roi_levels), f"{name}_idx_restore_int32"]


def distribute(name: str, rois: Array, fpn: Fpn) -> Blobs:
    """The RoIs of each level, chosen by size, and the indices that restore their order."""
    parts = boxes.distribute(rois, fpn.roi_levels, fpn.roi_canonical_level, fpn.roi_canonical_scale)
    return dict(zip(distributed_names(name, fpn), parts))
