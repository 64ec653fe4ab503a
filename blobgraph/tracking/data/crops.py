"""Cutting squares out of frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.experiments import opencv
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box

_LARGEST_COPY = 4096


def as_input(pictures: Sequence[Array]) -> Array:
    """Pictures as a net takes them: float32 NCHW, still BGR from 0 to 255."""
    return np.ascontiguousarray(np.stack(pictures).transpose(0, 3, 1, 2), np.float32)


def mean_color(frame: Array) -> Array:
    return np.array(opencv().mean(frame)[:3])


def nearest_within(indices: Array, count: Any) -> tuple[Array, Array]:
    """The nearest indices from 0 to `count - 1`, and whether each was one of those."""
    nearest = np.clip(indices, 0, count - 1)
    return nearest, nearest == indices


def first_pixel(center: Array, side: Any) -> Any:
    """The column and the row at which a square starts."""
    return np.floor(center - (side + 1) / 2 + 0.5)


def cut_square(frame: Array, center: Array, side: int, size: int, outside: Array) -> Array:
    """The whole pixels round a centre, resized to `size`, with the colour `outside` past edges."""
    cv2 = opencv()
    left, top = map(int, first_pixel(center, side))
    if side > _LARGEST_COPY:  # nearly all of it is outside, so sample it in place
        step = side / size
        back = np.array([[step, 0, left + (step - 1) / 2], [0, step, top + (step - 1) / 2]])
        flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, outside.tolist()
        return np.asarray(
            cv2.warpAffine(frame, back, (size, size), flags=flags, borderValue=border)
        )
    inside = frame[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    square = inside
    if inside.shape[:2] != (side, side):
        square = np.tile(np.tile(outside, (side, 1)), (side, 1, 1))  # whole rows copy faster
        square[max(-top, 0) :, max(-left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return np.asarray(cv2.resize(square, (size, size)))


def warp(picture: Array, window: Box, size: tuple[int, int], outside: Array | None = None) -> Array:
    """Stretch a window so that its edges pass through the outermost pixels' centres."""
    across, down = (size[0] - 1) / window.width, (size[1] - 1) / window.height
    matrix = np.array([[across, 0, -across * window.x], [0, down, -down * window.y]])
    border = 0 if outside is None else outside.tolist()
    return np.asarray(opencv().warpAffine(picture, matrix, size, borderValue=border))
