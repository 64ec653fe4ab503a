import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.boxes import decode, distribute, encode
from blobgraph.detection import geometry
from blobgraph.detection.data.minibatch import Minibatches
from blobgraph.detection.data.roidb import build_roidb, pack, unpack
from blobgraph.detection.data.rpn_targets import AnchorField
from blobgraph.detection.masks import Shape
from blobgraph.experiments.coco import read_coco
from tests.detection.loops import some_boxes
from tests.detection.support import WIDTH, run_lengths_of, targets_from, tiny_config

seeds = st.integers(0, 999)


@pytest.fixture(scope="module")
def config():
    return tiny_config(TRAIN__RPN_BATCH_SIZE_PER_IM=16)


@pytest.fixture(scope="module")
def roidb(labels, config):
    return build_roidb([read_coco(labels)], config)


def test_the_anchors_are_detectrons():
    want = [[-84, -40, 99, 55], [-56, -56, 71, 71], [-36, -80, 51, 95]]
    assert geometry.grids(tiny_config(FPN__RPN_ANCHOR_START_SIZE=32))[2].anchors.tolist() == want


@given(seeds)
def test_decoding_undoes_encoding(seed):
    boxes, goals, weights = some_boxes(seed, 9, 90), some_boxes(seed + 1, 9, 90), (10, 10, 5, 5)
    moved = decode(boxes, encode(boxes, goals, weights), weights, 9)
    np.testing.assert_allclose(moved, goals, atol=1e-3)


@given(seeds, st.integers(0, 20))
def test_distributed_rois_can_be_put_back_in_order(seed, count):
    rois = geometry.as_rois(some_boxes(seed, count, 600))
    *levels, restore = distribute(rois, range(2, 6), 4, 224)
    assert np.array_equal(np.concatenate(levels)[restore], rois)


def test_the_roidb_clips_drops_and_mirrors(roidb):
    assert [(entry.image.stem, entry.flipped) for entry in roidb[2:4]] == [("2", 0), ("0", 1)]
    assert roidb[0].gt_classes.tolist() == [1, 2, 2]
    assert roidb[1].boxes.tolist() == [[60, 0, 79, 44]]
    assert roidb[4].boxes.tolist() == [[0, 0, 19, 44]]
    assert roidb[3].gt_keypoints[0].tolist() == [[54, 0, 68], [9, 0, 46], [2, 0, 2]]
    assert np.array_equal(pack(unpack(pack(roidb))), pack(roidb))


def test_a_minibatch_is_little_more_than_its_pictures(roidb):
    blobs = Minibatches(roidb, tiny_config(TRAIN__MAX_SIZE=1333))([0, 1])
    assert sum(array.nbytes for name, array in blobs.items() if name != "data") < 50_000


def test_only_the_pictures_and_their_records_change_shape(roidb, config):
    make = Minibatches(roidb, config)
    batches = [make([first, first + 1]) for first in range(6)]
    shapes = {name: {batch[name].shape for batch in batches} for name in make.blob_names}
    assert {name for name in shapes if len(shapes[name]) > 1} <= {"data", "roidb"}
    lots = {batch[name].tobytes() for batch in batches for name in shapes if "lots" in name}
    assert len(lots) == 12


def test_each_epoch_takes_every_image_once_in_another_order(roidb, config):
    entries = map(Minibatches(roidb, config).entry, range(12))
    order = [(entry.image, entry.flipped) for entry in entries]
    assert len(set(order[:6])) == len(set(order[6:])) == 6
    assert order[:6] != order[6:]


@pytest.mark.parametrize("flipped", [False, True])
def test_a_polygon_and_its_run_lengths_give_the_same_target(flipped):
    box = np.float32([20, 4, 60, 44])
    polygon, bitmap = (
        Shape.of(segmentation, WIDTH, flipped).within(box, 28)
        for segmentation in ([[10, 8, 35, 8, 35, 30, 10, 30]], run_lengths_of(10, 8, 25, 22))
    )
    assert polygon[10, -1 if flipped else 0] == 1
    assert (polygon != bitmap).sum() < polygon.sum() / 5


@given(seeds, st.integers(0, 30))
def test_anchors_are_sampled_within_their_limits(config, seed, count):
    objects, rng = some_boxes(seed, count, 30), np.random.default_rng(seed)
    blobs = AnchorField(config).sample(0, (48, 64), objects, rng)
    assert {len(array) for array in blobs.values()} == {16}

    def joined(kind):
        return np.concatenate([x.ravel() for name, x in blobs.items() if kind in name])

    labels = joined("labels")
    assert (labels == 1).sum() <= min(8, 99 * count)
    assert 0 < (labels >= 0).sum() <= 16
    assert joined("inside").sum() == 4 * (labels == 1).sum()
    assert joined("outside").sum() == pytest.approx(4)


@pytest.mark.parametrize("count", [0, 5, 60])
def test_rois_are_sampled_within_their_limits(roidb, config, count):
    given = Minibatches(roidb, config).of(roidb[:1])
    del given["data"]
    given["rpn_rois_padded"] = geometry.as_rois(some_boxes(count, count, 30))
    blobs = targets_from(config, given)
    foreground = np.count_nonzero(blobs["labels_int32"])
    assert 2 <= foreground <= 4
    assert blobs["labels_int32"][:foreground].all()
    assert len(np.unique(blobs["rois"], axis=0)) == len(blobs["rois"]) <= 16
    assert np.array_equal(blobs["mask_rois"], blobs["rois"][:foreground])
    assert blobs["bbox_inside_weights"].sum() == 4 * foreground
