"""The measures against hand-worked cases, and against the got10k package where it has them."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import tracking
from blobgraph.tracking import Box, Estimate
from blobgraph.tracking.evaluation.measures import (
    FAILED,
    SKIPPED,
    STARTED,
    Run,
    otb_scores,
    vot_scores,
)
from blobgraph.tracking.evaluation.polygons import region_overlap
from tests.tracking.support import write_sequence

SIZE = 160, 120
sides, places = st.floats(1, 100), st.floats(-50, 170)


def got10k(module):
    return pytest.importorskip(f"got10k.{module}", reason="needs the package got10k")


def noisy_boxes(count, seed):
    """A truth and a guess, some of which reach over the frame's edges."""
    random = np.random.default_rng(seed)
    truth = random.uniform([-10, -10, 20, 20], [130, 90, 60, 60], (count, 4)).round(2)
    return truth, (truth + random.normal(0, 1, (count, 4)) * [8, 8, 3, 3]).round(2)


def rotated(x, y, width, height, angle):
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    points = complex(x, y) + (corners.real * width + 1j * corners.imag * height) * np.exp(
        1j * angle
    )
    return np.stack([points.real, points.imag], axis=1).ravel()


def run_of(found, truth):
    return Run(found, truth, SIZE, [True] * len(truth))


def test_otb_by_hand():
    truth = [(0, 0, 100, 10)] * 4
    found = [truth[0], (18, 0, 100, 10), (0, 3, 100, 10), (math.nan,) * 4]  # IoU 0.695 and 0.538
    values = otb_scores([run_of(found, truth)]).values
    want = {"success": (20 + 14 + 11) / 84, "precision": 3 / 4, "normalized_precision": 2 / 4}
    assert values == pytest.approx(want)


def test_otb_agrees_with_got10k():
    otb = object.__new__(got10k("experiments").ExperimentOTB)
    otb.nbins_iou, otb.nbins_ce = 21, 51
    pairs = [noisy_boxes(count, count) for count in (30, 200)]
    want = np.mean([np.hstack(otb._calc_curves(*otb._calc_metrics(b, a))) for a, b in pairs], 0)
    curves = otb_scores([run_of(found, truth) for truth, found in pairs]).curves
    np.testing.assert_allclose(np.hstack([curves["success"].y, curves["precision"].y]), want)


@pytest.mark.parametrize("absent", [math.nan, 0])
def test_frames_without_the_target_do_not_count_as_in_uav123(tmp_path, absent):
    uav = object.__new__(got10k("experiments").ExperimentUAV123)
    uav.nbins_iou, uav.nbins_ce = 21, 51
    truth, found = noisy_boxes(12, 0)
    truth[3:7] = math.nan
    want = np.hstack(uav._calc_curves(*uav._calc_metrics(found, truth)))
    write_sequence(tmp_path / "clip", 12, labels=None)
    tracking.write_regions(np.nan_to_num(truth, nan=absent), tmp_path / "clip/groundtruth.txt")
    tracking.write_regions(found, tmp_path / "clip.txt")
    curves = tracking.evaluate(tracking.find_videos(tmp_path / "clip"), tmp_path).overall.curves
    np.testing.assert_allclose(np.hstack([curves["success"].y, curves["precision"].y]), want)


def test_got10k_agrees_with_its_toolkit(tmp_path, monkeypatch):
    toolkit, root = got10k("experiments").ExperimentGOT10k, tmp_path / "val"
    for count in (6, 25):
        folder, (truth, found) = root / f"clip{count}", noisy_boxes(count, count)
        write_sequence(folder, count, images="", labels=None)
        for frame in folder.glob("*.png"):
            frame.rename(frame.with_suffix(".jpg"))
        tracking.write_regions(truth, folder / "groundtruth.txt")
        (folder / "meta_info.ini").write_text(f"[METAINFO]\nresolution: {SIZE}\n")
        for label in ("cover", "absence", "cut_by_image"):
            np.savetxt(folder / f"{label}.label", (np.arange(count) + 1) % 5, "%d")
        results = tmp_path / "GOT-10k/mine" / folder.name
        tracking.write_regions(found, results / f"{folder.name}_001.txt")
        np.savetxt(results / f"{folder.name}_time.txt", np.ones(count))
    (root / "list.txt").write_text("clip6\nclip25\n")
    monkeypatch.setattr(toolkit, "plot_curves", lambda *_: None)
    want = toolkit(str(tmp_path), "val", str(tmp_path), str(tmp_path)).report(["mine"])["mine"]

    got = tracking.evaluate(tracking.find_videos(root), tmp_path / "GOT-10k/mine", "got10k")
    assert got.overall.values["AO"] == pytest.approx(want["overall"]["ao"])
    assert got.overall.values["SR50"] == pytest.approx(want["overall"]["sr"])
    assert got.overall.values["SR75"] == pytest.approx(want["overall"]["succ_curve"][75])
    assert got.videos["clip6"].values["AO"] == pytest.approx(want["seq_wise"]["clip6"]["ao"])


@given(*[st.builds(rotated, places, places, sides, sides, st.floats(-3, 3))] * 2, st.booleans())
def test_rotated_overlaps_agree_with_got10k(a, b, is_reversed):
    b = b.reshape(4, 2)[::-1].ravel() if is_reversed else b
    (want,) = got10k("utils.metrics").poly_iou(a, b, SIZE)
    assert region_overlap(a, b, SIZE) == pytest.approx(want, abs=1e-6)


def test_vot_by_hand():
    box, half = (0, 0, 10, 10), (0, 0, 10, 5)
    fails = [STARTED, box, half, FAILED, SKIPPED, SKIPPED]
    lasts = [STARTED, half, half]
    scores = vot_scores([run_of(fails, [box] * 6), run_of(lasts, [box] * 3)], lengths=(3, 4))
    expected = [(1 + 0.5) / 2, (0.75 + 0.5) / 2, 1.5 / 3, 1.5 / 4, 1.5 / 5]
    assert scores.curves["EAO"].y == pytest.approx(expected)
    assert scores.values["EAO"] == pytest.approx((0.625 + 0.5) / 2)
    assert scores.values["robustness"] == pytest.approx(100 / 9)
    assert math.isnan(scores.values["accuracy"])  # no piece outlasts the first ten frames


class Drifting:
    """Moves three pixels in each frame, whatever it sees."""

    name, is_deterministic = "drifting", True

    def init(self, frame, box):
        self.box = Box(*np.floor(box))

    def track(self, frame):
        self.box = self.box._replace(x=self.box.x + 3)
        return Estimate(self.box, 1)

    def update(self, frame):
        return np.array(self.track(frame).box)


def test_restarts_and_accuracy_agree_with_got10k(tmp_path, monkeypatch):
    vot = object.__new__(got10k("experiments").ExperimentVOT)
    monkeypatch.setattr(np, "NaN", np.nan, raising=False)  # which NumPy 2 has dropped
    write_sequence(tmp_path / "clip", 1)
    frames = [tmp_path / "clip/img/1.png"] * 60
    truth = np.array([[10 + n // 4, 30, 40 + n // 9, 24] for n in range(60)], float)
    video = tracking.Video("clip", tmp_path / "clip", frames, truth.tolist())

    class Dataset(list):
        seq_names = ("clip",)

    vot.dataset, vot.result_dir = Dataset([(frames, truth, {})]), str(tmp_path)
    vot.repetitions, vot.read_image, vot.skip_initialize, vot.burnin = 1, True, 5, 10
    vot.run_supervised(Drifting())
    tracking.run_benchmark(Drifting(), [video], tmp_path / "ours", "vot")
    theirs, ours = (
        tracking.read_regions(tmp_path / name / "baseline/clip/clip_001.txt", (1, 4))
        for name in ("drifting", "ours")
    )
    assert ours == theirs and ours.count(FAILED) == 3

    metrics = got10k("utils.metrics")
    monkeypatch.setattr(  # the package mixes arrays and numbers, which NumPy no longer takes
        "got10k.experiments.vot.poly_iou", lambda *arguments: metrics.poly_iou(*arguments)[0]
    )
    overlaps = vot._calc_iou([list(region) for region in theirs], truth, SIZE, burnin=True)
    values = tracking.evaluate([video], tmp_path / "ours", "vot").overall.values
    assert values["accuracy"] == pytest.approx(np.nanmean(overlaps))
    assert values["robustness"] == pytest.approx(100 * 3 / 60)


@pytest.mark.parametrize(
    ("lines", "protocol", "complaint"),
    [
        ("1,2,3,4\n" * 4, "otb", "first.txt.* has 4 boxes, but first has 5 frames"),
        ("1,2,3,4\n" * 5, "got10k", "first_001.txt.*No such file"),
        ("1\n" * 5, "otb", "must hold 4 or 8 numbers"),
        ("", "lasot", "only otb, got10k"),
    ],
)
def test_results_must_fit(tmp_path, videos, lines, protocol, complaint):
    (tmp_path / "first.txt").write_text(lines)
    with pytest.raises(RuntimeError, match=complaint):
        tracking.evaluate(tracking.find_videos(videos / "first"), tmp_path, protocol)
