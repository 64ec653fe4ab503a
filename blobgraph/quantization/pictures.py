"""Pictures as samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from blobgraph.errors import require
from blobgraph.experiments import PICTURE_SUFFIXES
from blobgraph.files import PathLike, naming
from blobgraph.graph.spec import FLOAT32, Array
from blobgraph.io import images


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def pictures_in(folder: PathLike) -> list[Path]:
    """Also those in the folders within it."""
    files = sorted(path for path in Path(folder).rglob("[!.]*") if is_picture(path))
    require(files, f'"{folder}" is no folder with pictures.')
    return files


def picture_sample(
    path: Path, shape: Sequence[int], mean: Sequence[float], std: Sequence[float], bgr: bool = False
) -> Array:
    """(pixels - mean) / std, for the middle of the picture scaled to cover a batch of one.

    `shape` is [channels, height, width] or [height, width, channels].
    """
    is_planar = shape[0] in (1, 3)
    channels, height, width = shape if is_planar else np.roll(shape, 1).tolist()
    require(channels in (1, 3), f"A picture has 1 or 3 channels, so it cannot fill {list(shape)}.")
    fits = {len(mean), len(std)} <= {1, channels} and all(std)
    require(fits, f"The mean and the std need 1 or {channels} numbers each, and no std may be 0.")
    with naming("read the picture", path):
        pixels = images.with_channels(images.decode(path.read_bytes()), channels)
    factor = max(height / pixels.shape[0], width / pixels.shape[1])
    scaled = images.resize(pixels, *(round(side * factor) for side in pixels.shape[:2]))
    middle = images.window(scaled, height, width, None)[..., :: 1 if bgr else -1]
    sample = ((middle - np.asarray(mean)) / np.asarray(std)).astype(FLOAT32)
    return np.ascontiguousarray(np.moveaxis(sample, -1, 0) if is_planar else sample)[None]
