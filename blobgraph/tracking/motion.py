"""How a target's box follows from the model's outputs, for every kind of head and tracker.

This is plain arithmetic on arrays, with no branch on their values. So the tracker runs it in NumPy,
and the export records the very same code as operators.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from blobgraph.ops import Array
from blobgraph.tracking.boxes import with_context
from blobgraph.tracking.model.anchors import anchor_grid, decode
from blobgraph.tracking.model.points import decode_distances, point_grid
from blobgraph.tracking.settings import Settings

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
        track, (_, anchors, side, _) = self._settings.track, cls.shape
        scores = sigmoid(cls[1] - cls[0]).reshape(-1)
        boxes = self._decode(loc).reshape(4, -1)
        (width, height), (widths, heights) = self._old.size * self._zoom, boxes[2:]
        resizing = _change(with_context(widths, heights) / with_context(width, height))
        reshaping = _change(width / height * heights / widths)
        penalties = np.exp(-track.penalty_k * (resizing * reshaping - 1))
        influence = _LOST_WINDOW_INFLUENCE if self._is_lost else track.window_influence
        cells, window = _cells_and_window(anchors, side)
        best = np.argmax(penalties * scores * (1 - influence) + window * influence)
        cell, box, score, penalty = (
            np.take(x, best, -1) for x in (cells, boxes, scores, penalties)
        )
        return cell, box, score, penalty

    def _decode(self, loc: Array) -> Array:
        settings, side = self._settings, loc.shape[-1]
        if settings.ban.ban:
            return decode_distances(loc, point_grid(settings.point.stride, side))
        return decode(loc, anchor_grid(settings.anchor, side))


def _context(settings: Settings, place: Place) -> Any:
    return with_context(place.size[0], place.size[1], settings.track.context_amount)


def _change(ratio: Any) -> Any:
    return np.maximum(ratio, 1 / ratio)


@lru_cache
def _cells_and_window(anchors: int, side: int) -> tuple[Array, Array]:
    """For each candidate, its column and row, and the Hann window there."""
    _, rows, columns = np.indices((anchors, side, side)).reshape(3, -1)
    return np.stack([columns, rows]), np.hanning(side)[rows] * np.hanning(side)[columns]
