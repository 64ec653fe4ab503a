"""Following targets through a video."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.experiments import Overrides, as_bgr
from blobgraph.files import PathLike
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.crops import cut_square, mean_color
from blobgraph.tracking.masks import outline, paste_mask
from blobgraph.tracking.model.checkpoints import Weights
from blobgraph.tracking.model.trained import Model, Prediction
from blobgraph.tracking.motion import Place, Search, sigmoid, template_side

_LARGEST_BATCH = 8  # more would take memory, and gain no speed


class Estimate(NamedTuple):
    """Where the target is in a frame."""

    box: Box
    score: float
    """The probability that it is the target."""
    mask: Array | None = None
    """From a mask tracker: for each pixel of the frame, whether it is the target's."""
    polygon: Array | None = None
    """From a mask tracker: the corners, [4, 2], of a rotated rectangle round the mask."""


class _Target(NamedTuple):
    template: list[Array]
    outside: Array
    search: Search

    def crop(self, frame: Array) -> Array:
        search = self.search
        return cut_square(frame, search.center, int(search.side), search.crop_size, self.outside)


class Tracker:
    """Follows one target, in the way that TRACK.TYPE names. Several may share a model.

    Frames are BGR, as OpenCV reads them; grey, BGRA and 16-bit ones are converted.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self._target: _Target | None = None

    @classmethod
    def load(
        cls, config: PathLike | None, weights: Weights, overrides: Overrides = ()
    ) -> "Tracker":
        """With the model that `Model.load` gives."""
        return cls(Model.load(weights, config, overrides))

    def init(self, frame: Array, box: Sequence[float] | Array) -> None:
        """Start, or start again, on the target in this box: x, y, width and height."""
        self._target = _start(self.model, as_bgr(frame), box)

    def track(self, frame: Array) -> Estimate:
        """Find the target in the next frame."""
        if (target := self._target) is None:
            raise Error("Call init(frame, box) before track(frame).")
        frame = as_bgr(frame)
        prediction = self.model.search(target.template, target.crop(frame))
        self._target, estimate = _follow(self.model, target, prediction, frame)
        return estimate


class MultiTracker:
    """Follows several targets in batches. Each moves as it would with a `Tracker` of its own."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._targets: list[_Target] | None = None

    def init(self, frame: Array, boxes: Iterable[Sequence[float] | Array]) -> None:
        """Start, or start again, on the targets in these boxes."""
        frame = as_bgr(frame)
        self._targets = [_start(self.model, frame, box) for box in boxes]

    def track(self, frame: Array) -> list[Estimate]:
        """Find each target in the next frame."""
        if (targets := self._targets) is None:
            raise Error("Call init(frame, boxes) before track(frame).")
        frame, predictions = as_bgr(frame), dict[int, Prediction]()
        for batch in _batches(targets):
            templates, crops = zip(*((targets[n].template, targets[n].crop(frame)) for n in batch))
            predictions.update(zip(batch, self.model.search_batch(templates, crops)))
        results = [_follow(self.model, x, predictions[n], frame) for n, x in enumerate(targets)]
        self._targets = [target for target, _ in results]
        return [estimate for _, estimate in results]


def _batches(targets: Sequence[_Target]) -> Iterable[list[int]]:
    """The targets' numbers. Lost ones have larger crops, and so batches of their own."""
    for size in {target.search.crop_size for target in targets}:
        alike = [n for n, target in enumerate(targets) if target.search.crop_size == size]
        yield from (alike[at : at + _LARGEST_BATCH] for at in range(0, len(alike), _LARGEST_BATCH))


def _start(model: Model, frame: Array, numbers: Sequence[float] | Array) -> _Target:
    box, settings = _as_box(numbers), model.settings
    box.check_within(frame.shape[1], frame.shape[0])
    place, outside = Place.of(np.array(box)), mean_color(frame).astype(np.uint8)
    side = int(template_side(settings, place))
    crop = cut_square(frame, place.center, side, settings.track.exemplar_size, outside)
    return _Target(model.template(crop), outside, Search(settings, place, is_lost=False))


def _follow(
    model: Model, old: _Target, prediction: Prediction, frame: Array
) -> tuple[_Target, Estimate]:
    require(
        np.isfinite(prediction.cls).all() and np.isfinite(prediction.loc).all(),
        "The model gave NaN or infinity. Are the weights those of a run that diverged?",
    )
    settings, bounds = model.settings, np.array(frame.shape[1::-1])
    move = old.search.move(prediction.cls.astype(float), prediction.loc.astype(float), bounds)
    target = old._replace(search=Search(settings, move.place, bool(move.is_lost)))
    box, score = Box(*move.box.tolist()), float(move.score)
    if settings.track.type != "SiamMaskTracker":
        return target, Estimate(box, score)
    (column, row), square = move.cell, Box(*old.search.mask_square(move.cell))
    probabilities = paste_mask(sigmoid(model.mask(prediction, row, column)), square, *bounds)
    mask = probabilities > settings.track.mask_thershold
    return target, Estimate(box, score, mask, outline(mask, box))


def _as_box(numbers: Sequence[float] | Array) -> Box:
    try:
        return Box(*map(float, numbers))
    except (TypeError, ValueError):
        raise Error(
            f"A box is four numbers, x, y, width and height, not {numbers!r:.80}."
        ) from None
