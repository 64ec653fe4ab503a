"""The full-size models against pysot's recorded outputs, within that record's safe tolerances."""

import json
import runpy
import zlib

import numpy as np
import pytest

from blobgraph.tracking import Box, Model, Settings, Tracker
from blobgraph.tracking.data.samples import Sample, as_blobs
from blobgraph.tracking.learner import Learner
from blobgraph.tracking.model.anchors import Targets
from blobgraph.tracking.model.published import settings_of
from blobgraph.workspace import Workspace
from tests.support import SHARED, needs_shared, slow

pytestmark = needs_shared
REFERENCE = SHARED / "reference/tracking"
R50 = "siamrpn_r50_l234_dwxcorr"


def weights_of(name):
    make = runpy.run_path(str(SHARED / "reference/weights.py"))["make_weights"]
    return make(json.loads((REFERENCE / f"{name}.listing.json").read_text()))


class RecordingModel(Model):
    def template(self, crop):
        self.crops, self.predictions = [crop], []
        return super().template(crop)

    def search(self, template, crop):
        self.crops.append(crop)
        self.predictions.append(super().search(template, crop))
        return self.predictions[-1]


def assert_near(got, want, tolerance):
    np.testing.assert_allclose(np.reshape(got, want.shape), want, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "name", ["siamrpn_alex_dwxcorr", "siamrpn_mobilev2_l234_dwxcorr", R50, "siammask_r50_l3"]
)
def test_outputs_and_tracked_boxes(name):
    want, weights = np.load(REFERENCE / f"{name}.npz"), weights_of(name)
    first, *frames = np.load(REFERENCE / "dragonbaby_frames.npz")["frames"]
    model = RecordingModel(Settings.load(REFERENCE / f"{name}.yaml"), weights)
    assert model.report == ([], [])
    told = settings_of(weights)
    assert (told.meta_arc, told.track) == (name, model.settings.track)
    tracker = Tracker(model)
    tracker.init(first, want["init_box"])
    estimates = [tracker.track(frame) for frame in frames]

    assert [zlib.crc32(crop.tobytes()) for crop in model.crops] == want["crop_crc32"].tolist()
    assert_near(model.predictions[0].cls, want["cls"], 2e-3)
    assert_near(model.predictions[0].loc, want["loc"], 2e-3)
    assert_near([estimate.box for estimate in estimates], want["track_boxes"], 0.01)
    assert_near([estimate.score for estimate in estimates], want["track_scores"], 2e-4)
    if "refine" not in want:
        return
    refined = [model.mask(model.predictions[0], *cell) for cell in want["refine_cells"]]
    assert_near(refined, want["refine"], 2e-3)
    for estimate, mask, polygon in zip(estimates, want["track_masks"], want["track_polygons"]):
        assert (estimate.mask & mask).sum() >= 0.98 * (estimate.mask | mask).sum() > 0
        distances = np.linalg.norm(estimate.polygon[:, None] - polygon.reshape(4, 2), axis=2)
        assert distances.min(axis=0).max() <= 2
    with pytest.warns(UserWarning, match="unused keys.*refine_head"):
        coarse = Model(Settings.load(REFERENCE / f"{name}.yaml", {"REFINE.REFINE": False}), weights)
    assert_near(coarse.mask(model.predictions[0], 9, 14), want["mask_at_cell"], 2e-3)


@pytest.mark.parametrize(
    ("phase", "gradient_tolerance", "change_tolerance"),
    [
        pytest.param("frozen", 5e-3, 2e-2, marks=slow),
        pytest.param("unfrozen", 3e-2, 0.15, marks=slow),
    ],
)
def test_two_training_steps(phase, gradient_tolerance, change_tolerance):
    record, weights = np.load(REFERENCE / f"{R50}_train.npz"), weights_of(R50)
    want = {key.partition("/")[2]: record[key] for key in record if key.startswith(f"{phase}/")}
    settings = Settings.load(REFERENCE / f"{R50}_8gpu.yaml", {"TRAIN.BATCH_SIZE": 2})
    targets = map(Targets, record["label_cls"], record["label_loc"], record["label_loc_weight"])
    samples = map(Sample, record["template"], record["search"], [Box(0, 0, 1, 1)] * 2, targets)
    batch, workspace = as_blobs(list(samples)), Workspace()
    for name, array in weights.items():
        workspace.FeedBlob(name, array)
    learner = Learner(settings, workspace, is_frozen=phase == "frozen")
    learner.start()
    assert sorted(learner.gradients) == sorted(want["names"])
    rate = settings.train.rates()[want["epoch"]]
    assert [rate * settings.backbone.layers_lr, rate, rate] == pytest.approx(want["group_lr"])

    for step, tolerance in enumerate((3e-4, 2e-2)):
        *losses, norm = learner.compute(batch).values()
        assert losses == pytest.approx(want["losses"][step], rel=tolerance)
        if step == 0:
            assert norm == pytest.approx(want["total_grad_norm"][0], rel=gradient_tolerance)
            norms = [learner.gradient_norms()[name] for name in want["names"]]
            assert norms == pytest.approx(want["grad_norms"], rel=gradient_tolerance, abs=1e-4)
            for key in (key for key in want if key.startswith("sample/grad/")):
                gradient = workspace.FetchBlob(learner.gradients[key.removeprefix("sample/grad/")])
                sample = gradient.ravel()[:: want[key.replace("sample", "step", 1)]]
                assert np.linalg.norm(sample - want[key]) <= 0.1 * np.linalg.norm(want[key])
        learner.update(rate)

    def changes(names):
        return [np.linalg.norm(workspace.FetchBlob(name) - weights[name]) for name in names]

    assert changes(want["names"]) == pytest.approx(want["change_norms"], rel=change_tolerance)
    assert changes(want["buffer_names"]) == pytest.approx(want["buffer_change_norms"], rel=2e-3)
