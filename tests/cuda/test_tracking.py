"""A small tracker tracks and learns on the GPU as it does on the CPU."""

import numpy as np
import pytest

from blobgraph import tracking
from blobgraph.backends.selection import default_device
from blobgraph.tracking.data.samples import Sample, as_blobs
from blobgraph.tracking.learner import Learner
from blobgraph.tracking.model.anchors import AnchorTargets
from blobgraph.workspace import Workspace
from tests.cuda.support import at_length, placements
from tests.tracking.support import moving_square

SMALL = {
    "BACKBONE": {
        "TYPE": "mobilenetv2",
        "KWARGS": {"width_mult": 0.125, "used_layers": [3]},
        "TRAIN_LAYERS": ["layer3"],
    },
    "ADJUST.ADJUST": False,
    "ANCHOR.SCALES": [2],
    "TRACK": {"EXEMPLAR_SIZE": 39, "INSTANCE_SIZE": 55, "BASE_SIZE": 0},
    "TRAIN": {
        "EXEMPLAR_SIZE": 39,
        "SEARCH_SIZE": 55,
        "BASE_SIZE": 0,
        "OUTPUT_SIZE": 3,
        "BATCH_SIZE": 2,
    },
}


def small(is_on_gpu=False):
    return tracking.Settings.load(None, SMALL | {"CUDA": is_on_gpu})


@pytest.fixture(autouse=True)
def gpu_by_default(cupy, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_DEVICE", "cuda")
    default_device.cache_clear()
    yield
    default_device.cache_clear()


@pytest.fixture
def weights():
    return tracking.initial_weights(small())


def places(workspace):
    return {place for net in workspace.Nets() for _, place in placements(workspace, net)}


def test_tracking(weights):
    (first, *frames), boxes = moving_square(2)
    results = []
    for is_on_gpu in (True, False):
        tracker = tracking.Tracker(tracking.Model(small(is_on_gpu), weights))
        tracker.init(first, boxes[0])
        results.append([[*box, score] for box, score, *_ in map(tracker.track, frames)])
        assert places(tracker.model._workspace) == {"cuda" if is_on_gpu else "cpu"}
    np.testing.assert_allclose(*results, atol=1e-3)


@at_length
def test_a_training_step(weights):
    random, box = np.random.default_rng(0), tracking.Box(18, 20, 17, 15)
    pictures = [[random.uniform(0, 255, (n, n, 3)) for n in (39, 55)] for _ in range(2)]
    targets = AnchorTargets(small()).positive(box, random)
    batch, results = as_blobs([Sample(*pair, box, targets) for pair in pictures]), []
    for is_on_gpu in (True, False):
        learner = Learner(small(is_on_gpu), Workspace(), is_frozen=False)
        for name, array in weights.items():
            learner.workspace.FeedBlob(name, array)
        learner.start()
        losses = learner.compute(batch)
        learner.update(0.1)
        changes = [(learner.workspace.FetchBlob(name) - x).ravel() for name, x in weights.items()]
        results.append((losses, np.concatenate(changes), places(learner.workspace)))
    (losses, changes, gpu_places), (cpu_losses, cpu_changes, cpu_places) = results
    assert gpu_places == {"cuda"} and "cuda" not in cpu_places
    assert losses == pytest.approx(cpu_losses, rel=1e-3)
    assert np.linalg.norm(changes - cpu_changes) < 1e-3 * np.linalg.norm(cpu_changes)
