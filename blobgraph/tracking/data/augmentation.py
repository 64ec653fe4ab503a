"""Random views of a stored crop."""

import numpy as np

from blobgraph.experiments import opencv
from blobgraph.ops import Array
from blobgraph.tracking.boxes import Box
from blobgraph.tracking.data.crops import warp
from blobgraph.tracking.settings import Augmentation

# Turns three standard normals into a change of red, green and blue. The numbers are pysot's:
# `rgbVar` in pysot/datasets/augmentation.py of https://github.com/STVIR/pysot (Apache-2.0).
_COLOR_MIXING = np.array(
    [
        [-0.55919361, 0.98062831, -0.41940627],
        [1.72091413, 0.19879334, -1.82968581],
        [4.64467907, 4.73710203, 4.88324118],
    ]
)


def to_gray(picture: Array) -> Array:
    cv2 = opencv()
    return np.asarray(cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR))


def augment(
    picture: Array,
    box: Box,
    size: int,
    settings: Augmentation,
    random: np.random.Generator,
    zoom: float = 1,
) -> tuple[Array, Box]:
    """A float32 view of `size` pixels near the picture's middle, and the box within it."""
    bounds = np.array(picture.shape[1::-1])
    scales = 1 + settings.scale * random.uniform(-1, 1, 2)
    sides = np.minimum((size - 1) / zoom * scales, bounds)
    corner = bounds // 2 - sides / 2 + settings.shift / zoom * random.uniform(-1, 1, 2)
    corner = np.maximum(np.minimum(corner, bounds - 1 - sides), 0)
    view = warp(picture, Box(*corner, *sides), (size, size)).astype(np.float32)
    factors = (size - 1) / sides
    box = Box(*((box[:2] - corner) * factors), *(box[2:] * factors))

    if random.random() < settings.color:
        offset = (_COLOR_MIXING @ random.standard_normal(3))[::-1]
        view -= np.tile(offset.astype(np.float32), (size, 1))  # whole rows are faster
    if random.random() < settings.blur:
        view = _blur_crosswise(view, 2 * int(random.integers(2, 23)) + 1, random.random())
    if random.random() < settings.flip:
        view, box = view[:, ::-1], box._replace(x=size - 1 - box.x - box.width)
    return view, box


def _blur_crosswise(picture: Array, length: int, upright_share: float) -> Array:
    cv2 = opencv()
    upright, level = cv2.blur(picture, (1, length)), cv2.blur(picture, (length, 1))
    return np.asarray(cv2.addWeighted(upright, upright_share, level, 1 - upright_share, 0))
