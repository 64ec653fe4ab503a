"""Anchors, and their training targets."""

import math
from typing import NamedTuple

import numpy as np

from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box, overlaps
from blobgraph.tracking.settings import AnchorSettings, Settings

IGNORED, BACKGROUND, TARGET = -1, 0, 1
_NEGATIVE_REACH = 3


def anchor_grid(settings: AnchorSettings, side: int) -> Array:
    """[4, A, side, side]: centres, counted from the middle of the crop, and sizes."""
    offsets = (np.arange(side) - side // 2) * settings.stride
    widths, heights = np.array(settings.sizes(), float).T[:, :, None, None]
    return np.stack(np.broadcast_arrays(offsets, offsets[:, None], widths, heights))


def decode(deltas: Array, anchors: Array) -> Array:
    """The centres and sizes that the anchors are moved to."""
    growth = np.exp(np.clip(deltas[2:], -20, 20))
    return np.concatenate([anchors[:2] + deltas[:2] * anchors[2:], anchors[2:] * growth])


class Targets(NamedTuple):
    labels: Array
    """[A, S, S] of IGNORED, BACKGROUND and TARGET."""
    deltas: Array
    """[4, A, S, S]: what the head should give."""
    weights: Array
    """[A, S, S]: how much each anchor's deltas count."""


class AnchorTargets:
    """Labels the anchors of a search picture, given the target's box in it."""

    def __init__(self, settings: Settings) -> None:
        self._train, self._stride = settings.train, settings.anchor.stride
        self._anchors = anchor_grid(settings.anchor, settings.train.output_size)
        self._anchors[:2] += settings.train.search_size // 2
        corners = self._anchors[:2] - self._anchors[2:] / 2
        self._boxes = np.moveaxis(np.concatenate([corners, self._anchors[2:]]), 0, -1)

    def positive(self, box: Box, random: np.random.Generator) -> Targets:
        """For a pair that shows one object twice."""
        train, anchors = self._train, self._anchors
        overlap = overlaps(self._boxes, np.array(box))
        labels, weights = np.full(overlap.shape, IGNORED), np.zeros(overlap.shape, np.float32)
        chosen = some_of(overlap > train.thr_high, train.pos_num, random)
        labels.flat[chosen], weights.flat[chosen] = TARGET, 1 / (len(chosen) + 1e-6)
        others = some_of(overlap < train.thr_low, train.total_num - train.pos_num, random)
        labels.flat[others] = BACKGROUND
        center, size = np.reshape([box.center, box[2:]], (2, 2, 1, 1, 1))
        deltas = np.concatenate([(center - anchors[:2]) / anchors[2:], np.log(size / anchors[2:])])
        return Targets(labels, deltas.astype(np.float32), weights)

    def negative(self, box: Box, random: np.random.Generator) -> Targets:
        """For a search picture that has another object at `box`, which is the thing to reject."""
        train, shape = self._train, self._anchors.shape
        columns, rows = (
            np.abs(np.arange(train.output_size) - self._cell_of(at)) <= _NEGATIVE_REACH
            for at in box.center
        )
        labels = np.full(shape[1:], IGNORED)
        near = np.broadcast_to(rows[:, None] & columns, labels.shape)
        labels.flat[some_of(near, train.neg_num, random)] = BACKGROUND
        return Targets(labels, np.zeros(shape, np.float32), np.zeros(shape[1:], np.float32))

    def _cell_of(self, at: float) -> int:
        offset = at - self._train.search_size // 2
        return self._train.output_size // 2 + math.ceil(offset / self._stride + 0.5)


def some_of(candidates: Array, most: int, random: np.random.Generator) -> Array:
    indices = np.flatnonzero(candidates)
    return random.choice(indices, min(most, len(indices)), replace=False)
