"""The anchor-free head: against NanoTrack's ONNX copy, and its targets and its loss."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.nanotrack import PublishedCopy
from blobgraph import tracking
from blobgraph.experiments import with_overrides
from blobgraph.tracking import Box
from blobgraph.tracking.boxes import overlaps
from blobgraph.tracking.data.samples import Sample, as_blobs
from blobgraph.tracking.learner import Learner
from blobgraph.tracking.model.points import PointTargets, decode_distances, point_grid
from blobgraph.tracking.model.published import published_settings
from blobgraph.workspace import Workspace
from tests.support import SHARED, needs_shared, slow
from tests.tracking.support import (
    NANOTRACK,
    lively_weights,
    moving_square,
    training_on,
    write_sequence,
)

SETTINGS = published_settings("nanotrackv3")
VIDEOS = SHARED / "data/tracking"


@pytest.fixture(scope="module")
def model():
    return tracking.Model.load(NANOTRACK)


@needs_shared
def test_raw_outputs_are_those_of_the_onnx_copy(model):
    frame, copy = (
        next(tracking.open_video(VIDEOS / "DragonBaby").frames()),
        PublishedCopy(model, NANOTRACK.parent, 1),
    )
    template, search = frame[50:177, 130:257], frame[:255, 100:355]
    got, want = (each.search(each.template(template), search) for each in (model, copy))
    assert model.report == ([], []) and np.ptp(want.cls) > 5
    np.testing.assert_allclose(got.cls, want.cls, atol=1e-4)
    np.testing.assert_allclose(got.loc, want.loc, rtol=1e-4)


@needs_shared
@pytest.mark.parametrize("videos", ["Crossing", pytest.param("", marks=slow)])
def test_it_follows_real_targets(model, videos, tmp_path):
    found = tracking.find_videos(VIDEOS / videos)
    tracking.run_benchmark(tracking.Tracker(model), found, tmp_path)
    assert tracking.evaluate(found, tmp_path).overall.values["success"] >= 0.68


@needs_shared
@slow
def test_a_short_fine_tuning_keeps_it_tracking(tmp_path):
    data = SHARED / "data/coco_tiny"
    photos = tracking.coco_frames(data / "annotations/instances_val2017.json", data / "val2017")
    changes = training_on(tracking.prepare(photos, tmp_path), tmp_path)
    changes |= {"TRAIN.EPOCH": 1, "DATASET.VIDEOS_PER_EPOCH": 320}
    tuned = tracking.Model.load(tracking.train(tracking.fine_tuning_settings(NANOTRACK, changes)))
    videos = tracking.find_videos(VIDEOS / "DragonBaby")
    tracking.run_benchmark(tracking.Tracker(tuned), videos, tmp_path)
    assert tracking.evaluate(videos, tmp_path).overall.values["success"] > 0.65


def labelled_with_a_margin(seed):
    """A task that no published tracker knows: the box is half as wide again as the square."""
    frames, boxes = moving_square(8, seed)
    return frames, [Box.around(*box.center, 1.5 * box.width, box.height) for box in boxes]


@needs_shared
@slow
def test_fine_tuning_teaches_a_new_task(model, tmp_path):
    def mean_overlap(model):
        (first, *frames), boxes = labelled_with_a_margin(seed=9)
        (tracker := tracking.Tracker(model)).init(first, boxes[0])
        found = [tracker.track(frame).box for frame in frames]
        return overlaps(np.array(found), np.array(boxes[1:])).mean()

    for seed in range(4):
        write_sequence(folder := tmp_path / f"videos/{seed}", 8, seed)
        tracking.write_regions(labelled_with_a_margin(seed)[1], folder / "groundtruth_rect.txt")
    made = tracking.prepare(tracking.video_frames(tmp_path / "videos"), tmp_path)
    changes = training_on(made, tmp_path) | {"TRAIN.EPOCH": 1, "DATASET.VIDEOS_PER_EPOCH": 480}
    tuned = tracking.Model.load(tracking.train(tracking.fine_tuning_settings(NANOTRACK, changes)))
    assert mean_overlap(tuned) > mean_overlap(model) + 0.1


def test_the_keys_of_nanotracks_own_experiment():
    channels = {"in_channels": 96, "out_channels": 96}
    changes = {
        "BACKBONE": {"TYPE": "mobilenetv3_small_v3", "KWARGS": {"used_layers": [4]}},
        "ADJUST": {"ADJUST": True, "TYPE": "AdjustLayer", "KWARGS": channels},
        "BAN": {"BAN": True, "TYPE": "DepthwiseBAN", "KWARGS": channels},
        "POINT.STRIDE": 16,
        "TRACK": {"TYPE": "NanoTracker", "BASE_SIZE": 7, "OUTPUT_SIZE": 15},
    }
    nets = tracking.TrackingNets(tracking.Settings.load(None, changes))
    assert nets.shapes == tracking.TrackingNets(SETTINGS).shapes


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"POINT.STRIDE": 8}, "8 times POINT.STRIDE"),
        ({"TRACK.INSTANCE_SIZE": 271}, "side 16. That must be odd"),
        ({"TRACK.OUTPUT_SIZE": 16}, "TRACK.OUTPUT_SIZE is 16"),
        ({"TRACK.EXEMPLAR_SIZE": 31}, "side of 2"),
        ({"MASK.MASK": True}, "BAN.BAN false"),
    ],
)
def test_a_grid_that_does_not_fit_is_refused(change, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        tracking.TrackingNets(with_overrides(SETTINGS, change))


@given(*[st.floats(60, 190)] * 2, *[st.floats(48, 150)] * 2)
def test_point_targets(x, y, width, height):
    box, random, targets = (
        Box.around(x, y, width, height),
        np.random.default_rng(0),
        PointTargets(SETTINGS),
    )
    rows, columns = 15 + 16 * np.indices((15, 15))
    radii = np.hypot(2 * (columns - x) / width, 2 * (rows - y) / height)[None]
    labels, distances, _ = targets.positive(box, random)
    assert (labels == 1).sum() == min(16, (radii < 0.5).sum()) > 0 and (labels == 0).sum() == 48
    assert radii[labels == 1].max() < 0.5 and radii[labels == 0].min() > 1
    for found in decode_distances(distances, point_grid(16, 15))[:, labels == 1].T:
        assert found == pytest.approx([x - 127, y - 127, width, height], abs=1e-3)
    labels = targets.negative(box, random).labels
    assert labels.max() == 0 and radii[labels == 0].max() < 0.5


def learner_and_batch(settings, is_frozen, is_same=(True, False, True)):
    random, targets, sizes = np.random.default_rng(0), PointTargets(settings), settings.train
    samples = []
    for label in (targets.positive if same else targets.negative for same in is_same):
        pictures = [
            random.uniform(0, 255, (n, n, 3)) for n in (sizes.exemplar_size, sizes.search_size)
        ]
        box = Box.around(*random.uniform(40, 55, 2), *random.uniform(50, 90, 2))
        samples.append(Sample(*pictures, box, label(box, random)))
    learner, weights = Learner(settings, Workspace(), is_frozen), lively_weights(settings)
    weights["ban_head.bbox_pred.0.weight"] /= 4
    weights["ban_head.bbox_pred.0.bias"] += 3.5  # so that some sides are too near, and some too far
    for name, array in weights.items():
        learner.workspace.FeedBlob(name, array)
    learner.start()
    return learner, samples


SMALL = with_overrides(
    SETTINGS,
    {
        "BAN.KWARGS.out_channels": 8,
        "TRACK": {"EXEMPLAR_SIZE": 63, "INSTANCE_SIZE": 95},
        "TRAIN": {"EXEMPLAR_SIZE": 63, "SEARCH_SIZE": 95, "OUTPUT_SIZE": 5, "BATCH_SIZE": 3},
    },
)


def test_the_iou_loss():
    (learner, samples), blob = learner_and_batch(SMALL, is_frozen=True), "ban_head.distances@search"
    learner._kept.append(blob)
    got, points, terms = learner.compute(as_blobs(samples)), point_grid(16, 5) + 47, []
    for sample, distances in zip(samples, learner.workspace.FetchBlob(blob)):
        for found in decode_distances(distances[:, None], points)[:, sample.targets.labels == 1].T:
            terms.append(-np.log(overlaps(np.array(Box.around(*found)), np.array(sample.box))))
    assert got["loc_loss"] == pytest.approx(np.mean(terms), rel=2e-3)

    negatives = learner.compute(as_blobs([samples[1]] * 3))
    assert negatives["loc_loss"] == 0 and 0 < negatives["grad_norm"] < np.inf


@pytest.mark.parametrize("freeze_bn", [False, True])
@pytest.mark.parametrize("is_frozen", [True, pytest.param(False, marks=slow)])
def test_gradients_against_finite_differences(is_frozen, freeze_bn):
    learner, samples = learner_and_batch(SMALL, is_frozen)
    batch, workspace = as_blobs(samples), learner.workspace
    if freeze_bn:
        for _ in range(50):  # until the running statistics fit the batch
            learner.compute(batch)
        settled, workspace = workspace, Workspace()
        learner = Learner(with_overrides(SMALL, {"TRAIN.FREEZE_BN": True}), workspace, is_frozen)
        for name in learner.shapes:
            workspace.FeedBlob(name, settled.FetchBlob(name))
        learner.start()
    learner.compute(batch)
    gradients = {name: workspace.FetchBlob(blob) for name, blob in learner.gradients.items()}
    assert any(name.startswith("backbone.") for name in gradients) != is_frozen
    for part in sorted(
        {".".join(name.split(".")[: 2 + name.startswith("backbone")]) for name in gradients}
    ):
        own = {name: x for name, x in gradients.items() if name.startswith(f"{part}.")}
        weights, square = (
            dict(zip(own, workspace.FetchBlobs(list(own)))),
            sum((x**2).sum() for x in own.values()),
        )
        losses = []
        for change in 2e-4, -2e-4, 0:  # of the loss, if the gradient is right
            for name, gradient in own.items():
                workspace.FeedBlob(name, weights[name] + np.float32(change / square) * gradient)
            losses.append(learner.compute(batch)["total_loss"])
        assert losses[0] - losses[1] == pytest.approx(4e-4, rel=0.03), part
