import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph import tracking
from blobgraph.tracking.data.regions import as_box
from tests.tracking.support import moving_square, write_movie, write_sequence

numbers = st.floats(-1e4, 1e4).map(lambda x: round(x, 3))


@given(
    st.lists(st.tuples(*[numbers] * 4), min_size=1, max_size=4),
    st.sampled_from([",", "\t", " ", ", ", "   ", ";"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n", ",\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_ground_truth_reads_alike_however_it_is_saved(tmp_path, boxes, comma, newline, encoding):
    text = newline.join(comma.join(map(str, box)) for box in boxes) + newline
    (tmp_path / "boxes.txt").write_bytes(text.encode(encoding))
    assert tracking.read_regions(tmp_path / "boxes.txt") == boxes
    tracking.write_regions(boxes, tmp_path / "again.txt")
    assert tracking.read_regions(tmp_path / "again.txt") == boxes


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "empty"),
        (b"1,2,3,4\n1,2,3\n", "Line 2, '1,2,3', must hold 4 or 8 numbers, not 3"),
        (b"x,y,w,h\n", "Line 1.*nothing but numbers"),
        (b"1,5;2,5;3,5;4,5\n", "decimal commas"),
        (b'"1,5","2,5","3,5","4,5"\n', "decimal commas"),
        (b'"1,5";"2,5";"3,5";"4,5"\n', "decimal commas"),
        (b"1,5, 2,5, 3,5, 4,5\n", "decimal commas"),
        (b"1,2,3,inf\n", "too large"),
        (b"\x89PNG\r\n", "not text. It seems to be an image"),
    ],
)
def test_bad_ground_truth_is_named(tmp_path, content, complaint):
    (tmp_path / "boxes.txt").write_bytes(content)
    with pytest.raises(RuntimeError, match=f"boxes.txt.*{complaint}"):
        tracking.read_regions(tmp_path / "boxes.txt")


def test_a_long_file_is_read_whole_and_its_mistake_is_found(tmp_path):
    rng = np.random.default_rng(0)
    regions = [tuple(rng.uniform(-9, 900, n).round(2).tolist()) for n in rng.choice([4, 8], 5000)]
    text = "".join(", ".join(map(str, region)) + "\r\n\r\n" for region in regions)
    (path := tmp_path / "boxes.txt").write_bytes(text.encode())
    found = tracking.read_regions(path)
    assert found == regions and found[-2:] == regions[-2:] and found != regions[::-1]
    path.write_bytes(f"{text}1 2 3 four".encode())
    with pytest.raises(RuntimeError, match="Line 10001, '1 2 3 four'"):
        tracking.read_regions(path)


def test_a_rotated_box_keeps_its_centre_and_area():
    diamond = 10, 0, 20, 10, 10, 20, 0, 10
    side = np.sqrt(200) + 1
    assert as_box(diamond) == pytest.approx((10 - side / 2, 10 - side / 2, side, side))
    assert as_box([np.nan] * 8).is_empty


def test_the_benchmarks_layouts(tmp_path):
    frames, boxes = write_sequence(tmp_path / "otb", 11)
    write_sequence(tmp_path / "vot", 11, images="color", labels="groundtruth.txt")
    write_sequence(tmp_path / "flat", 11, images="", labels="GroundTruth.txt")
    (tmp_path / "flat/._1.png").write_text("what a Mac leaves")
    write_sequence(tmp_path / "two", 11, labels="groundtruth_rect.1.txt")
    tracking.write_regions(boxes, tmp_path / "two/groundtruth_rect.2.txt")
    write_movie(tmp_path / "movie.avi", frames)
    tracking.write_regions(boxes, tmp_path / "movie.txt")

    videos = tracking.find_videos(tmp_path)
    assert [video.name for video in videos] == ["flat", "movie", "otb", "two.1", "two.2", "vot"]
    for video in videos:
        video.check_fully_labelled()
        assert video.truth == boxes
        assert np.abs(np.array(list(video.frames()), int) - frames).mean() < 2


@pytest.mark.parametrize("lost", [1, 8])
def test_a_video_that_is_cut_short_is_refused(tmp_path, lost):
    write_movie(movie := tmp_path / "clip.avi", moving_square(20)[0])
    data = movie.read_bytes()
    starts = [jpeg.start() for jpeg in re.finditer(rb"(?s)00dc.{4}\xff\xd8", data)]
    movie.write_bytes(data[: starts[-lost]])
    with pytest.raises(RuntimeError, match=rf"clip\.avi.* ends after {20 - lost} of 20 frames"):
        list(tracking.open_video(movie).frames())
    tracking.write_regions(moving_square(20 - lost)[1], tmp_path / "clip.txt")
    assert len(list(tracking.open_video(movie).frames())) == 20 - lost  # as the labels confirm


def test_otb_sequences_that_start_late(tmp_path):
    (tmp_path / "David/img").mkdir(parents=True)
    for number in range(1, 771):
        (tmp_path / f"David/img/{number:04d}.jpg").touch()
    (tmp_path / "David/groundtruth_rect.txt").write_text("1,2,3,4\n" * 471)
    assert tracking.open_video(tmp_path / "David").files[0].name == "0300.jpg"


def test_pysots_listing(tmp_path):
    frames, boxes = write_sequence(tmp_path / "clip", 2)
    entry = {
        "video_dir": "clip",
        "img_names": ["clip/img/1.png", "clip/img/2.png"],
        "gt_rect": boxes,
    }
    (tmp_path / "set.json").write_text(json.dumps({"clip": entry}))
    (video,) = tracking.find_videos(tmp_path / "set.json")
    assert video.truth == boxes and np.array_equal(list(video.frames()), frames)
    (tmp_path / "clip/img/2.png").unlink()
    with pytest.raises(RuntimeError, match=r"set\.json.*2\.png.* is missing"):
        tracking.find_videos(tmp_path / "set.json")


def test_labels_are_checked_before_anything_is_cropped(tmp_path):
    write_sequence(tmp_path / "a")
    write_sequence(tmp_path / "b")
    (tmp_path / "b/img/5.png").unlink()
    with pytest.raises(
        RuntimeError, match=r"b.groundtruth_rect.txt.* has 5 boxes, but .* 4 frames"
    ):
        tracking.video_frames(tmp_path)


def test_invisible_targets_are_not_cropped(tmp_path):
    frames, boxes = moving_square(4)
    boxes[1:3] = tracking.Box(*[np.nan] * 4), tracking.Box(200, 0, 5, 5)
    labelled = map(tracking.LabelledFrame, ["clip"] * 4, range(4), frames, [{3: b} for b in boxes])
    tracking.prepare(labelled, tmp_path)
    names = sorted(path.name for path in (tmp_path / "crop511/clip").iterdir())
    assert names == ["000000.03.x.jpg", "000003.03.x.jpg"]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("cover.label", "8\n0\n0\n1\n"),
        ("absence.label", "0\r\n1\r\n1\r\n0"),
        ("full_occlusion.txt", "0,1,1,0"),
        ("Out_of_view.txt", "0,1,1,0\n"),
    ],
)
def test_frames_flagged_as_hiding_the_target_are_not_cropped(tmp_path, name, flags):
    write_sequence(tmp_path / "clip", 4)
    (tmp_path / "clip" / name).write_text(flags)
    assert [frame.number for frame in tracking.video_frames(tmp_path)] == [0, 3]
    (tmp_path / "clip" / name).write_text("0")
    with pytest.raises(RuntimeError, match=f"{name}.* has 1 numbers, but there are 4 boxes"):
        tracking.video_frames(tmp_path)


def test_videos_of_one_name_are_not_scored_as_one(tmp_path):
    frames, boxes = write_sequence(tmp_path / "clip")
    write_movie(tmp_path / "clip.avi", frames)
    tracking.write_regions(boxes, tmp_path / "clip.txt")
    with pytest.raises(RuntimeError, match="same name"):
        tracking.evaluate(tracking.find_videos(tmp_path), tmp_path)
