"""Anchors, the deltas that turn one box into another, and the pyramid level of a box.

A box is (x1, y1, x2, y2) with inclusive corners, so its width is x2 - x1 + 1.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from blobgraph.detection.architecture import Fpn
from blobgraph.ops import Array

Blobs: TypeAlias = dict[str, Array]

UNIT_WEIGHTS = (1.0, 1.0, 1.0, 1.0)


def cell_anchors(fpn: Fpn, level: int) -> Array:
    """The anchors of a level's top left cell, one for each aspect ratio."""
    stride, ratios = 2**level, np.array(fpn.rpn_aspect_ratios, np.float64)
    size = fpn.rpn_anchor_start_size * 2 ** (level - fpn.rpn_min_level)
    widths = np.round(stride / np.sqrt(ratios))
    halves = (np.stack([widths, np.round(widths * ratios)], axis=1) * size / stride - 1) / 2
    return np.hstack([-halves, halves], dtype=np.float32) + np.float32((stride - 1) / 2)


def anchors_at(cell: Array, level: int, indices: Array, columns: int) -> Array:
    """The anchors with these flat indices, which count by row, then column, then aspect ratio."""
    place, kind = np.divmod(indices, len(cell))
    row, column = np.divmod(place, columns)
    shifts = np.stack([column, row, column, row], axis=1) << level
    anchors: Array = cell[kind] + shifts.astype(np.float32)
    return anchors


def _centres_and_sizes(boxes: Array) -> tuple[Array, Array]:
    sizes = boxes[..., 2:] - boxes[..., :2] + 1
    return boxes[..., :2] + sizes / 2, sizes


def encode(boxes: Array, goals: Array, weights: Sequence[float] = UNIT_WEIGHTS) -> Array:
    """The deltas that move each box onto its goal."""
    (centres, sizes), (new_centres, new_sizes) = map(_centres_and_sizes, (boxes, goals))
    deltas: Array = np.hstack([(new_centres - centres) / sizes, np.log(new_sizes / sizes)])
    deltas *= np.array(weights, np.float32)
    return deltas


def decode(
    boxes: Array, deltas: Array, largest: float, weights: Sequence[float] = UNIT_WEIGHTS
) -> Array:
    """The boxes after these deltas. No side grows by more than a factor of exp(`largest`)."""
    (centres, sizes), deltas = _centres_and_sizes(boxes), deltas / np.array(weights, np.float32)
    centres = centres + deltas[..., :2] * sizes
    halves = np.exp(np.minimum(deltas[..., 2:], largest)) * sizes / 2
    return np.concatenate([centres - halves, centres + halves - 1], axis=-1)


def clip(boxes: Array, height: float, width: float) -> Array:
    clipped: Array = np.clip(boxes, 0, np.array([width, height] * 2, boxes.dtype) - 1)
    return clipped


def as_rois(boxes: Array, image: int = 0) -> Array:
    """Rows of the image's index in its batch, and a box."""
    return np.hstack([np.full((len(boxes), 1), image), boxes], dtype=np.float32)


def distributed_names(name: str, fpn: Fpn) -> list[str]:
    """The blobs that `distribute` makes of the RoIs with this name."""
    return [*(f"{name}_fpn{level}" for level in fpn.roi_levels), f"{name}_idx_restore_int32"]


def distribute(name: str, rois: Array, fpn: Fpn) -> Blobs:
    """The RoIs of each level, chosen by size, and the indices that restore their order."""
    sides = np.sqrt(np.maximum(rois[:, 3:] - rois[:, 1:3] + 1, 0).prod(axis=1))
    levels = np.floor(fpn.roi_canonical_level + np.log2(sides / fpn.roi_canonical_scale + 1e-6))
    levels = np.clip(levels, fpn.roi_min_level, fpn.roi_max_level)
    restore = np.argsort(np.argsort(levels, kind="stable")).astype(np.int32)
    parts = [rois[levels == level] for level in fpn.roi_levels]
    return dict(zip(distributed_names(name, fpn), [*parts, restore]))
