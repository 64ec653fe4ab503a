"""An exported tracker, run with no help from ours, against `Tracker`."""

import numpy as np
import onnxruntime
import pytest

from blobgraph import cli, io, tracking, workspace
from blobgraph.tracking.boxes import overlaps
from blobgraph.tracking.data.crops import cut_square
from blobgraph.tracking.masks import paste_mask
from tests.io.support import needs_caffe2, run_in_caffe2
from tests.support import SHARED, needs_shared, slow
from tests.tracking.support import (
    FAMILIES,
    LONG_TERM,
    NANOTRACK,
    lively_weights,
    textured_frames,
    tiny,
)
from tests.tracking.test_reference import REFERENCE, weights_of

BOX = -6, 30, 60, 44  # its crops reach past the frame's edges
IN_CAFFE2 = """
import numpy as np
from caffe2.python import workspace

nets = [open(name, "rb").read() for name in ("init_net.pb", "predict_net.pb")]
predictor = workspace.Predictor(*nets)
given, results = np.load("given.npz"), []
inputs = {"first_box": given["box"]}
for frame in given["frames"]:
    box, score, memory, *_ = predictor.run(dict(inputs, frame=frame))
    inputs = {"memory": memory}
    results.append([*box, score])
np.save("results.npy", results)
"""


@pytest.fixture(autouse=True)
def exact_crops(monkeypatch):
    """OpenCV resizes bytes in fixed point, which is off by one here and there."""

    def cut(frame, center, side, size, outside):
        return np.floor(
            cut_square(frame.astype("f"), center, side, size, outside.astype("f")) + 0.5
        )

    monkeypatch.setattr("blobgraph.tracking.tracker.cut_square", cut)


def ours(model, frames, box):
    tracker = tracking.Tracker(model)
    tracker.init(frames[0], box)
    return [tracking.Estimate(tracking.Box(*box), 1), *map(tracker.track, frames[1:])]


def on_onnx_runtime(path, frames, box):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    memory = np.zeros(session.get_inputs()[2].shape, np.float32)
    for frame in frames:
        inputs = {"frame": frame, "first_box": np.float32(box), "memory": memory}
        found, score, memory, *mask = session.run(None, inputs)
        yield found, score, *mask


def assert_like(results, estimates):
    assert len(results) == len(estimates)
    for (box, score, *_), estimate in zip(results, estimates):
        assert box == pytest.approx(np.array(estimate.box), abs=0.05)
        assert score == pytest.approx(estimate.score, abs=2e-3)


def check_on_onnx_runtime(model, frames, box, folder):
    tracking.export(model, folder / "tracker.onnx")
    results = list(on_onnx_runtime(folder / "tracker.onnx", frames, box))
    assert_like(results, estimates := ours(model, frames, box))
    for (_, _, *mask), estimate in zip(results[1:], estimates[1:]):
        assert bool(mask) == (estimate.mask is not None)
        if mask:
            pasted = paste_mask(mask[0], tracking.Box(*mask[1]), *frames[0].shape[1::-1])
            found = pasted > model.settings.track.mask_thershold
            assert (found & estimate.mask).sum() >= 0.97 * (found | estimate.mask).sum() > 0


def check_on_caffe2(model, frames, box, folder):
    tracking.export(model, folder)
    np.savez(folder / "given.npz", frames=frames, box=np.float32(box))
    run_in_caffe2(IN_CAFFE2, folder)
    results = [(row[:4], row[4]) for row in np.load(folder / "results.npy")]
    assert_like(results, ours(model, frames, box))


CHECKS = [check_on_onnx_runtime, pytest.param(check_on_caffe2, marks=needs_caffe2)]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family(family, check, tmp_path):
    settings = FAMILIES[family]()
    check(tracking.Model(settings, lively_weights(settings)), textured_frames(), BOX, tmp_path)


def test_blobgraph_runs_the_nets_for_caffe2(tmp_path):
    model, frames, results = tracking.Model(tiny(), lively_weights(tiny())), textured_frames(3), []
    predictor = workspace.Predictor(*map(io.read_net, tracking.export(model, tmp_path)))
    inputs = {"first_box": np.float32(BOX)}
    for frame in frames:
        results.append(predictor.run(inputs | {"frame": frame}))
        inputs["memory"] = results[-1][2]
    assert_like(results, ours(model, frames, BOX))


@pytest.mark.parametrize("check", CHECKS)
def test_the_long_term_tracker_loses_and_finds_its_target(check, tmp_path):
    frames, weights, box = textured_frames(5), lively_weights(tiny()), (60, 50, 24, 20)
    frames[2][:], last = 0, weights["rpn_head.cls.head.3.weight"]
    last[:5], last[5:] = 0, abs(last[5:])  # so that a black frame has a low score
    free = tiny(LONG_TERM | {"TRACK.CONFIDENCE_LOW": 0})
    _, good, bad = (found.score for found in ours(tracking.Model(free, weights), frames[:3], box))
    limits = dict.fromkeys(["TRACK.CONFIDENCE_LOW", "TRACK.CONFIDENCE_HIGH"], (good + bad) / 2)
    model = tracking.Model(tiny(LONG_TERM | limits), weights)
    boxes = [found.box for found in ours(model, frames, box)]
    assert boxes[1] == boxes[2] != boxes[3] != boxes[4]
    check(model, frames, box, tmp_path)


@needs_shared
@slow
@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    "name", ["siamrpn_mobilev2_l234_dwxcorr", "siamrpn_r50_l234_dwxcorr", "siammask_r50_l3"]
)
def test_pysots_models_at_full_size(name, check, tmp_path):
    frames = np.load(REFERENCE / "dragonbaby_frames.npz")["frames"][:2]
    box = np.load(REFERENCE / f"{name}.npz")["init_box"]
    check(tracking.Model.load(weights_of(name)), frames, box, tmp_path)


@needs_shared
@slow
def test_the_command_exports_nanotrack(tmp_path):
    path, video = tmp_path / "new/nano.onnx", tracking.open_video(SHARED / "data/tracking/Crossing")
    assert cli.main(["track", "export", "--weights", str(NANOTRACK), "--out", str(path)]) == 0
    boxes = [box for box, *_ in on_onnx_runtime(path, video.frames(), video.first_box())]
    assert np.mean(overlaps(np.array(boxes), np.array(video.truth))) > 0.7
