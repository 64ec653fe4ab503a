import numpy as np
import pytest
from PIL import Image

from blobgraph.errors import Error
from blobgraph.experiments.pictures import as_bgr, read_picture, write_picture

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
