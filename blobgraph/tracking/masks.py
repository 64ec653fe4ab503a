"""From a mask's probabilities to a region of the frame."""

import numpy as np

from blobgraph.experiments import opencv
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.crops import warp

_LEAST_AREA = 100


def paste_mask(probabilities: Array, square: Box, width: int, height: int) -> Array:
    """Each pixel's probability, in a frame of which the mask covers `square`."""
    zoom = len(probabilities) / square.width
    frame = Box(-square.x * zoom, -square.y * zoom, width * zoom, height * zoom)
    return warp(probabilities, frame, (int(width), int(height)))


def outline(mask: Array, box: Box) -> Array:
    """The smallest rotated rectangle round the mask's largest part; or the box, if that is tiny."""
    cv2 = opencv()
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) <= _LEAST_AREA:
        return box.corners()
    return np.asarray(cv2.boxPoints(cv2.minAreaRect(largest)), float)
