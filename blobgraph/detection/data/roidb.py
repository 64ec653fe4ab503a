"""The roidb: one entry for each training image, with its objects as arrays."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from blobgraph.boxes import clip
from blobgraph.detection.config import Config
from blobgraph.detection.data.datasets import check_pictures, keypoint_names
from blobgraph.detection.data.mirroring import check_pairs, order_for
from blobgraph.detection.data.proposal_files import proposals_of
from blobgraph.detection.geometry import areas, mirrored
from blobgraph.errors import Error, require
from blobgraph.experiments.coco import Annotation, Category, Dataset, Image, Segmentation
from blobgraph.ops import Array


@dataclass(frozen=True, slots=True)
class Entry:
    """An image and its objects, in the image's own pixels."""

    image: Path
    width: int
    height: int
    boxes: Array
    gt_classes: Array
    is_crowd: Array
    segms: list[Segmentation | None]
    """As labelled, so not mirrored in a flipped entry."""
    gt_keypoints: Array
    """For each object, the rows x, y and visibility."""
    flipped: bool = False
    sample: int = 0
    """Counts the images that training has used. Random choices follow from it and the seed."""
    proposals: Array = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """The precomputed ones. Like `segms`, they are not mirrored in a flipped entry."""


def build_roidb(datasets: Sequence[Dataset], config: Config) -> list[Entry]:
    """The images that have something to learn from, and then their mirror images."""
    categories, entries = datasets[0].categories, []
    for dataset in datasets:
        try:
            _check_categories(dataset, categories, config)
            classes = {category.id: number for number, category in enumerate(categories, 1)}
            found = [_entry(image, classes, config) for image in dataset.images]
            if config.takes_proposals:
                proposals = proposals_of(dataset, config.train)
                found = [_with_proposals(*pair, config) for pair in zip(found, proposals)]
            usable = [
                (i, entry) for i, entry in zip(dataset.images, found) if _is_usable(entry, config)
            ]
            _check_labels([entry for _, entry in usable], config)
            check_pictures([image for image, _ in usable])
        except Error as error:
            raise Error(f'Cannot train on "{dataset.path}": {error}') from None
        entries += [entry for _, entry in usable]
    if not config.train.use_flipped:
        return entries
    orders = _keypoint_orders(entries, categories, config)
    return entries + [_flipped(entry, orders) for entry in entries]


def _check_categories(dataset: Dataset, categories: list[Category], config: Config) -> None:
    count = len(dataset.categories)
    require(
        {(c.id, c.name) for c in dataset.categories} == {(c.id, c.name) for c in categories},
        "Its categories are not those of the first data set.",
    )
    first = {category.id: category.keypoints for category in categories}
    for category in dataset.categories if config.model.keypoints_on else ():
        names = category.keypoints, first[category.id]
        require(
            not all(names) or names[0] == names[1],
            f'The keypoints of "{category.name}" are not those of the first data set, in order.',
        )
    require(
        config.model.num_classes == count + 1,
        f"It has {count} categories, so with the background MODEL.NUM_CLASSES must be "
        f"{count + 1}, not {config.model.num_classes}.",
    )


def _check_labels(entries: list[Entry], config: Config) -> None:
    box = "a box that is no crowd, and is over a pixel wide and high"
    wanted = "a labelled keypoint" if config.model.keypoints_on else box
    least = ', with an "area" of TRAIN.GT_MIN_AREA or more' * (config.train.gt_min_area > 0)
    require(entries, f"None of its images has {wanted}{least}.")
    require(
        not config.model.mask_on or any(any(entry.segms) for entry in entries),
        'None of its objects has a "segmentation". To learn boxes alone, set MODEL.MASK_ON False.',
    )


def objects_of(image: Image, least_area: float = 0) -> tuple[list[Annotation], Array]:
    """The labels that count, and their boxes, which are cut to the image."""
    labels = [
        x for x in image.annotations if not x.is_ignored and x.area >= least_area and x.area > 0
    ]
    corners = np.array([label.box for label in labels], np.float64).reshape(-1, 4)
    corners[:, 2:] = corners[:, :2] + np.maximum(corners[:, 2:] - 1, 0)
    boxes = clip(corners, (image.width, image.height)).astype(np.float32)
    has_extent = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    return [label for label, is_kept in zip(labels, has_extent) if is_kept], boxes[has_extent]


def _entry(image: Image, classes: dict[int, int], config: Config) -> Entry:
    labels, boxes = objects_of(image, config.train.gt_min_area)
    count = config.krcnn.num_keypoints if config.model.keypoints_on else 0
    keypoints = np.array([_keypoints(label, count) for label in labels], np.int32)
    return Entry(
        image.path,
        image.width,
        image.height,
        boxes,
        np.array([classes[label.category_id] for label in labels], np.int32),
        np.array([label.is_crowd for label in labels], bool),
        [label.segmentation if config.model.mask_on else None for label in labels],
        keypoints.reshape(len(labels), count, 3).transpose(0, 2, 1),
    )


def _with_proposals(entry: Entry, boxes: Array, config: Config) -> Entry:
    """Those that lie mostly within a crowd are left out: they may show an object or not."""
    crowds = entry.boxes[entry.is_crowd, None]
    low, high = np.maximum(boxes[:, :2], crowds[..., :2]), np.minimum(boxes[:, 2:], crowds[..., 2:])
    shares = np.maximum(high - low + 1, 0).prod(axis=2) / areas(boxes)
    limit = config.train.crowd_filter_thresh
    return replace(entry, proposals=boxes[~(shares > limit).any(axis=0)] if limit > 0 else boxes)


def _keypoints(label: Annotation, count: int) -> Sequence[float]:
    if not (count and label.keypoints):
        return [0] * 3 * count
    require(
        len(label.keypoints) == 3 * count,
        f"The annotation with the id {label.id!r} has {len(label.keypoints) // 3} keypoints, but "
        f"KRCNN.NUM_KEYPOINTS is {count}.",
    )
    return label.keypoints


def _is_usable(entry: Entry, config: Config) -> bool:
    has_keypoint = (entry.gt_keypoints[:, 2] > 0).any()
    return not entry.is_crowd.all() and bool(has_keypoint or not config.model.keypoints_on)


def _keypoint_orders(entries: list[Entry], categories: list[Category], config: Config) -> Array:
    """For each class and keypoint, the keypoint that it becomes in a mirror."""
    count = config.krcnn.num_keypoints if config.model.keypoints_on else 0
    orders, pairs = np.tile(np.arange(count), (len(categories) + 1, 1)), config.train.keypoint_pairs
    labelled = {n for e in entries for n in e.gt_classes[e.gt_keypoints[:, 2].any(axis=1)].tolist()}
    named = [keypoint_names([categories[n - 1], *categories], count) for n in labelled]
    if named and pairs:
        check_pairs(pairs, [name for names in named for name in names])
    for number in sorted(labelled):
        orders[number] = order_for(categories[number - 1], categories, config)
    return orders


def _flipped(entry: Entry, keypoint_orders: Array) -> Entry:
    boxes, order = mirrored(entry.boxes, entry.width), keypoint_orders[entry.gt_classes][:, None]
    keypoints = np.take_along_axis(entry.gt_keypoints, order, axis=2)
    keypoints[:, 0] = np.where(keypoints[:, 2] > 0, entry.width - 1 - keypoints[:, 0], 0)
    return replace(entry, boxes=boxes, gt_keypoints=keypoints, flipped=True)


# ---- The blob `roidb` ----


def pack(entries: Sequence[Entry]) -> Array:
    """The entries as JSON, a byte to each float32."""
    rows = [
        [str(e.image), e.width, e.height, e.segms, e.flipped, e.sample]
        + [array.tolist() for array in (e.boxes, e.gt_classes, e.is_crowd, e.gt_keypoints)]
        for e in entries
    ]
    return np.frombuffer(json.dumps(rows).encode(), np.uint8).astype(np.float32)


def unpack(blob: Array) -> list[Entry]:
    """The entries that a `roidb` blob holds."""
    return [
        Entry(
            Path(image),
            width,
            height,
            np.array(boxes, np.float32).reshape(-1, 4),
            np.array(classes, np.int32),
            np.array(is_crowd, bool),
            segms,
            np.array(keypoints, np.int32),
            flipped,
            sample,
        )
        for image, width, height, segms, flipped, sample, boxes, classes, is_crowd, keypoints in (
            json.loads(blob.astype(np.uint8).tobytes())
        )
    ]
