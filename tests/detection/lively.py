"""Tiny detectors whose random weights give varied objects, and how to compare what they find."""

import cv2
import numpy as np

from blobgraph.detection import Detector, build_model
from blobgraph.workspace import Workspace
from tests.detection.support import tiny_config

SETTINGS = {
    "TEST__SCALE": 96,
    "TEST__MAX_SIZE": 160,
    "TEST__RPN_PRE_NMS_TOP_N": 40,
    "TEST__RPN_POST_NMS_TOP_N": 60,
    "TEST__DETECTIONS_PER_IM": 12,
    "FPN__ROI_CANONICAL_SCALE": 60,
    "MRCNN__CLS_SPECIFIC_MASK": True,
}
# Smaller than the rest, so that scores do not saturate and boxes stay near their anchors.
GAINS = {"conv1_w": 0.01, "bbox_pred": 0.15, "cls": 0.4, "branch2b": 0.3, "branch2c": 0.3}


def lively_weights(config):
    ws, model, rng = Workspace(), build_model(config), np.random.default_rng(0)
    ws.RunNetOnce(model.param_init_net)
    weights = {str(b).removeprefix("gpu_0/"): ws.FetchBlob(b) for b in model.GetAllParams("")}
    for name, array in weights.items():
        noise = rng.standard_normal(array.shape, np.float32)
        if name.endswith("_w") and name != "kps_score_w":
            gain = next((gain for part, gain in GAINS.items() if part in name), 1)
            noise -= noise.mean(axis=tuple(range(1, noise.ndim)), keepdims=True)
            weights[name] = noise * np.float32(gain * np.sqrt(2 / array[0].size))
        elif not name.startswith("kps_score_"):
            weights[name] = 0.1 * noise + name.endswith("_s")
    return weights


def lively_detector(**changes):
    config = tiny_config(**SETTINGS | changes)
    return Detector(config, lively_weights(config))


def scene(height, width, seed=0):
    """Patches of colour with soft edges."""
    patches = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return cv2.resize(patches, (width, height), interpolation=cv2.INTER_CUBIC)


def order_of(classes, scores):
    return np.lexsort([-scores, classes])


def assert_same_objects(got, want):
    ours, theirs = (order_of(each.classes, each.scores) for each in (got, want))
    assert [got.categories[n] for n in ours] == [want.categories[n] for n in theirs]
    np.testing.assert_allclose(got.scores[ours], want.scores[theirs], atol=1e-4)
    np.testing.assert_allclose(got.boxes[ours], want.boxes[theirs], atol=0.02)
    assert (got.masks is None, got.keypoints is None) == (
        want.masks is None,
        want.keypoints is None,
    )
    if want.masks is not None:
        assert got.masks.shape == want.masks.shape
        assert (got.masks[ours] != want.masks[theirs]).sum() <= want.masks.sum() / 1000
    if want.keypoints is not None:
        np.testing.assert_allclose(got.keypoints[ours], want.keypoints[theirs], atol=0.02)
