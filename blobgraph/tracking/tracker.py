"""Following one target through a video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.experiments import Overrides, as_bgr
from blobgraph.files import PathLike
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box, with_context
from blobgraph.tracking.data.crops import cut_square, mean_color
from blobgraph.tracking.masks import outline, paste_mask
from blobgraph.tracking.model.anchors import anchor_grid, decode
from blobgraph.tracking.model.checkpoints import Weights
from blobgraph.tracking.model.trained import Model, Prediction
from blobgraph.tracking.settings import Settings

_LEAST_SIDE = 10
_LOST_WINDOW_INFLUENCE = 0.001


class Estimate(NamedTuple):
    """Where the target is in a frame."""

    box: Box
    score: float
    """The probability that it is the target."""
    mask: Array | None = None
    """From a mask tracker: for each pixel of the frame, whether it is the target's."""
    polygon: Array | None = None
    """From a mask tracker: the corners, [4, 2], of a rotated rectangle round the mask."""


@dataclass(frozen=True)
class _Target:
    template: list[Array]
    outside: Array
    center: Array
    size: Array
    is_lost: bool = False


class _Choice(NamedTuple):
    """The winning anchor. Its offset and size are in the crop's pixels."""

    row: int
    column: int
    offset: Array
    size: Array
    score: float
    penalty: float


class Tracker:
    """Follows one target, in the way that TRACK.TYPE names. Several may share a model.

    Frames are BGR, as OpenCV reads them; grey, BGRA and 16-bit ones are converted.
    """

    def __init__(self, model: Model) -> None:
        self.model, self._settings = model, model.settings.track
        self._target: _Target | None = None

    @classmethod
    def load(cls, config: PathLike, weights: Weights, overrides: Overrides = ()) -> "Tracker":
        """From an experiment's YAML file and a checkpoint; see `Settings.load`."""
        return cls(Model(Settings.load(config, overrides), weights))

    def init(self, frame: Array, box: Sequence[float] | Array) -> None:
        """Start, or start again, on the target in this box: x, y, width and height."""
        frame, target = as_bgr(frame), _as_box(box)
        target.check_within(frame.shape[1], frame.shape[0])
        center, size = np.array(target.center) - 0.5, np.array(target[2:])
        outside, side = mean_color(frame).astype(np.uint8), max(1, round(self._context(size)))
        crop = cut_square(frame, center, side, self._settings.exemplar_size, outside)
        self._target = _Target(self.model.template(crop), outside, center, size)

    def track(self, frame: Array) -> Estimate:
        """Find the target in the next frame."""
        if (old := self._target) is None:
            raise Error("Call init(frame, box) before track(frame).")
        settings, frame = self._settings, as_bgr(frame)
        zoom = settings.exemplar_size / self._context(old.size)
        crop_size = settings.lost_instance_size if old.is_lost else settings.instance_size
        side = max(1, round(crop_size / zoom))
        crop = cut_square(frame, old.center, side, crop_size, old.outside)
        prediction = self.model.search(old.template, crop)
        best = self._choose(prediction, old.size * zoom, old.is_lost)

        rate = best.penalty * best.score * settings.lr
        center, size = (
            old.center + best.offset / zoom,
            old.size * (1 - rate) + best.size / zoom * rate,
        )
        bounds = np.array(frame.shape[1::-1])
        if settings.type == "SiamRPNLTTracker":
            self._target = self._long_term(old, center, size, best.score)
            center, size = _clamped(self._target.center, self._target.size, bounds)
        else:
            center, size = _clamped(center, size, bounds)
            self._target = replace(old, center=center, size=size)
        box = Box.around(*center, *size)
        if settings.type != "SiamMaskTracker":
            return Estimate(box, best.score)

        pixel, cell = side / crop_size, np.array([best.column, best.row])
        step = self.model.settings.anchor.stride * pixel
        left, top = old.center - side / 2 + (cell - settings.base_size / 2) * step
        square = Box(left, top, settings.exemplar_size * pixel, settings.exemplar_size * pixel)
        logits = self.model.mask(prediction, best.row, best.column)
        mask = paste_mask(logits, square, *bounds) > settings.mask_thershold
        return Estimate(box, best.score, mask, outline(mask, box))

    def _context(self, size: Array) -> float:
        return float(with_context(size[0], size[1], self._settings.context_amount))

    def _choose(self, prediction: Prediction, size: Array, is_lost: bool) -> _Choice:
        """The best anchor, after penalties for distance and for a change of size or shape."""
        require(
            np.isfinite(prediction.cls).all() and np.isfinite(prediction.loc).all(),
            "The model gave NaN or infinity. Are the weights those of a run that diverged?",
        )
        cells, (background, target) = prediction.cls.shape[-1], prediction.cls.astype(float)
        scores = np.exp(-np.logaddexp(0, background - target))
        boxes = decode(prediction.loc, anchor_grid(self.model.settings.anchor, cells))
        resizing = _change(with_context(boxes[2], boxes[3]) / with_context(size[0], size[1]))
        reshaping = _change(size[0] / size[1] * boxes[3] / boxes[2])
        penalties = np.exp(-self._settings.penalty_k * (resizing * reshaping - 1))
        influence = _LOST_WINDOW_INFLUENCE if is_lost else self._settings.window_influence
        window = np.outer(np.hanning(cells), np.hanning(cells))
        merits = penalties * scores * (1 - influence) + window * influence
        anchor, row, column = at = np.unravel_index(np.argmax(merits), merits.shape)
        offset, new_size = boxes[:, anchor, row, column].reshape(2, 2)
        return _Choice(int(row), int(column), offset, new_size, float(scores[at]), penalties[at])

    def _long_term(self, old: _Target, center: Array, size: Array, score: float) -> _Target:
        if score < self._settings.confidence_low:
            return replace(old, is_lost=True)
        is_lost = old.is_lost and score <= self._settings.confidence_high
        return replace(old, center=center, size=size, is_lost=is_lost)


def _as_box(numbers: Sequence[float] | Array) -> Box:
    try:
        return Box(*map(float, numbers))
    except (TypeError, ValueError):
        raise Error(
            f"A box is four numbers, x, y, width and height, not {numbers!r:.80}."
        ) from None


def _change(ratio: Array) -> Array:
    return np.asarray(np.maximum(ratio, 1 / ratio))


def _clamped(center: Array, size: Array, bounds: Array) -> tuple[Array, Array]:
    return np.clip(center, 0, bounds), np.maximum(np.minimum(size, bounds), _LEAST_SIDE)
