"""Pictures as the tracker and the detector take them: height x width x BGR, in uint8."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.errors import Error, import_extra, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.graph.spec import Array

MAX_FILE_BYTES = 1 << 30
PICTURE_SUFFIXES = ".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"
"""The usual formats, all of which can be both read and written in colour."""

_JPEG_START, _JPEG_END, _JPEG_PROGRESSIVE = b"\xff\xd8", b"\xff\xd9", b"\xff\xc2"
_EXIF_ORIENTATION, _UPRIGHT = 0x0112, 1


def opencv() -> Any:
    return import_extra("cv2", "experiments", "Working with pictures")


@contextmanager
def name_for_opencv(path: PathLike) -> Iterator[str]:
    """A name under which OpenCV can open the file. One that is not UTF-8 would crash it."""
    target = Path(path).absolute()
    if str(target).isascii():
        yield str(target)
        return
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link" + _ascii_suffix(target))
        link.symlink_to(target)
        yield str(link)


def _ascii_suffix(path: PathLike) -> str:
    return Path(path).suffix.encode("ascii", "replace").decode()


def as_bgr(picture: Any) -> Array:
    """Takes grey, BGR and BGRA arrays of 8 or 16 bits, or of other numbers from 0 to 255."""
    if (
        isinstance(picture, np.ndarray)
        and picture.dtype == np.uint8
        and picture.size
        and picture.shape[2:] == (3,)
    ):
        return np.ascontiguousarray(picture)  # the usual frame, for which the checks take a while
    if hasattr(picture, "getbands"):  # Pillow's, whose order is RGB
        is_deep = picture.mode.startswith("I;16")
        picture = picture if is_deep else np.asarray(picture.convert("RGB"))[..., ::-1]
    array = np.asarray(picture)
    array = array[..., None] if array.ndim == 2 else array
    require(
        array.ndim == 3 and 1 <= array.shape[2] <= 4 and array.size and array.dtype.kind in "uif",
        "A picture must be an array of height x width, with 1 to 4 channels last, not "
        + (f"{array.dtype}{list(array.shape)}." if array.ndim else f"{picture!r:.80}."),
    )
    array = _in_bytes(array[..., :3] if array.shape[2] >= 3 else array[..., :1])
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def _in_bytes(array: Array) -> Array:
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return array if array.itemsize == 1 else (array >> 8).astype(np.uint8)
    low, high = array.min(), array.max()
    require(
        0 <= low <= high <= 255 and not (array.dtype.kind == "f" and 0 < high <= 1),
        f"A picture of {array.dtype} must range from 0 to 255, not from {low:g} to {high:g}.",
    )
    return np.asarray(np.rint(array), np.uint8)


def read_picture(path: PathLike, *, upright: bool = True) -> Array:
    """With `upright`, a photo is turned as its EXIF data says, and so as viewers show it."""
    cv2 = opencv()
    with naming("read the picture", path):
        size = Path(path).stat().st_size
        require(size, "It is empty.")
        require(size <= MAX_FILE_BYTES, f"A picture may take {MAX_FILE_BYTES >> 30} GiB.")
        data = Path(path).read_bytes()
        flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
        picture = _decode(data, flags)
        if picture is None and data.startswith(_JPEG_START):
            picture = _decode_unterminated_jpeg(data, flags)
        if picture is None:
            with name_for_opencv(path) as name:
                require(not cv2.haveImageReader(name), "It is damaged, cut short or too large.")
            raise Error(f"It is damaged, or of no known format.{guess_kind(data)}")
    return picture


def _decode(data: bytes, flags: int) -> Array | None:
    cv2 = opencv()
    try:
        picture: Array | None = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        return None
    return picture


def _decode_unterminated_jpeg(data: bytes, flags: int) -> Array | None:
    """Some cameras omit the end marker. No pixel is lost if what follows makes no difference."""
    # With a marker, the decoder would make up the missing rows; but a progressive file needs it.
    end = _JPEG_END if _JPEG_PROGRESSIVE in data else b""
    first, second = (
        _decode(data.removesuffix(b"\xff") + filler * 16 + end, flags)
        for filler in (b"\x00", b"\xaa")
    )
    is_whole = first is not None and second is not None and np.array_equal(first, second)
    return first if is_whole else None


def read_labelled_picture(path: PathLike, width: int, height: int) -> Array:
    """Refuses a picture of another size, for which the labels would be silently wrong."""
    picture = read_picture(path)
    found = picture.shape[1::-1]
    hint = " Labels must be for the upright photo, as its EXIF tag turns it."
    require(
        found == (width, height),
        f'The image "{path}" has {found[0]}x{found[1]} pixels, but its labels are for '
        f"{width}x{height}.{hint if found == (height, width) else ''}",
    )
    return picture


def check_picture(path: PathLike, width: int, height: int) -> None:
    """The check of `read_labelled_picture`, by the header alone where that leaves no doubt."""
    if _plain_size(path) != (width, height):
        read_labelled_picture(path, width, height)


def _plain_size(path: PathLike) -> tuple[int, int] | None:
    """The size from the header of a JPEG or PNG file without EXIF rotation, or else None.

    On other files, Pillow and OpenCV may disagree about the size.
    """
    pillow = import_extra("PIL.Image", "images", "Checking images")
    try:
        with pillow.open(path, formats=("JPEG", "PNG")) as picture:
            if picture.format == "PNG":  # whose tag may lie behind the pixels
                is_plain = b"eXIf" not in Path(path).read_bytes()
            else:
                exif = pillow.Exif()  # not getexif(), which also reads XMP
                exif.load(picture.info.get("exif", b""))
                is_plain = exif.get(_EXIF_ORIENTATION, _UPRIGHT) == _UPRIGHT
            return picture.size if is_plain else None
    except Exception:  # Pillow's are of many kinds, and the reader has the last word
        return None


def write_picture(path: PathLike, picture: Any) -> None:
    """The file's suffix chooses the format."""
    cv2 = opencv()
    with naming("write the picture", path):
        suffix = _ascii_suffix(path)
        require(cv2.haveImageWriter(suffix), "End its name in .jpg or .png.")
        is_encoded, data = cv2.imencode(suffix, as_bgr(picture))
        require(is_encoded, "That format cannot hold it.")
        with atomic_write(path) as file:
            file.write(data.tobytes())
