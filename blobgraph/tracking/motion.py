"""How a target's box follows from the model's outputs, for every kind of head and tracker.

This is plain arithmetic on arrays, with no branch on their values. So the tracker runs it in NumPy,
and the export records the very same code as operators.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from blobgraph.ops import Array
from blobgraph.tracking.boxes import with_context
from blobgraph.tracking.model.anchors import anchor_grid, decode
from blobgraph.tracking.model.points import decode_distances, point_grid
from blobgraph.tracking.settings import AnchorSettings, PointSettings, Settings

_LEAST_SIDE = 10
_LOST_WINDOW_INFLUENCE = 0.001
_LARGEST_LOGIT = 80  # whose exponential is still a float32


class Place(NamedTuple):
    """A centre and a size."""

    center: Array
    size: Array

    @classmethod
    def of(cls, box: Array) -> "Place":
        return cls(box[:2] + (box[2:] - 1) / 2, box[2:])

    def box(self) -> Array:
        return np.concatenate([self.center - self.size / 2, self.size])

    def clamped(self, bounds: Array) -> "Place":
        size = np.maximum(np.minimum(self.size, bounds), _LEAST_SIDE)
        return Place(np.minimum(np.maximum(self.center, 0), bounds), size)


class Move(NamedTuple):
    """What one frame brings."""

    box: Array
    score: Any
    cell: Array
    """The column and the row of the score map that won."""
    place: Place
    """Where to look in the next frame."""
    is_lost: Any


def sigmoid(logits: Array) -> Any:
    return 1 / (1 + np.exp(np.minimum(-logits, _LARGEST_LOGIT)))


def template_side(settings: Settings, place: Place) -> Any:
    """Of the square in the frame that becomes the template."""
    return np.maximum(np.rint(_context(settings, place)), 1)


class Search:
    """One look for a target that was last seen at `place`.

    The square of `side` pixels round `center` goes to the model, resized to `crop_size`.
    """

    def __init__(self, settings: Settings, place: Place, is_lost: bool) -> None:
        self._settings, self._old, self._is_lost = settings, place, is_lost
        track = settings.track
        self._zoom = track.exemplar_size / _context(settings, place)
        self.crop_size = track.lost_instance_size if is_lost else track.instance_size
        self.center, self.side = place.center, np.maximum(np.rint(self.crop_size / self._zoom), 1)

    def move(self, cls: Array, loc: Array, bounds: Array) -> Move:
        """From the model's outputs, in a frame of this width and height."""
        track, old = self._settings.track, self._old
        cell, found, score, penalty = self._choose(cls, loc)
        rate = penalty * score * track.lr
        new = Place(
            old.center + found[:2] / self._zoom,
            old.size * (1 - rate) + found[2:] / self._zoom * rate,
        )
        if track.type != "SiamRPNLTTracker":
            new = new.clamped(bounds)
            return Move(new.box(), score, cell, new, False)
        is_weak = score < track.confidence_low
        new = Place(*(np.where(is_weak, before, now) for before, now in zip(old, new)))
        is_lost = is_weak | (score <= track.confidence_high) if self._is_lost else is_weak
        return Move(new.clamped(bounds).box(), score, cell, new, is_lost)

    def mask_square(self, cell: Array) -> Array:
        """The box in the frame that this cell's mask covers."""
        track, pixel = self._settings.track, self.side / self.crop_size
        shift = (cell - track.base_size / 2) * self._settings.anchor.stride * pixel
        corner = self.center - self.side / 2 + shift
        return np.concatenate([corner, np.full(2, track.exemplar_size) * pixel])

    def _choose(self, cls: Array, loc: Array) -> tuple[Array, Array, Any, Any]:
        """The best candidate, after penalties for distance and for a change of size or shape."""
        settings, track, (_, anchors, side, _) = self._settings, self._settings.track, cls.shape
        scores = sigmoid(cls[1] - cls[0]).reshape(-1)
        boxes = _decoder(settings.ban.ban, settings.point, settings.anchor, side)(loc).reshape(
            4, -1
        )
        (width, height), (widths, heights) = self._old.size * self._zoom, boxes[2:]
        resizing = _change(with_context(widths, heights) / with_context(width, height))
        reshaping = _change(width / height * heights / widths)
        penalties = np.exp(-track.penalty_k * (resizing * reshaping - 1))
        influence = _LOST_WINDOW_INFLUENCE if self._is_lost else track.window_influence
        merits = penalties * scores * (1 - influence) + _window(anchors, side) * influence
        best = np.argmax(merits)
        box, score, penalty = (np.take(x, best, -1) for x in (boxes, scores, penalties))
        return best // np.array([1, side]) % side, box, score, penalty


def _context(settings: Settings, place: Place) -> Any:
    return with_context(place.size[0], place.size[1], settings.track.context_amount)


def _change(ratio: Any) -> Any:
    return np.maximum(ratio, 1 / ratio)


@lru_cache
def _decoder(
    has_points: bool, point: PointSettings, anchor: AnchorSettings, side: int
) -> Callable[[Array], Array]:
    """From the output "loc" to each candidate's centre and size."""
    if has_points:
        return partial(decode_distances, points=point_grid(point.stride, side))
    return partial(decode, anchors=anchor_grid(anchor, side))


@lru_cache
def _window(anchors: int, side: int) -> Array:
    """The Hann window's value for each candidate."""
    return np.tile(np.outer(np.hanning(side), np.hanning(side)).ravel(), anchors)
