"""Detections painted on their picture."""

import colorsys
import itertools

import numpy as np

from blobgraph.detection.data.datasets import PERSON_KEYPOINTS, keypoint_names
from blobgraph.detection.detections import Detections
from blobgraph.experiments import as_bgr, opencv
from blobgraph.ops import Array

Colour = tuple[int, ...]

_CHAINS = (
    "left_ear left_eye nose right_eye right_ear",
    "left_wrist left_elbow left_shoulder right_shoulder right_elbow right_wrist",
    "left_shoulder left_hip left_knee left_ankle",
    "right_shoulder right_hip right_knee right_ankle",
    "left_hip right_hip",
)
_LIMBS = [
    (PERSON_KEYPOINTS.index(start), PERSON_KEYPOINTS.index(end))
    for chain in _CHAINS
    for start, end in itertools.pairwise(chain.split())
]
_SURE_LOGIT = 2.0
_GOLDEN_TURN = 0.618  # of the colour wheel, which keeps neighbours far apart


def draw(picture: Array, found: Detections, min_score: float = 0.5) -> Array:
    """A BGR copy of the picture, with the objects that score at least `min_score`."""
    canvas = as_bgr(picture).copy()
    stroke = max(round(max(canvas.shape) / 400), 1)
    shown = [index for index in np.argsort(found.scores) if found.scores[index] >= min_score]
    colours = [_colour(number) for number in range(len(shown))][::-1]
    if found.masks is not None:
        for index, colour in zip(shown, colours):
            mask = found.masks[index]
            canvas[mask] = 0.55 * canvas[mask] + 0.45 * np.array(colour)
    for index, colour in zip(shown, colours):
        label = f"{found.names[index]} {found.scores[index]:.2f}"
        _draw_box(canvas, found.boxes[index], label, colour, stroke)
        if found.keypoints is not None:
            names = keypoint_names([found.categories[index]], found.keypoints.shape[2])
            limbs = _LIMBS if names == PERSON_KEYPOINTS else []
            _draw_keypoints(canvas, found.keypoints[index], limbs, colour, stroke)
    return canvas


def _colour(number: int) -> Colour:
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(number * _GOLDEN_TURN % 1, 0.7, 1))


def _draw_box(canvas: Array, box: Array, label: str, colour: Colour, stroke: int) -> None:
    cv2, (x1, y1, x2, y2) = opencv(), np.rint(box).astype(int).tolist()
    cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, stroke)
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.2 + 0.22 * stroke
    (width, height), descent = cv2.getTextSize(label, *font, 1)
    left, bottom = max(min(x1, canvas.shape[1] - width), 0), max(y1, height + descent)
    cv2.rectangle(canvas, (left, bottom - height - descent), (left + width, bottom), colour, -1)
    cv2.putText(canvas, label, (left, bottom - descent), *font, (0, 0, 0), 1, cv2.LINE_AA)


def _draw_keypoints(
    canvas: Array, keypoints: Array, limbs: list[tuple[int, int]], colour: Colour, stroke: int
) -> None:
    cv2, places = opencv(), np.rint(keypoints[:2].T).astype(int).tolist()
    sure = {index: places[index] for index in np.flatnonzero(keypoints[2] > _SURE_LOGIT).tolist()}
    for start, end in limbs:
        if start in sure and end in sure:
            cv2.line(canvas, sure[start], sure[end], colour, stroke, cv2.LINE_AA)
    for place in sure.values():
        cv2.circle(canvas, place, stroke + 1, (255, 255, 255), -1, cv2.LINE_AA)
