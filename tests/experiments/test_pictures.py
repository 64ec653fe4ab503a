import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from blobgraph.errors import Error
from blobgraph.experiments.pictures import as_bgr, check_picture, read_picture, write_picture

BGR = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
GREY = BGR[..., 0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (np.dstack([BGR, GREY]), BGR),
        (BGR.astype(np.uint16) * 257, BGR),
        ((BGR.astype(np.uint16) * 257).astype(">u2"), BGR),
        (BGR.astype(np.float32), BGR),
        (Image.fromarray(BGR[..., ::-1]), BGR),
        (GREY, np.dstack([GREY] * 3)),
    ],
)
def test_every_kind_of_picture_becomes_bgr(given, expected):
    np.testing.assert_array_equal(as_bgr(given), expected, strict=True)


@pytest.mark.parametrize("given", [None, BGR[:0], BGR / 255, BGR - 300.0, BGR.transpose(2, 0, 1)])
def test_what_is_no_picture_is_refused(given):
    with pytest.raises(Error, match="A picture"):
        as_bgr(given)


def test_a_picture_reads_back(tmp_path):
    write_picture(tmp_path / "é.PNG", BGR)
    np.testing.assert_array_equal(read_picture(tmp_path / "é.PNG"), BGR)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(BGR).save(tmp_path / "a.jpg", exif=exif)
    stored = read_picture(tmp_path / "a.jpg", upright=False)
    np.testing.assert_array_equal(read_picture(tmp_path / "a.jpg"), np.rot90(stored, -1))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.1, 0.7])
def test_a_file_that_was_cut_short_is_named(tmp_path, suffix, share):
    path = tmp_path / f"a{suffix}"
    write_picture(path, np.tile(BGR, (20, 20, 1)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(Error, match=path.name):
        read_picture(path)


JPEG_OPTIONS = [], [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], [cv2.IMWRITE_JPEG_RST_INTERVAL, 1]


@given(st.integers(0, 99), st.sampled_from(JPEG_OPTIONS), st.integers(12, 400))
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, seed, options, lost):
    pixels, path = np.random.default_rng(seed).integers(0, 256, (40, 50, 3), "u1"), tmp_path / "a"
    data = cv2.imencode(".jpg", pixels, options)[1]
    for kept in data[:-1], data[:-2]:
        path.write_bytes(kept)
        np.testing.assert_array_equal(read_picture(path), cv2.imdecode(data, cv2.IMREAD_COLOR))
    if options != JPEG_OPTIONS[1]:  # a progressive file is whole, if coarser, after each scan
        path.write_bytes(data[:-lost])
        with pytest.raises(Error, match="cut short"):
            read_picture(path)


def test_names_that_are_not_utf8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.png")
    write_picture(path, BGR)
    np.testing.assert_array_equal(read_picture(path), BGR)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(Error, match="cut short"):
        read_picture(path)
    with pytest.raises(Error, match="End its name"):
        write_picture(tmp_path / os.fsdecode(b"a.caf\xe9"), BGR)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("in_exif", [None, 1, 3, 6])
@pytest.mark.parametrize("in_xmp", [1, 8])
def test_the_check_of_the_size_agrees_with_opencv(tmp_path, suffix, in_exif, in_xmp):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif.update({0x0131: "camera"} | ({0x0112: in_exif} if in_exif else {}))
    Image.fromarray(BGR).save(path, exif=exif, xmp=b'<x tiff:Orientation="%d"/>' % in_xmp)
    height, width, _ = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR).shape
    check_picture(path, width, height)
    with pytest.raises(Error, match=f"has {width}x{height} pixels.*upright"):
        check_picture(path, height, width)
