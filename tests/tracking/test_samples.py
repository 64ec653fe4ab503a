import json
from collections import Counter

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.tracking import Box, Samples, Settings
from blobgraph.tracking.data.augmentation import _blur_crosswise, augment
from blobgraph.tracking.data.datasets import Mixture
from blobgraph.tracking.model.anchors import AnchorTargets, anchor_grid, decode
from blobgraph.tracking.settings import Augmentation
from tests.support import SHARED, needs_shared
from tests.tracking.support import tiny, training_on

TARGETS = AnchorTargets(Settings())


def rng(seed=0):
    return np.random.default_rng(seed)


def test_the_anchors_and_targets_that_pysot_gives():
    assert Settings().anchor.sizes() == [(104, 32), (88, 40), (64, 64), (40, 80), (32, 96)]
    labels, _, weights = TARGETS.positive(Box(95, 95, 64, 64), rng())
    assert Counter(labels.ravel()) == {1: 9, 0: 48, -1: 3125 - 57} and labels[2, 12, 12] == 1
    np.testing.assert_allclose(weights, (labels == 1) / 9, rtol=1e-6)
    labels, deltas, _ = TARGETS.positive(Box(100, 70, 50, 110), rng())
    assert not (labels == 1).any()
    assert deltas[:, 3, 10, 12] == pytest.approx([-0.05, 0.175, 0.22314, 0.31845], abs=1e-5)


@needs_shared
def test_the_targets_of_the_recorded_batch():
    record = np.load(SHARED / "reference/tracking/siamrpn_r50_l234_dwxcorr_train.npz")
    for index, (x1, y1, x2, y2) in enumerate(record["bbox"]):
        labels, deltas, weights = TARGETS.positive(Box(x1, y1, x2 - x1, y2 - y1), rng())
        assert np.array_equal(labels == 1, record["label_cls"][index] == 1)
        np.testing.assert_allclose(deltas, record["label_loc"][index], atol=1e-5)
        np.testing.assert_allclose(weights, record["label_loc_weight"][index], rtol=1e-6)


@given(st.builds(Box, *[st.floats(0, 200)] * 2, *[st.floats(2, 200)] * 2))
def test_every_anchors_deltas_decode_to_the_box(box):
    boxes = decode(TARGETS.positive(box, rng()).deltas, anchor_grid(Settings().anchor, 25))
    want = np.array([*np.subtract(box.center, 127), box.width, box.height])
    assert np.abs(boxes.reshape(4, -1).T - want).max() < 1e-3


def test_a_negative_pair_rejects_the_other_object():
    labels = [TARGETS.negative(Box.around(143, 39, 50, 50), rng(n)).labels for n in range(30)]
    assert all(Counter(x.ravel()) == {0: 16, -1: 3109} for x in labels)
    _, _, rows, columns = np.nonzero(np.array(labels) == 0)
    assert (set(rows), set(columns)) == (set(range(6)), set(range(12, 19)))


@given(st.integers(0, 1000), st.sampled_from([0.75, 1]))
def test_the_box_follows_the_picture(seed, zoom):
    picture = np.zeros((511, 511, 3), np.uint8)
    picture[235:276, 215:296] = 200
    settings = Augmentation(shift=64, scale=0.18, flip=0.5, color=0)
    view, box = augment(picture, Box.around(255, 255, 81, 41), 255, settings, rng(seed), zoom)
    x, y, width, height = cv2.boundingRect(np.uint8(view[..., 0] > 100))
    assert box == pytest.approx((x - 0.5, y - 0.5, width, height), abs=1.1)


def test_the_blur_is_a_cross():
    picture, kernel = rng().random((20, 30, 3), np.float32), np.zeros((7, 7))
    kernel[:, 3] += 0.3 / 7
    kernel[3] += 0.7 / 7
    want = cv2.filter2D(picture, -1, kernel)
    np.testing.assert_allclose(_blur_crosswise(picture, 7, 0.3), want, atol=1e-6)


def listed(folder, listing, **others):
    """A data set's settings, with an empty file for each crop."""
    for video, tracks in listing.items():
        (folder / video).mkdir(parents=True)
        for track, frames in tracks.items():
            for frame in frames:
                (folder / video / f"{frame:0>6}.{track}.x.jpg").touch()
    (folder / "train.json").write_text(json.dumps(listing), "utf-8-sig")
    return {"ROOT": str(folder), "ANNO": str(folder / "train.json"), **others}


def mixture(sets, negatives=0):
    data = {"NAMES": list(sets), "NEG": negatives, "VIDEOS_PER_EPOCH": 0, **sets}
    return Mixture(Settings.load(None, {"DATASET": data}).dataset, seed=1)


def test_sets_mix_by_their_uses_and_ranges(tmp_path):
    clip = {"00": {str(10 * n): [0, 0, 5, 5] for n in range(9)}, "01": {"0": [0, 9]}}
    still = {"00": {"0": [5, 5]}}
    sets = {
        "CLIPS": listed(tmp_path / "c", {"a": clip, "b": clip}, NUM_USE=6, FRAME_RANGE=2),
        "STILLS": listed(tmp_path / "s", {"c": still, "d": still}),
    }
    mixed = mixture(sets)
    pairs = [mixed.pair(index, rng(index)) for index in range(160)]
    assert mixed.per_epoch == 8 and all(is_same for *_, is_same in pairs)
    assert Counter(z.path.parent.name for z, *_ in pairs) == {"a": 60, "b": 60, "c": 20, "d": 20}
    gaps = {int(x.path.name[:6]) - int(z.path.name[:6]) for z, x, _ in pairs}
    assert gaps == {-20, -10, 0, 10, 20}

    mixed = mixture(sets, negatives=0.4)
    pairs = [mixed.pair(index, rng(index)) for index in range(400)]
    assert all(is_same == (z.path.parent == x.path.parent) for z, x, is_same in pairs)
    assert sum(not is_same for *_, is_same in pairs) == pytest.approx(400 * 0.4 * 3 / 4, abs=25)


@pytest.mark.parametrize(
    ("listing", "complaint"),
    [
        ('{"a": {"00": {"7": [5, 5]}}}', r"a.000007\.00\.x\.jpg.* of DATASET.MINE is missing"),
        ('{"a": {"00": {"0": [5, 5, 5]}}}', r'train\.json.*Track "00" of "a" has the box'),
        ('{"a": {"00": {"0": [0, 5]}}}', "no box that is not empty"),
        ('{"a": []}', 'video "a" must be an object'),
        ('{"images": [], "annotations": []}', "blobgraph track prepare"),
        ('{"a": ', "not valid JSON"),
    ],
)
def test_a_bad_listing_is_named(tmp_path, listing, complaint):
    sets = {"MINE": listed(tmp_path, {"a": {"00": {"0": [5, 5]}}})}
    (tmp_path / "train.json").write_text(listing)
    with pytest.raises(RuntimeError, match=complaint):
        mixture(sets)


def test_a_sample_depends_on_its_index_alone_and_shows_its_box(crops):
    changes = {"DATASET.GRAY": 1, "DATASET.SEARCH.COLOR": 0, "DATASET.NEG": 0}
    first, second = (Samples(tiny(training_on(crops, "unused") | changes), 5) for _ in range(2))
    assert not np.array_equal(first[6].search, first[7].search)
    for name, array in first.batch([7]).items():
        assert np.array_equal(array, second.batch([3, 7])[name][-len(array) :])
    sample = first[7]
    assert np.ptp(sample.search, axis=2).max() == 0
    seen = cv2.boundingRect(np.uint8(sample.search[..., 0] > 90))
    assert sample.box == pytest.approx(seen, abs=3)
