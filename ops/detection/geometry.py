"""The arithmetic of boxes in NumPy, for the operators and for `blobgraph.boxes`.

An upright box is (x1, y1, x2, y2) along the last axis. With `inclusive`, both corners lie inside
it, so that its width is x2 - x1 + 1. A rotated box is (centre x, centre y, width, height, angle),
with the angle in degrees, anticlockwise.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from blobgraph.graph.spec import INT32, Array, Result

UPRIGHT, ROTATED = 4, 5
"""How many numbers a box of each kind has."""

UNIT_WEIGHTS = (1.0, 1.0, 1.0, 1.0)
LARGEST_GROWTH = math.log(1000 / 16)
LEVEL_SLACK = 1e-6
"""Lets a RoI of just a level's size reach that level, despite rounding."""


def sizes_of(boxes: Array, inclusive: bool = True) -> Result:
    """Widths and heights."""
    if boxes.shape[-1] == ROTATED:
        return boxes[..., 2:4]
    return boxes[..., 2:] - boxes[..., :2] + int(inclusive)


def centres_and_sizes(boxes: Array, inclusive: bool = True) -> tuple[Array, Array]:
    sizes = sizes_of(boxes, inclusive)
    return boxes[..., :2] if boxes.shape[-1] == ROTATED else boxes[..., :2] + sizes / 2, sizes


def encode(boxes: Array, goals: Array, weights: Sequence[float] = UNIT_WEIGHTS) -> Array:
    """The deltas that move each upright box onto its goal, times `weights`."""
    (centres, sizes), (new_centres, new_sizes) = map(centres_and_sizes, (boxes, goals))
    deltas: Array = np.concatenate([(new_centres - centres) / sizes, np.log(new_sizes / sizes)], -1)
    deltas *= np.array(weights, np.float32)
    return deltas


def decode(
    boxes: Array,
    deltas: Array,
    weights: Sequence[float] = UNIT_WEIGHTS,
    largest_growth: float = LARGEST_GROWTH,
    inclusive: bool = True,
) -> Array:
    """The boxes moved by these deltas. No side grows by more than exp(`largest_growth`) times.

    The deltas are divided by `weights`. A rotated box has a fifth delta: its turn, in radians.
    """
    centres, sizes = centres_and_sizes(boxes, inclusive)
    scaled = deltas[..., :4] / np.array(weights, np.promote_types(deltas.dtype, np.float32))
    centres = centres + scaled[..., :2] * sizes
    sizes = sizes * np.exp(np.minimum(scaled[..., 2:], largest_growth))
    if boxes.shape[-1] == ROTATED:
        return np.concatenate([centres, sizes, boxes[..., 4:] + np.degrees(deltas[..., 4:])], -1)
    halves = sizes / 2
    return np.concatenate([centres - halves, centres + halves - int(inclusive)], -1)


def clip(boxes: Array, image_size: ArrayLike, inclusive: bool = True) -> Array:
    """Upright boxes, cut to an image of this (width, height)."""
    ends = np.copy(image_size).astype(boxes.dtype) - int(inclusive)
    cut: Array = np.maximum(np.minimum(boxes, np.concatenate([ends, ends], -1)), 0)
    return cut


def intersection_over_union(a: Array, b: Array, inclusive: bool = True) -> Array:
    """The IoU of upright boxes that broadcast against each other, in their own precision."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return iou_of_columns(columns_of(a, inclusive), columns_of(b, inclusive), inclusive)


def columns_of(boxes: Array, inclusive: bool) -> list[Array]:
    """x1, y1, x2, y2 and the area, to be computed once for boxes that are compared many times."""
    x1, y1, x2, y2 = np.moveaxis(boxes, -1, 0).copy()
    return [x1, y1, x2, y2, (x2 - x1 + inclusive) * (y2 - y1 + inclusive)]


def iou_of_columns(a: Sequence[Array], b: Sequence[Array], inclusive: bool) -> Array:
    (ax1, ay1, ax2, ay2, a_area), (bx1, by1, bx2, by2, b_area), extra = a, b, int(inclusive)
    width = np.maximum(np.minimum(ax2, bx2) - np.maximum(ax1, bx1) + extra, 0)
    height = np.maximum(np.minimum(ay2, by2) - np.maximum(ay1, by1) + extra, 0)
    return share_of_union(width * height, a_area + b_area)


def share_of_union(shared: Array, summed_areas: Array) -> Array:
    """The IoU of two shapes, from the area that they share. It is 0 if they share nothing."""
    return np.where(shared > 0, shared / (summed_areas - shared), 0)


def best_first(scores: Array, count: int = 0) -> Array:
    """The positions of the `count` highest scores, or of all if it is 0. NaNs are left out."""
    floor = -np.inf
    if 0 < count < len(scores):
        floor = np.fmax(-np.partition(-scores, count - 1)[count - 1], floor)
    positions = np.flatnonzero(scores >= floor)
    return positions[np.argsort(-scores[positions], kind="stable")][: count if count > 0 else None]


def anchors_at(cell: Array, stride: float, positions: Array, columns: int) -> Array:
    """Anchors of a grid that repeats those of its top left `cell` every `stride` pixels.

    `positions` count by row, then by column, then by anchor within the cell.
    """
    place, kind = np.divmod(positions, len(cell))
    row, column = np.divmod(place, columns)
    still = np.zeros_like(row)
    steps = [column, row, column, row] if cell.shape[1] == UPRIGHT else [column, row, *[still] * 3]
    return np.asarray(cell[kind] + np.stack(steps, axis=1).astype(cell.dtype) * stride)


def best_anchors(
    scores: Array, deltas: Array, cell: Array, stride: float, count: int
) -> tuple[Array, Array, Array]:
    """The `count` best anchors of one image, best first, with their deltas and their scores.

    For A anchors in the `cell`, `scores` is [A, H, W] and `deltas` [4A, H, W] (5A if rotated).
    """
    kinds, rows, columns = scores.shape
    flat = scores.transpose(1, 2, 0).ravel()
    best = best_first(flat, count)
    moves = deltas.reshape(*cell.shape, rows * columns)[best % kinds, :, best // kinds]
    return anchors_at(cell, stride, best, columns), moves, flat[best]


def distribute(
    rois: Array, levels: range, canonical_level: int, canonical_side: float, inclusive: bool = True
) -> list[Array]:
    """The RoIs of each level of a feature pyramid, then the indices that restore their order.

    A RoI is its image's number and an upright box. One with the area of a square of
    `canonical_side` goes to `canonical_level`, and each doubling of the side adds one level.
    """
    sides = np.sqrt(np.maximum(sizes_of(rois[:, 1:], inclusive).prod(axis=1), 0))
    chosen = np.floor(canonical_level + np.log2(sides / canonical_side + LEVEL_SLACK))
    chosen = chosen.clip(levels[0], levels[-1])
    restore = np.argsort(np.argsort(chosen, kind="stable")).astype(INT32)
    return [*(rois[chosen == level] for level in levels), restore]
