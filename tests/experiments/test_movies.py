import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from blobgraph.experiments import Movie, camera_index, until_stopped, writing_movie


def write_greys(path, count=5):
    with writing_movie(path, 12.0) as add:
        for number in range(count):
            add(np.full((32, 48 + 2 * number, 3), 40 * number, np.uint8))


def pretend_camera(monkeypatch, path):
    """Camera 0 shows this video, and any other shows nothing."""
    capture = cv2.VideoCapture
    monkeypatch.setattr(
        cv2,
        "VideoCapture",
        lambda source: capture(source if isinstance(source, str) else f"{path}{source or ''}"),
    )


@pytest.mark.parametrize("name", ["a.avi", "\xe9.MP4", "a.mkv", "a.mov", "a.m4v"])
def test_what_is_written_is_read(tmp_path, name):
    write_greys(tmp_path / name)
    frames = list(movie := Movie(tmp_path / name))
    assert movie.frame_rate == 12 and {frame.shape for frame in frames} == {(32, 48, 3)}
    np.testing.assert_allclose([frame.mean() for frame in frames], range(0, 200, 40), atol=5)


def test_a_video_without_frames_leaves_no_file(tmp_path):
    with pytest.raises(RuntimeError, match="no frame"):
        write_greys(tmp_path / "a.avi", 0)
    assert not list(tmp_path.iterdir())
    with pytest.raises(RuntimeError, match=r"a\.avi.*No such file"):
        Movie(tmp_path / "a.avi")


ON_A_FULL_DISK = """
import resource, sys
import numpy as np
from blobgraph.experiments import opencv, writing_movie

opencv()
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
with writing_movie(sys.argv[1], 12.0) as add:
    for frame in np.random.default_rng(0).integers(0, 256, (40, 64, 64, 3), np.uint8):
        add(frame)
"""


@pytest.mark.parametrize("name", ["a.avi", "a.mp4"])
def test_a_full_disk_leaves_the_older_video(tmp_path, name):
    (path := tmp_path / name).write_text("older")
    command = [sys.executable, "-c", ON_A_FULL_DISK, path]
    assert b"Is the disk full?" in subprocess.run(command, capture_output=True, check=False).stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_a_number_is_a_camera_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    assert [camera_index(source) for source in ("0", "1", 1, "0.avi")] == [0, None, 1, None]


def test_ctrl_c_ends_a_cameras_frames(tmp_path, monkeypatch):
    write_greys(tmp_path / "a.avi")
    pretend_camera(monkeypatch, tmp_path / "a.avi")
    with until_stopped(Movie(0)) as frames:
        for count, _ in enumerate(frames, 1):
            if count == 2:
                signal.raise_signal(signal.SIGINT)
    assert count == 2
    with pytest.raises(RuntimeError, match="Camera 1 gives no picture"):
        list(Movie(1))
