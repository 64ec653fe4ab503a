"""The anchors and the RoIs of each level."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.ops import Array

Blobs: TypeAlias = dict[str, Array]


class Grid(NamedTuple):
    """A level that has anchors."""

    level: int
    suffix: str
    """What the names of its blobs end in."""
    anchors: Array
    """Those of its top left cell."""

    @property
    def stride(self) -> int:
        return 1 << self.level


def grids(config: Config) -> list[Grid]:
    """The levels of the RPN or of RetinaNet, from fine to coarse."""
    suffix = "_fpn{}" if config.fpn.fpn_on else ""
    return [
        Grid(level, suffix.format(level), _cell_anchors(1 << level, _shapes(config, level)))
        for level in config.anchor_levels
    ]


def _shapes(config: Config, level: int) -> list[tuple[float, float]]:
    """Each anchor's size and aspect ratio, in the order of the channels."""
    fpn, rpn, retinanet = config.fpn, config.rpn, config.retinanet
    if retinanet.retinanet_on:
        steps = retinanet.scales_per_octave
        sizes = [retinanet.anchor_scale * 2 ** (level + step / steps) for step in range(steps)]
        return [(size, ratio) for size in sizes for ratio in retinanet.aspect_ratios]
    if fpn.fpn_on:
        size = fpn.rpn_anchor_start_size * 2 ** (level - fpn.rpn_min_level)
        return [(size, ratio) for ratio in fpn.rpn_aspect_ratios]
    return [(size, ratio) for ratio in rpn.aspect_ratios for size in rpn.sizes]


def _cell_anchors(stride: int, shapes: Sequence[tuple[float, float]]) -> Array:
    sizes, ratios = np.array(shapes, np.float64).T
    widths = np.round(stride / np.sqrt(ratios))
    halves = (np.stack([widths, np.round(widths * ratios)]) * sizes / stride - 1).T / 2
    return np.hstack([-halves, halves], dtype=np.float32) + np.float32((stride - 1) / 2)


def as_rois(corners: Array, image: int = 0) -> Array:
    """Rows of the image's index in its batch, and a box."""
    return np.hstack([np.full((len(corners), 1), image), corners], dtype=np.float32)


def padded(x: Array, rows: int) -> Array:
    return np.pad(x, [(0, rows - len(x)), *[(0, 0)] * (x.ndim - 1)])


def padded_rois(rois: Array, rows: int) -> Array:
    """For rows that begin with their image. The spare ones have the image -1."""
    result = padded(rois, rows)
    result[len(rois) :, 0] = -1
    return result


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:] - boxes[:, :2] + 1).prod(axis=1))


def mirrored(boxes: Array, width: int) -> Array:
    """The boxes in the mirror image of a picture of this width."""
    x1, y1, x2, y2 = boxes.T
    return np.stack([width - 1 - x2, y1, width - 1 - x1, y2], axis=1)


def level_rule(config: Config) -> dict[str, Any]:
    """The arguments of an operator that chooses each RoI's level."""
    return {
        "roi_min_level": config.roi_levels[0],
        "roi_max_level": config.roi_levels[-1],
        "roi_canonical_level": config.fpn.roi_canonical_level,
        "roi_canonical_scale": config.fpn.roi_canonical_scale,
    }


def distributed_names(name: str, config: Config) -> list[str]:
    """The RoIs of each level, and the indices that restore their order."""
    return [*(f"{name}_fpn{level}" for level in config.roi_levels), f"{name}_idx_restore_int32"]
