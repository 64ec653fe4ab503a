"""Images as arrays of rows, columns and channels. Colours come in OpenCV's order, BGR."""

import io
import math
import struct
from contextlib import suppress
from typing import Any

import numpy as np

from blobgraph.errors import Error, import_extra, require
from blobgraph.graph.spec import Array, Result
from blobgraph.proto.caffe2_pb2 import TensorProto
from blobgraph.proto.datum_pb2 import Datum
from blobgraph.proto.tensors import shaped, to_array
from blobgraph.proto.wire import read_numbers

MAX_PIXELS = 1 << 27

# Not all of Pillow's: for some, it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_ORIENTATION = 0x0112  # EXIF's tag
_BRIGHTNESS = np.array([0.114, 0.587, 0.299], np.float32)

# The principal components of ImageNet's colours, a column each, in RGB (Krizhevsky et al., 2012).
_COLOUR_AXES = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
_COLOUR_SPREADS = 255 * np.array([0.2175, 0.0188, 0.0045])


def decode(data: bytes) -> Result:
    """The pixels of an image file, with one channel or three, turned as its EXIF data says."""
    try:
        return _decode(data)
    except Error:
        if not data.startswith(b"\xff\xd8"):
            raise
        # A JPEG may lack only its end marker. Then no pixel depends on the bytes that follow it.
        with suppress(Error):
            pixels, others = (_decode(data + filler * 16) for filler in (b"\x00", b"\xa5"))
            if np.array_equal(pixels, others):
                return pixels
        raise


def _decode(data: bytes) -> Result:
    pillow = import_extra("PIL.Image", "images", "Decoding an image")
    try:
        with pillow.open(io.BytesIO(data), formats=_FORMATS) as image:
            _check_size(image.height, image.width)
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip
                pixels = (np.asarray(image) >> 8).astype(np.uint8)[..., None]
            else:
                pixels = np.asarray(image.convert("RGB"))[..., ::-1]
            return _upright(pixels, image.info.get("exif", b""), pillow.Exif())
    except pillow.UnidentifiedImageError:
        raise Error(f"Its image is in none of the formats {', '.join(_FORMATS)}.") from None
    except (OSError, SyntaxError, ValueError, EOFError, pillow.DecompressionBombError) as error:
        raise Error(f"Its image is cut short or damaged ({error}).") from None


def _upright(pixels: Array, stored: bytes, exif: Any) -> Array:
    """Not `ImageOps.exif_transpose`, which also obeys XMP data, as OpenCV does not."""
    try:
        exif.load(stored)
        orientation = exif.get(_ORIENTATION)
    except (SyntaxError, ValueError, struct.error):  # broken metadata spoils no pixel
        return pixels
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _check_size(height: int, width: int) -> None:
    require(
        0 < height * width <= MAX_PIXELS,
        f"An image has 1 to {MAX_PIXELS:,} pixels, not {height} x {width}.",
    )


def from_tensor(tensor: TensorProto) -> Result:
    """The pixels of a tensor that holds them, or holds one image file."""
    if tensor.data_type == TensorProto.STRING:
        require(len(tensor.string_data) == 1, "Its first tensor must hold one encoded image.")
        return decode(tensor.string_data[0])
    pixels = to_array(tensor)
    require(pixels.ndim in (2, 3), f"Its image has the shape {list(pixels.shape)}.")
    return np.atleast_3d(pixels)


def from_datum(datum: Datum) -> Result:
    if datum.encoded:
        return decode(datum.data)
    flat = np.frombuffer(datum.data, np.uint8) if datum.data else read_numbers(datum, "float_data")
    return shaped(flat, (datum.channels, datum.height, datum.width)).transpose(1, 2, 0)


def with_channels(image: Array, channels: int) -> Array:
    """The image in grey, for one channel, or in colour, for three."""
    height, width, present = image.shape
    _check_size(height, width)
    require(present in (1, 3), f"Its image must have 1 or 3 channels, last, not {present}.")
    if present <= channels:
        return np.broadcast_to(image, (height, width, channels))
    grey = (image @ _BRIGHTNESS)[..., None]
    return grey.round().astype(np.uint8) if image.dtype == np.uint8 else grey


def resize(image: Array, height: int, width: int) -> Array:
    """Shrinking averages over boxes of pixels, and enlarging interpolates."""
    if image.shape[:2] == (height, width):
        return image
    _check_size(height, width)
    pillow = import_extra("PIL.Image", "images", "Scaling an image")
    shrinks = height <= image.shape[0] and width <= image.shape[1]
    method = pillow.Resampling.BOX if shrinks else pillow.Resampling.BILINEAR
    planes = np.moveaxis(image if image.dtype == np.uint8 else image.astype(np.float32), -1, 0)
    return np.dstack([pillow.fromarray(plane).resize((width, height), method) for plane in planes])


def window(image: Array, height: int, width: int, rng: np.random.Generator | None) -> Array:
    """A part of this size: anywhere, or without `rng` in the middle."""
    spare = np.subtract(image.shape[:2], (height, width))
    top, left = spare // 2 if rng is None else rng.integers(spare + 1)
    return image[top : top + height, left : left + width]


def random_part(image: Array, rng: np.random.Generator) -> Array | None:
    """From 8% to all of the area, roughly square (Szegedy et al., 2015); None if none fitted."""
    for _ in range(10):
        area = rng.uniform(0.08, 1) * image.shape[0] * image.shape[1]
        aspect = rng.uniform(3 / 4, 4 / 3)
        height, width = int(math.sqrt(area / aspect)), int(math.sqrt(area * aspect))
        if 0 < height <= image.shape[0] and 0 < width <= image.shape[1]:
            return window(image, height, width, rng)
    return None


def jitter_colours(
    image: Array, saturation: float, brightness: float, contrast: float, rng: np.random.Generator
) -> Array:
    """Change each of the three by up to the given share, in a random order."""
    changes = [
        (saturation, lambda x: (x @ _BRIGHTNESS)[..., None]),
        (brightness, lambda x: 0),
        (contrast, lambda x: (x @ _BRIGHTNESS).mean()),
    ]
    for index in rng.permutation(len(changes)):
        share, without = changes[index]
        kept = 1 + share * rng.uniform(-1, 1)
        image = kept * image + (1 - kept) * without(image)
    return image


def jitter_lighting(image: Array, std: float, rng: np.random.Generator) -> Result:
    """Add one random colour, along the axes on which natural colours vary."""
    shift = _COLOUR_AXES @ (_COLOUR_SPREADS * std * rng.standard_normal(3))
    return image + shift[::-1]
