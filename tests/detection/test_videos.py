"""`blobgraph detect run` on videos and cameras."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from blobgraph.cli import main
from blobgraph.detection import Detections, ExportedDetector
from blobgraph.errors import require
from blobgraph.experiments import Movie, read_picture, write_picture, writing_movie
from tests.detection.test_foreign_nets import write_nets
from tests.experiments.test_movies import pretend_camera

GREYS = [100, 150, 200, 250]  # of the frames. The model's score is that over 255.
FRAMES = [np.full((80, 160, 3), grey, np.uint8) for grey in GREYS]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_nets(tmp_path)
    with writing_movie("clip.avi", 12) as add:
        for frame in FRAMES:
            add(frame)


def run(arguments):
    return main(["detect", "run", "--weights", "model.pb", *arguments.split()])


def records():
    return json.loads(Path("found.json").read_text())


def test_a_video_is_drawn_at_its_own_rate_and_each_frame_is_listed(capsys):
    before = Path("clip.avi").read_bytes()
    write_picture("7.png", FRAMES[0])
    assert run("clip.avi 7.png --out found.json --draw .") == 0
    assert capsys.readouterr().out == "clip.avi: 4 frames, with up to 1 dog\n7.png: nothing\n"
    places = [(each["image_id"], each["file_name"], each.get("frame")) for each in records()]
    assert places == [*((n, "clip.avi", n) for n in (1, 2, 3, 4)), (5, "7.png", None)]
    assert [255 * each["score"] for each in records()] == pytest.approx([*GREYS, 100], abs=3)
    drawn = Movie("clip_2.avi")
    assert drawn.frame_rate == 12
    assert [np.ptp(frame) > 30 for frame in drawn] == [False, True, True, True]
    assert Path("clip.avi").read_bytes() == before


@pytest.mark.parametrize("option", ["--out", "-o"])
def test_an_output_that_is_named_like_a_video_or_a_picture_is_the_drawing(option):
    write_picture("photo.png", FRAMES[3])
    assert run(f"clip.avi photo.png {option} result.MP4") == 0
    assert [np.ptp(frame) > 30 for frame in Movie("result.MP4")] == [False, True, True, True]
    assert run(f"photo.png {option} new/result.png") == 0
    assert np.ptp(read_picture("new/result.png")) > 30


def test_a_drawing_among_its_sources_replaces_no_other_picture():
    for name in "photo.png", "photo_2.png":
        write_picture(name, FRAMES[3])
    assert run("photo.png --draw .") == 0
    assert [np.ptp(read_picture(f"photo_{n}.png")) > 30 for n in (2, 3)] == [False, True]
    for _ in range(2):
        assert run("photo.png --draw drawn") == 0
    assert list(Path("drawn").iterdir()) == [Path("drawn/photo.png")]


def test_ctrl_c_keeps_what_was_done(monkeypatch, capsys):
    find = ExportedDetector.__call__

    def interrupted(detector, picture):
        if picture.mean() > 125:
            os.kill(os.getpid(), signal.SIGINT)
        return find(detector, picture)

    monkeypatch.setattr(ExportedDetector, "__call__", interrupted)
    write_picture("later.png", FRAMES[0])
    assert run("clip.avi later.png --out found.json --video new/drawn.mp4") == 130
    assert "what was found so far" in capsys.readouterr().err
    assert [each["frame"] for each in records()] == [1, 2]
    assert len(list(Movie("new/drawn.mp4"))) == 2


def test_a_failure_of_the_detector_leaves_the_older_outputs(monkeypatch):
    assert run("clip.avi --out found.json --video drawn.mp4 --frames 3") == 0
    before, find = {path: path.read_bytes() for path in Path().iterdir()}, ExportedDetector.__call__

    def failing(detector, picture):
        require(picture.mean() < 125, "It broke.")
        return find(detector, picture)

    monkeypatch.setattr(ExportedDetector, "__call__", failing)
    assert run("clip.avi --out found.json --video drawn.mp4") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert len(records()) == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="No device is always full here.")
@pytest.mark.parametrize("frames", [1, 60])  # whose results fit into a buffer, or do not
def test_a_full_disk_is_an_error_that_names_the_file(frames, capsys):
    with writing_movie("long.avi", 12) as add:
        for _ in range(frames):
            add(FRAMES[0])
    assert run("long.avi --out /dev/full") == 1
    assert 'Cannot write the results "/dev/full"' in capsys.readouterr().err


def test_a_video_that_is_cut_short_gives_what_is_there(capsys):
    whole = Path("clip.avi").read_bytes()
    Path("cut.avi").write_bytes(whole[: whole.rindex(b"\xff\xd8") - 8])
    Path("empty.mp4").touch()
    assert run("empty.mp4 cut.avi --out found.json --draw drawn") == 1
    complaints = capsys.readouterr().err
    assert "empty.mp4" in complaints
    assert "ends after 3 of 4 frames" in complaints
    assert len(records()) == len(list(Movie("drawn/cut.avi"))) == 3
    assert run("cut.avi --frames 3") == 0


def test_a_class_name_cannot_steer_the_terminal(monkeypatch, capsys):
    monkeypatch.setattr(Detections, "names", ["\x1b[2J"])
    assert run("clip.avi") == 0
    assert capsys.readouterr().out.endswith("1 \\x1b[2J\n")


def test_a_camera(monkeypatch):
    pretend_camera(monkeypatch, "clip.avi")
    assert run("0 --frames 2 --out found.json --draw .") == 0
    assert [each["file_name"] for each in records()] == ["camera 0"] * 2
    assert len(list(Movie("camera0.mp4"))) == 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--video clip.avi", "would destroy"),
        ("--out ./clip.avi", "would destroy"),
        ("--out model_init.pb", "would destroy"),
        ("--out drawn.mp4 --video other.mp4", "not both"),
        ("--out drawn/", "use --draw FOLDER"),
        ("--out drawn.jpg", "needs one picture, not 0"),
        ("--draw drawn.mp4", "use --out FILE"),
        ("--video drawn.gif", "must end in one of .mp4"),
        ("0 --video drawn.mp4", "needs one video, not 2"),
        ("--frames 0", "at least 1"),
        ("--min-score 50", "from 0 to 1"),
    ],
)
def test_mistakes_change_no_file(arguments, complaint, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(f"clip.avi {arguments}") == 1
    assert complaint in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
