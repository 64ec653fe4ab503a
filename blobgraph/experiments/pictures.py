"""Pictures as the tracker and the detector take them: height x width x BGR, in uint8."""

from pathlib import Path
from typing import Any

import numpy as np

from blobgraph.errors import Error, import_extra, require
from blobgraph.files import PathLike, atomic_write, guess_kind, naming
from blobgraph.graph.spec import Array

MAX_FILE_BYTES = 1 << 30


def opencv() -> Any:
    return import_extra("cv2", "experiments", "Working with pictures")


def as_bgr(picture: Any) -> Array:
    """Takes grey, BGR and BGRA arrays of 8 or 16 bits, or of other numbers from 0 to 255."""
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
        try:
            picture: Array | None = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            picture = None
        if picture is None:
            require(not cv2.haveImageReader(str(path)), "It is damaged, cut short or too large.")
            raise Error(f"It is damaged, or of no known format.{guess_kind(data)}")
    return picture


def write_picture(path: PathLike, picture: Any) -> None:
    """The file's suffix chooses the format."""
    cv2 = opencv()
    with naming("write the picture", path):
        require(cv2.haveImageWriter(Path(path).name), "End its name in .jpg or .png.")
        is_encoded, data = cv2.imencode(Path(path).suffix, as_bgr(picture))
        require(is_encoded, "That format cannot hold it.")
        with atomic_write(path) as file:
            file.write(data.tobytes())
