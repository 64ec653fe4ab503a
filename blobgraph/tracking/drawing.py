"""Showing what the tracker found."""

import itertools
from collections.abc import Iterable

import numpy as np

from blobgraph.experiments import opencv
from blobgraph.ops import Array
from blobgraph.tracking.tracker import Estimate

_COLORS = (0, 255, 0), (255, 128, 0), (0, 200, 255), (255, 0, 255), (255, 255, 0), (0, 0, 255)


def draw(frame: Array, estimates: Iterable[Estimate]) -> Array:
    """A copy of the frame with each target's box, or with its mask and rotated box."""
    picture = frame.copy()
    for estimate, color in zip(estimates, itertools.cycle(_COLORS)):
        if estimate.mask is not None:
            picture[estimate.mask, 2] = 255
        corners = estimate.box.corners() if estimate.polygon is None else estimate.polygon
        opencv().polylines(picture, [corners.round().astype(np.int32)], True, color, 2)
    return picture
