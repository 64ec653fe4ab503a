"""Showing what the tracker found."""

import numpy as np

from blobgraph.experiments import opencv
from blobgraph.ops import Array
from blobgraph.tracking.tracker import Estimate

_GREEN = 0, 255, 0


def draw(frame: Array, estimate: Estimate) -> Array:
    """A copy of the frame with the target's box, or with its mask and rotated box."""
    picture = frame.copy()
    if estimate.mask is not None:
        picture[estimate.mask, 2] = 255
    corners = estimate.box.corners() if estimate.polygon is None else estimate.polygon
    opencv().polylines(picture, [corners.round().astype(np.int32)], True, _GREEN, 2)
    return picture
