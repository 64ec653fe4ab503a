import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.tracking import Model, MultiTracker, Settings, Tracker, initial_weights
from blobgraph.tracking.data import crops
from blobgraph.tracking.model.trained import Prediction
from tests.tracking.support import (
    FAMILIES,
    LONG_TERM,
    lively_weights,
    moving_square,
    textured_frames,
    tiny,
)


@pytest.fixture(scope="module")
def model():
    return Model(tiny(), initial_weights(tiny()))


def follow(model, frames, box):
    tracker = Tracker(model)
    tracker.init(frames[0], box)
    return [tracker.track(frame)[:2] for frame in frames[1:]]


def test_grey_transparent_and_deep_frames(model):
    frames, boxes = moving_square(3)
    grey = np.array(frames)[..., 0]
    want = follow(model, np.stack([grey] * 3, axis=-1), boxes[0])
    for form in (grey, np.stack([grey] * 4, axis=-1), grey.astype(np.uint16) * 257):
        assert follow(model, form, boxes[0]) == want


def test_trackers_share_a_model_without_meeting(model):
    frames, _ = moving_square(3)
    boxes, trackers = [(40, 30, 32, 24), (-5, 100, 20, 40)], [Tracker(model), Tracker(model)]
    for tracker, box in zip(trackers, boxes):
        tracker.init(frames[0], box)
    together = zip(*([tracker.track(frame)[:2] for tracker in trackers] for frame in frames[1:]))
    assert list(map(list, together)) == [follow(model, frames, box) for box in boxes]


def test_targets_in_batches_move_as_they_do_alone():
    """There are more than one batch takes, and some get lost, and so are cropped otherwise."""
    frames, random = moving_square(4)[0], np.random.default_rng(0)
    boxes, weights = random.uniform(10, 60, (11, 4)), lively_weights(tiny())
    scores = [follow(Model(tiny(), weights), frames[:2], box)[0][1] for box in boxes[:2]]
    model = Model(tiny(LONG_TERM | {"TRACK.CONFIDENCE_LOW": np.mean(scores)}), weights)
    tracker = MultiTracker(model)
    tracker.init(frames[0], boxes)
    for box, found in zip(boxes, zip(*map(tracker.track, frames[1:])), strict=True):
        want = [(*box, score) for box, score in follow(model, frames, box)]
        np.testing.assert_allclose([(*x.box, x.score) for x in found], want, atol=1e-3)
    tracker.init(frames[0], [])
    assert tracker.track(frames[1]) == []


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_follows_several_targets_as_it_follows_one(family):
    settings, (first, *frames) = FAMILIES[family](), textured_frames(3)
    model, boxes = Model(settings, lively_weights(settings)), [(40, 30, 32, 24), (150, -9, 30, 20)]
    several = MultiTracker(model)
    several.init(first, boxes)
    for box, estimates in zip(boxes, zip(*map(several.track, frames)), strict=True):
        alone = Tracker(model)
        alone.init(first, box)
        for got, want in zip(estimates, map(alone.track, frames)):
            assert (*got.box, got.score) == pytest.approx((*want.box, want.score), abs=1e-3)
            assert np.sum(got.mask != want.mask) <= 2


def test_mistakes_are_named(model):
    tracker, frame = Tracker(model), moving_square(1)[0][0]
    with pytest.raises(RuntimeError, match="Call init"):
        tracker.track(frame)
    for box, complaint in [((1, 2, 3), "four numbers"), ((0, 0, 1e6, 9), "far larger")]:
        with pytest.raises(RuntimeError, match=complaint):
            tracker.init(frame, box)
    with pytest.raises(RuntimeError, match="not None"):
        tracker.init(None, (1, 2, 3, 4))


@given(st.floats(-300, 300), st.floats(-300, 300), st.integers(1, 90))
def test_a_crop_is_padded_wherever_it_lies(x, y, side):
    frame, outside = moving_square(1)[0][0], np.uint8([1, 2, 3])
    padded = np.tile(outside, (920, 960, 1))
    padded[400:520, 400:560] = frame
    left, top = (400 + int(np.floor(at - (side + 1) / 2 + 0.5)) for at in (x, y))
    got = crops.cut_square(frame, np.array([x, y]), side, side, outside)
    assert np.array_equal(got, padded[top : top + side, left : left + side])


def test_a_huge_crop_is_sampled_in_place(monkeypatch):
    arguments = moving_square(1)[0][0], np.array([50, 40]), 300, 127, np.uint8([1, 2, 3])
    want = crops.cut_square(*arguments)
    monkeypatch.setattr(crops, "_LARGEST_COPY", 100)
    assert np.abs(crops.cut_square(*arguments).astype(int) - want).max() <= 4


class Scripted:
    """A model that sees the target two cells to the right, with the given scores in turn."""

    def __init__(self, scores):
        self.settings = Settings.load(None, {"TRACK.TYPE": "SiamRPNLTTracker"})
        self.scores, self.sizes = iter(scores), []

    def template(self, crop):
        return []

    def search(self, template, crop):
        self.sizes.append(len(crop))
        side, score = (len(crop) - 127) // 8 + 9, next(self.scores)
        cls = np.zeros((2, 5, side, side))
        cls[1] = -30
        cls[1, 2, side // 2, side // 2 + 2] = np.log(score / (1 - score))
        return Prediction(cls, np.zeros((4, 5, side, side)), [])


def test_the_long_term_tracker_waits_and_looks_further_while_it_is_lost():
    model = Scripted([0.9, 0.5, 0.9, 0.999, 0.9])
    estimates = follow(model, np.zeros((6, 200, 400, 3), np.uint8), (100.5, 50, 63.5, 63.5))
    assert model.sizes == [255, 255, 831, 831, 255]
    moves = np.diff([100 + 63.5 / 2, *(box.center[0] for box, _ in estimates)])
    assert moves == pytest.approx([16, 0, 16, 16, 16], abs=0.2)
