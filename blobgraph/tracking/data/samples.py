"""Training samples, each a pure function of the seed and its index."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.experiments import generator, read_picture
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box, with_context
from blobgraph.tracking.data.augmentation import augment, to_gray
from blobgraph.tracking.data.crops import as_input
from blobgraph.tracking.data.datasets import Crop, Mixture
from blobgraph.tracking.data.preparation import CONTEXT_SIDE
from blobgraph.tracking.model.anchors import BACKGROUND, TARGET, AnchorTargets, Targets
from blobgraph.tracking.model.points import PointTargets
from blobgraph.tracking.settings import Augmentation, Settings


class Sample(NamedTuple):
    template: Array
    search: Array
    box: Box
    """Of the object in the middle of the search crop, which in a negative pair is another one."""
    targets: Targets


def as_blobs(samples: Sequence[Sample]) -> dict[str, Array]:
    """The inputs of the training net."""
    labels, deltas, weights = map(np.stack, zip(*(sample.targets for sample in samples)))
    shape = len(samples), -1, *labels.shape[2:]
    return {
        "template": as_input([sample.template for sample in samples]),
        "search": as_input([sample.search for sample in samples]),
        "labels": (labels == TARGET).ravel().astype(np.int32),
        "is_positive": (labels == TARGET).ravel().astype(np.float32),
        "is_negative": (labels == BACKGROUND).ravel().astype(np.float32),
        "deltas": deltas.reshape(shape),
        "delta_weights": np.repeat(weights[:, None], 4, axis=1).reshape(shape),
    }


class Samples:
    """The endless list of samples that these settings and this seed train on."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._settings, self._seed = settings, seed
        self.mixture = Mixture(settings.dataset, seed)
        self._targets = PointTargets(settings) if settings.ban.ban else AnchorTargets(settings)

    def __getitem__(self, index: int) -> Sample:
        data, train = self._settings.dataset, self._settings.train
        random = generator(self._seed, "sample", index)
        first, second, is_same = self.mixture.pair(index, random)
        is_gray = random.random() < data.gray
        template, _ = self._view(first, train.exemplar_size, data.template, is_gray, random)
        search, box = self._view(second, train.search_size, data.search, is_gray, random)
        label = self._targets.positive if is_same else self._targets.negative
        return Sample(template, search, box, label(box, random))

    def batch(self, indices: Iterable[int]) -> dict[str, Array]:
        return as_blobs([self[index] for index in indices])

    def _view(
        self, crop: Crop, size: int, how: Augmentation, is_gray: bool, random: np.random.Generator
    ) -> tuple[Array, Box]:
        picture = read_picture(crop.path)
        scale = CONTEXT_SIDE / with_context(crop.width, crop.height)
        middle = picture.shape[1] // 2, picture.shape[0] // 2
        box = Box.around(*middle, crop.width * scale, crop.height * scale)
        # The tracker scales a target to fill its template, whatever the size of that.
        zoom = self._settings.train.exemplar_size / CONTEXT_SIDE
        return augment(to_gray(picture) if is_gray else picture, box, size, how, random, zoom)
