import itertools
import json
import os
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from blobgraph import cli, detection, tracking
from blobgraph.experiments import Movie
from blobgraph.tracking.boxes import overlaps
from tests.detection.test_foreign_nets import write_nets
from tests.experiments.test_movies import pretend_camera
from tests.https import Reply, serving
from tests.support import SHARED, needs_shared, slow
from tests.tracking.support import (
    NANOTRACK,
    moving_square,
    tiny,
    training_on,
    write_movie,
    write_sequence,
)


def track(*arguments):
    return cli.main(["track", *map(str, arguments)])


def test_run_gives_the_boxes_of_the_tracker(tmp_path, videos, experiment):
    out, movie = tmp_path / "new/boxes.txt", tmp_path / "shown.mp4"
    arguments = videos / "first", "--frames", 4, "--out", out, "--video", movie, "TRACK.LR", 0.9
    assert track("run", *experiment, *arguments) == 0

    (first, *frames), boxes = moving_square(4)
    tracker = tracking.Tracker.load(experiment[1], experiment[3], {"TRACK.LR": 0.9})
    tracker.init(first, boxes[0])
    want = [boxes[0], *(tracker.track(frame).box for frame in frames)]
    np.testing.assert_allclose(np.loadtxt(out, delimiter=","), want, atol=1e-4)
    shown = list(tracking.open_video(movie).frames())
    assert len(shown) == 4 and shown[0][30, 50].argmax() == 1


def test_run_takes_a_video_file_and_a_box(tmp_path, experiment):
    write_movie(tmp_path / "clip.avi", moving_square()[0])
    (tmp_path / "clip.txt").write_text("notes on the clip")
    arguments = tmp_path / "clip.avi", "--box", "(40, 30, 32, 24)", "--out", tmp_path / "out.txt"
    assert track("run", *experiment, *arguments) == 0
    lines = (tmp_path / "out.txt").read_text().splitlines()
    assert len(lines) == 5 and lines[0] == "40,30,32,24"


def test_run_follows_several_targets_as_it_follows_each(tmp_path, videos, experiment):
    boxes, out = ["40,30,32,24", "100,70,20,40"], tmp_path / "out.txt"
    options = videos / "first", *experiment, "--out", out
    assert track("run", *options, "--box", boxes[0], "--box", boxes[1]) == 0
    table = np.loadtxt(out, delimiter=",")
    assert table[:, :2].tolist() == [[frame, n] for frame in range(1, 6) for n in (1, 2)]
    assert (table[:2, 6] == 1).all() and (table[2:, 6] < 1).all()
    for number, box in enumerate(boxes):
        assert track("run", *options, "--box", box) == 0
        np.testing.assert_allclose(table[number::2, 2:6], np.loadtxt(out, delimiter=","), atol=1e-3)


def test_run_starts_from_the_detections_that_are_asked_for(
    tmp_path, monkeypatch, videos, experiment, capsys
):
    corners = np.float32([[40, 30, 71, 53], [5, 5, 24, 24], [90, 60, 99, 79]])
    found = SimpleNamespace(boxes=corners, scores=[0.9, 0.8, 0.4], names=["cat", "dog", "cat"])
    monkeypatch.setattr(detection, "load_detector", lambda *_: lambda frame: found)
    detector = "--detect", experiment[-1]  # any file will do
    options = videos / "first", *experiment, *detector, "--frames", 1, "--out", tmp_path / "out"
    for choice, want in [
        ("", "1,1,40,30,32,24,1 1,2,5,5,20,20,1"),
        ("--class Cat", "1,1,40,30,32,24,1"),
        ("--class cat --min-score 0.3", "1,1,40,30,32,24,1 1,2,90,60,10,20,1"),
    ]:
        assert track("run", *options, *choice.split()) == 0
        assert (tmp_path / "out").read_text().split() == want.split()
    assert track("run", *options, "--class", "cow") == 1
    assert "It sees cat 0.90, dog 0.80" in capsys.readouterr().err


def test_run_does_not_write_over_its_detector(tmp_path, videos, experiment, capsys):
    write_nets(tmp_path)
    options = "--detect", tmp_path, "--out", next(tmp_path.glob("*.pb"))
    assert track("run", videos / "first", *experiment, *options) == 1
    assert "would destroy" in capsys.readouterr().err


@needs_shared
@slow
def test_a_published_detector_starts_a_published_tracker(tmp_path):
    video, out = SHARED / "data/tracking/Human3", tmp_path / "out.txt"
    detector = "--detect", SHARED / "conformance/trained/mask_rcnn_2go_int8", "--class", "person"
    assert track("run", video, "--weights", NANOTRACK, *detector, "--frames", 9, "--out", out) == 0
    table = np.loadtxt(out, delimiter=",")
    truth = np.array(tracking.open_video(video).truth[8])
    assert overlaps(table[table[:, 0] == 9, 2:6], truth).max() > 0.5


def test_ctrl_c_at_a_camera_leaves_whole_files(tmp_path, monkeypatch, experiment):
    monkeypatch.chdir(tmp_path)
    write_movie("seen.avi", moving_square(9)[0])
    pretend_camera(monkeypatch, tmp_path / "seen.avi")
    real, count = tracking.MultiTracker.track, itertools.count(2)

    def interrupted(tracker, frame):
        if next(count) == 4:
            signal.raise_signal(signal.SIGINT)
        return real(tracker, frame)

    monkeypatch.setattr(tracking.MultiTracker, "track", interrupted)
    options = "--box", "40,30,32,24", "--out", "out.txt", "--video", "shown.mp4"
    assert track("run", 0, *experiment, *options) == 0
    assert len(tracking.read_regions("out.txt")) == len(list(Movie("shown.mp4"))) == 4
    assert sorted(os.listdir()) == ["out.txt", "seen.avi", "shown.mp4"]  # noqa: PTH208


def test_a_snapshot_needs_no_config_to_run_or_to_be_fine_tuned(
    tmp_path, monkeypatch, videos, crops, capsys
):
    monkeypatch.chdir(tmp_path)
    settings = tiny(training_on(crops, "first") | {"TRAIN.EPOCH": 1, "TRACK.LR": 0.9})
    snapshot = tracking.train(settings)
    assert tracking.Model.load(snapshot).settings == settings
    with serving(tmp_path, monkeypatch) as server:
        server.replies["/mine?key=SECRET.1"] = Reply(snapshot.read_bytes())
        weights = "--weights", server.address.replace("//", "//me:SECRET@") + "/mine?key=SECRET.1"
        assert track("eval", videos / "first", *weights) == 0
        small = "TRAIN.EPOCH", 1, "TRAIN.BATCH_SIZE", 2, "DATASET.VIDEOS_PER_EPOCH", 2
        assert track("train", *weights, *small) == 1
        assert track("train", *weights, "--data", Path(crops.root).parent, *small) == 0
        assert track("eval", videos / "first", *weights, "RPN.KWARGS.out_channels", 8) == 1
    assert len(server.requests) == 1 and Path("results/first/mine/first.txt").exists()
    said = "".join(capsys.readouterr())
    assert "Give --data" in said and "do not fit" in said and "SECRET" not in said
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert b"SECRET" not in bytes(path) + path.read_bytes(), path
    before, after = map(tracking.Model.load, (snapshot, "snapshot/checkpoint_e1.safetensors"))
    assert after.settings.track == settings.track
    for name, old in before.parameters().items():
        change = abs(after.parameters()[name] - old).max()
        assert change < 0.01 and not (change and re.search("^backbone|running", name)), name
        assert change or not name.endswith("head.3.weight")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("bare", "no ground truth. Give --box"),
        ("bare --box 1,2,0,4", "1,2,0,4 is empty"),
        ("bare --box 1,2,nan,4", "is empty"),
        ("bare --box 500,2,3,4", "outside the frame of 160x120"),
        ("bare --box 1,2,3", "must hold 4 numbers"),
        ("bare --box 0.3,0.2,0.1,0.1", "fractions of the frame"),
        ("good --out good/img/1.png", "would destroy"),
        ("good --config text.mp4 --video text.mp4", "would destroy"),
        ("absent", 'no file or folder "absent"'),
        ("text.mp4 --box 1,2,3,4", 'video "text.mp4"'),
        ("off", "groundtruth_rect.txt.*outside the frame"),
        ("0", "A camera has no ground truth"),
        ("good --box 1,2,3,4 --detect text.mp4", "either --box or --detect"),
        ("good --class person", "need --detect"),
        ("good --box 1,2,3,4 --box 500,2,3,4 --video shown.avi", "500,2,3,4 lies outside"),
        ("good --weights http://127.0.0.1/w.pth", "Only https"),
        ("good --frames 0", "--frames"),
        ("good --out good/groundtruth_rect.txt", "would destroy"),
        ("good --out good", "is a folder"),
        ("good --out text.mp4/boxes.txt", "no folder"),
        ("good --out shown.MP4", "For a video, give --video"),
        ("good --video shown.gif", "must end in"),
        ("good --weights text.mp4", "text.mp4"),
        ("good TRACK.PENALTY 1", 'Did you mean "PENALTY_K"'),
        ("good TRACK.LR 0.1 --set track.lr 0.2", "track.lr is given twice"),
        ("good --set RPN.KWARGS.out_channels 8", "tiny.safetensors.*conv_kernel.0.weight"),
    ],
)
def test_run_refuses_before_it_writes(tmp_path, monkeypatch, experiment, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    write_sequence(tmp_path / "bare", 1, labels=None)
    write_sequence(tmp_path / "good", 1)
    write_sequence(tmp_path / "off", 1)
    (tmp_path / "off/groundtruth_rect.txt").write_text("900,900,5,5")
    (tmp_path / "text.mp4").write_text("no video")
    before = sorted(tmp_path.rglob("*"))
    usual, words = (experiment[:2], experiment[2:], ["--out", "out.txt"]), arguments.split()
    monkeypatch.setattr(cli, "Error", ())  # to see the error itself
    with pytest.raises(RuntimeError, match=complaint):
        track("run", *(word for pair in usual if pair[0] not in words for word in pair), *words)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.filterwarnings("default")
def test_a_warning_names_no_line_of_code(tmp_path, videos, experiment, capsys):
    options = "--frames", 1, "--out", tmp_path / "out.txt", "BACKBONE.CHANNELS", 16
    assert track("run", *experiment, videos / "first", *options) == 0
    assert re.fullmatch("blobgraph track: warning: BACKBONE.CHANNELS .*\n", capsys.readouterr().err)


@pytest.mark.parametrize("option", ["--out", "--weights", "--cfg"])
def test_a_second_value_for_an_option_is_refused(experiment, capsys, option):
    with pytest.raises(SystemExit):
        track("run", *experiment, "clip.avi", "--box", "1,2,3,4", "--out", "a", option, "5,6,7,8")
    assert re.search(f"{option}: takes one value.* and 5,6,7,8", capsys.readouterr().err)


def test_names_that_are_not_utf8(tmp_path, experiment, capsys):
    write_movie(tmp_path / "clip.avi", moving_square(3)[0])
    (folder := tmp_path / os.fsdecode(b"\xe9t\xe9")).mkdir()
    clip = (tmp_path / "clip.avi").rename(folder / f"{folder.name}.avi")
    out, movie = clip.with_suffix(".txt"), clip.with_suffix(".mp4")
    assert (
        track("run", *experiment, clip, "--box", "40,30,32,24", "--out", out, "--video", movie) == 0
    )
    assert len(list(tracking.open_video(movie).frames())) == 3
    assert track("eval", clip, "--results", folder, "--out", folder) == 0
    assert r"\udce9t\udce9" in capsys.readouterr().out


def test_prepare_replaces_only_its_own_listing(tmp_path, videos, capsys):
    (tmp_path / "train.json").write_text("my labels")
    assert track("prepare", videos / "first", "--out", tmp_path) == 1
    assert "would destroy" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my labels"]
    assert [track("prepare", videos / "first", "--out", tmp_path / "new") for _ in "12"] == [0, 0]


def test_a_damaged_frame_loses_no_boxes(tmp_path, experiment, capsys):
    write_sequence(tmp_path / "video")
    (tmp_path / "video/img/4.png").write_text("damaged")
    assert track("run", *experiment, tmp_path / "video", "--out", tmp_path / "out.txt") == 1
    assert "4.png" in capsys.readouterr().err and not (tmp_path / "out.txt").exists()
    assert len(tracking.read_regions(tmp_path / "out.txt.partial")) == 3


def test_eval_scores_results_that_are_there(tmp_path, videos, capsys):
    for name in ("first", "second", "third"):
        tracking.write_regions(moving_square()[1], tmp_path / "perfect" / f"{name}.txt")
    assert track("eval", videos, "--results", tmp_path / "perfect", "--out", tmp_path) == 0
    assert ["all", "0.952", "1.000", "1.000"] in map(str.split, capsys.readouterr().out.split("\n"))
    assert (tmp_path / "precision.png").exists()


def test_eval_writes_results_for_a_test_set(tmp_path, experiment, capsys):
    write_sequence(tmp_path / "test/clip", images="", labels=None)
    (tmp_path / "test/clip/groundtruth.txt").write_text("40,30,32,24\n")
    options = "--protocol", "GOT-10k", "--out", tmp_path / "out"
    assert track("eval", tmp_path / "test", *experiment, *options) == 0
    assert "no score" in capsys.readouterr().out
    assert np.loadtxt(tmp_path / "out/clip/clip_001.txt", delimiter=",").shape == (5, 4)
    assert np.loadtxt(tmp_path / "out/clip/clip_time.txt").shape == (5,)


def test_prepare_crops_coco(tmp_path):
    picture = np.zeros((100, 200, 3), np.uint8)
    picture[20:60, 50:140] = 255
    cv2.imwrite(str(tmp_path / "photo.png"), picture)
    labels = [([50, 20, 90, 40], 0), ([0, 0, 50, 50], 1), ([5, 5, 0, 9], 0)]
    coco = {
        "images": [{"id": 1, "file_name": "photo.png", "width": 200, "height": 100}],
        "categories": [{"id": 1, "name": "thing"}],
        "annotations": [
            {"id": n, "image_id": 1, "category_id": 1, "bbox": box, "iscrowd": is_crowd}
            for n, (box, is_crowd) in enumerate(labels)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    assert track("prepare", tmp_path / "coco.json", "--out", tmp_path / "out") == 0
    video = f"{tmp_path.name}/photo"
    listing = json.loads((tmp_path / "out/train.json").read_text())
    assert listing == {video: {"00": {"000000": [50, 20, 140, 60]}}}
    crop = cv2.imread(str(tmp_path / "out/crop511" / video / "000000.00.x.jpg"), 0)
    width, height = np.array([90, 40]) * 127 / np.sqrt((90 + 65) * (40 + 65))
    want = 255 - width / 2, 255 - height / 2, width, height
    assert cv2.boundingRect(np.uint8(crop > 128)) == pytest.approx(want, abs=1.1)
    assert crop.shape == (511, 511) and crop[0, 0] == pytest.approx(picture.mean(), abs=1.5)


def write_photos(folder, names, **saving):
    """Each is of its own grey."""
    for number, name in enumerate(names, 1):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (60, 40), 40 * number).save(folder / name, **saving)
    coco = {
        "images": [
            {"id": n, "file_name": x, "width": 60, "height": 40} for n, x in enumerate(names)
        ],
        "categories": [{"id": 1}],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [5, 5, 20, 20]} for n in range(len(names))
        ],
    }
    (folder / "coco.json").write_text(json.dumps(coco))
    return folder / "coco.json"


def test_prepare_keeps_pictures_of_one_name_apart(tmp_path):
    names = "a/img/1.jpg", "b/img/1.jpg", "b/img/1.png", "b/img/1_2.png", "../img/1.jpg"
    made = tracking.prepare(tracking.coco_frames(write_photos(tmp_path / "in", names)), tmp_path)
    listing = json.loads((tmp_path / "train.json").read_text())
    greys = [cv2.imread(f"{made.root}/{video}/000000.00.x.jpg").mean() for video in listing]
    assert greys == pytest.approx([40, 80, 120, 160, 200], abs=2)
    assert len(list((tmp_path / "crop511").rglob("*.jpg"))) == 5


def test_prepare_refuses_labels_for_another_size(tmp_path, capsys):
    exif = Image.Exif()
    exif[0x0112] = 8
    labels = write_photos(tmp_path, ["a.jpg"], exif=exif)
    assert track("prepare", labels, "--out", tmp_path / "out") == 1
    assert 'a.jpg" has 40x60 pixels' in capsys.readouterr().err and not (tmp_path / "out").exists()
