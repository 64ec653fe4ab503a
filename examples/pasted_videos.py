"""Short labelled videos made of still pictures, for training a tracker where there is no footage.

Two crops of one photo differ so little that a tracker learns to match pixels, background and all.
Here an object is cut out along its mask, and is then bent, turned, lit and moved anew in each
frame, among others of its kind.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from blobgraph.errors import import_extra
from blobgraph.experiments import coco, read_picture
from blobgraph.tracking import Box, LabelledFrame

cv2 = import_extra("cv2", "tracking", "Pasting objects")

FRAMES = 5
SIDE = 336  # of a frame in which the target and its context take 127 pixels
LEAST_AREA = 500


class Cutout(NamedTuple):
    pixels: np.ndarray
    """BGR, and the mask as a fourth channel."""
    category: str


def cutouts_of(dataset: coco.Dataset) -> Iterator[Cutout]:
    names = {category.id: category.name for category in dataset.categories}
    for image in dataset.images:
        photo = read_picture(image.path, upright=False)
        for label in image.annotations:
            if isinstance(label.segmentation, list) and label.area >= LEAST_AREA:
                mask = np.zeros(photo.shape[:2], np.uint8)
                for polygon in label.segmentation:
                    cv2.fillPoly(mask, [np.reshape(polygon, (-1, 2)).round().astype(np.int32)], 255)
                x, y, width, height = cv2.boundingRect(mask)
                if mask.sum() / 255 > 0.25 * width * height and min(width, height) >= 12:
                    pixels = np.dstack([photo, mask])[y : y + height, x : x + width]
                    yield Cutout(pixels.copy(), names[label.category_id])


def blob_of(photo: np.ndarray, random: np.random.Generator) -> Cutout:
    """A roundish piece of a photo, which stands for all the things that have no label."""
    side = int(random.uniform(0.08, 0.4) * min(photo.shape[:2]))
    top, left = (random.integers(size - side) for size in photo.shape[:2])
    angles, roughness = np.linspace(0, 2 * np.pi, 48), random.uniform(0, 0.15)
    radii = 1 + sum(
        roughness * random.random() * np.sin(n * angles + random.uniform(0, 7)) for n in (2, 3, 4)
    )
    outline = 48 + 47 * radii / radii.max() * np.array([np.cos(angles), np.sin(angles)])
    mask = cv2.fillPoly(np.zeros((96, 96), np.uint8), [outline.T.astype(np.int32)], 255)
    texture = cv2.resize(photo[top : top + side, left : left + side], (96, 96))
    return Cutout(np.dstack([texture, mask]), "blob")


def styled(cutout: Cutout, size: float, random: np.random.Generator) -> np.ndarray:
    """The object's look throughout a video. `size` is the side of a square of its area."""
    pixels = cutout.pixels[:, :: random.choice([1, -1])]
    if random.random() < 0.4:
        pixels = pixels[..., [*random.permutation(3), 3]]
    if random.random() < 0.15:
        pixels = np.rot90(pixels, random.integers(1, 4))
    zoom = size / np.sqrt(pixels.shape[0] * pixels.shape[1])
    sides = [max(4, round(side * zoom)) for side in pixels.shape[1::-1]]
    return cv2.resize(np.ascontiguousarray(pixels), sides, interpolation=cv2.INTER_AREA)


def posed(pixels: np.ndarray, agility: float, random: np.random.Generator) -> np.ndarray:
    """Its look in one frame: turned, stretched, bent and lit, the more so the more agile it is."""
    height, width = pixels.shape[:2]
    side = int(1.4 * np.hypot(width, height))
    angle, stretch = agility * random.normal(0, 0.3), np.exp(agility * random.normal(0, 0.12, 2))
    y, x = np.mgrid[:side, :side].astype(np.float32) - side / 2
    u = (np.cos(angle) * x + np.sin(angle) * y) * stretch[0]
    v = (np.cos(angle) * y - np.sin(angle) * x) * stretch[1]
    bend = agility * 0.07 * min(width, height) * random.standard_normal((4, 4, 2), np.float32)
    field = cv2.resize(bend.astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC)
    field += np.dstack([u + width / 2, v + height / 2])
    solid = cv2.remap(
        pixels[..., :3], field, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    gains = np.exp(random.normal(0, 0.15) + random.normal(0, 0.03, 3))
    mask = cv2.remap(pixels[..., 3], field, None, cv2.INTER_LINEAR)
    return np.dstack([cv2.multiply(solid, (*gains, 0)), cv2.blur(mask, (2, 2))])


def paste(frame: np.ndarray, pixels: np.ndarray, center: np.ndarray) -> Box:
    """Returns the object's box in the frame."""
    x, y, width, height = cv2.boundingRect((pixels[..., 3] > 127).astype(np.uint8))
    left, top = (center - [width / 2, height / 2]).astype(int)
    under = frame[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    over = pixels[y + max(-top, 0) :, x + max(-left, 0) :][: under.shape[0], : under.shape[1]]
    share = over[..., 3:] / np.float32(255)
    under[:] = share * over[..., :3] + (1 - share) * under
    return Box(left, top, width, height)


def scenery(photo: np.ndarray, zoom: float, side: int, random: np.random.Generator) -> np.ndarray:
    left, top = (random.uniform(0.2, 0.8) * size * zoom - side / 2 for size in photo.shape[1::-1])
    view = np.array([[zoom, 0, -left], [0, zoom, -top]])
    return cv2.warpAffine(photo, view, (side, side), borderMode=cv2.BORDER_REFLECT)


def pasted_videos(
    datasets: Sequence[coco.Dataset], count: int, seed: int = 0
) -> Iterator[LabelledFrame]:
    photos = [read_picture(image.path) for dataset in datasets for image in dataset.images]
    cutouts = [cutout for dataset in datasets for cutout in cutouts_of(dataset)]
    random = np.random.default_rng(seed)
    cutouts += [blob_of(photos[random.integers(len(photos))], random) for _ in cutouts[::3]]
    for video, number in enumerate(np.resize(random.permutation(len(cutouts)), count)):
        target = cutouts[number]
        kin = [cutout for cutout in cutouts if cutout.category == target.category]
        sharpness, agility = random.uniform(0.3, 1), random.uniform(0.2, 1.3)
        side, size, photo = int(SIDE * sharpness), 60 * sharpness, pick(photos, random)
        look, zoom = styled(target, size, random), sharpness * random.uniform(0.8, 2.5)
        others = [
            styled(pick(group, random), size * random.uniform(0.7, 1.3), random)
            for group in (kin, kin, cutouts)[random.integers(3) :]
        ]
        for number in range(FRAMES):
            frame, center = scenery(photo, zoom, side, random), np.full(2, side / 2)
            for other in others:
                paste(frame, other, center + size * random.uniform(0.6, 1.5) * direction(random))
            box = paste(frame, posed(look, agility, random), center)
            if random.random() < 0.15:
                occluder = styled(pick(cutouts, random), size * random.uniform(0.4, 0.9), random)
                paste(frame, occluder, center + size * random.uniform(0.4, 0.8) * direction(random))
            yield LabelledFrame(f"{video:05d}", number, frame, {0: box})


def pick(items: Sequence, random: np.random.Generator):
    return items[random.integers(len(items))]


def direction(random: np.random.Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])
