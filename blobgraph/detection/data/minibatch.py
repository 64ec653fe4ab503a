"""From roidb entries to the blobs of one training step."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from blobgraph.detection.config import Config
from blobgraph.detection.data.retinanet_targets import COUNT, level_names, retinanet_targets
from blobgraph.detection.data.roidb import Entry, pack
from blobgraph.detection.data.rpn_targets import SAMPLED_NAMES, AnchorField
from blobgraph.detection.geometry import Blobs, as_rois, grids, mirrored, padded, padded_rois
from blobgraph.experiments import generator, opencv, read_labelled_picture
from blobgraph.ops import Array

PROPOSALS = "rpn_rois_padded"


def loader_blob_names(config: Config) -> list[str]:
    if config.retinanet.retinanet_on:
        return ["data", "im_info", COUNT, *(n for grid in grids(config) for n in level_names(grid))]
    objects = ["roidb", "gt_boxes", "gt_is_crowd", "gt_classes", "roi_lots"]
    objects += ["gt_keypoints", "keypoint_roi_lots"] * config.model.keypoints_on
    proposing = SAMPLED_NAMES if config.has_rpn else [PROPOSALS]
    return ["data", "im_info", *proposing, *objects * config.has_roi_heads]


def proposals_per_batch(config: Config) -> int:
    """In training, the images compete for a pyramid's proposals. On C4, each has its own."""
    train = config.train
    return train.rpn_post_nms_top_n * (1 if config.fpn.fpn_on else train.ims_per_batch)


def prepare(picture: Array, side: int, max_size: int, config: Config) -> tuple[Array, float]:
    """The picture less its means, with a short side of `side` if that fits; and its scale."""
    short, long = sorted(picture.shape[:2])
    scale = side / short if round(side / short * long) <= max_size else max_size / long
    centred = picture - np.array(config.pixel_means, np.float32)
    # Factors and a size give slightly different pixels, so the size is only for slivers.
    size = (
        None if round(short * scale) else [max(round(n * scale), 1) for n in centred.shape[1::-1]]
    )
    return opencv().resize(centred, size, fx=scale, fy=scale), scale


def as_batch(pictures: Sequence[Array], config: Config) -> Array:
    """The blob `data`: channels first, and padded on the right and below."""
    stride, largest = config.size_step, np.max([p.shape[:2] for p in pictures], axis=0)
    sides = [stride * math.ceil(side / stride) for side in largest]
    batch = np.zeros((len(pictures), 3, *sides), np.float32)
    for planes, picture in zip(batch, pictures):
        planes[:, : picture.shape[0], : picture.shape[1]] = picture.transpose(2, 0, 1)
    return batch


class Minibatches:
    """Makes the minibatch for any samples. It depends on nothing but their indices and the seed."""

    def __init__(self, roidb: Sequence[Entry], config: Config) -> None:
        self._roidb, self._config = roidb, config
        self._anchors = AnchorField(config) if config.has_rpn else None
        self.blob_names = loader_blob_names(config)
        self._most_objects = max(len(entry.boxes) for entry in roidb)
        self._most_proposals = max(1, *(len(entry.proposals) for entry in roidb))
        is_wide = np.array([entry.width >= entry.height for entry in roidb])
        kinds, size = (
            [np.flatnonzero(is_wide), np.flatnonzero(~is_wide)],
            config.train.ims_per_batch,
        )
        self._epoch_size = sum(len(kind) // size * size for kind in kinds)
        if not (config.train.aspect_grouping and self._epoch_size):
            kinds, size, self._epoch_size = [np.arange(len(roidb))], 1, len(roidb)

        @lru_cache(maxsize=2)
        def order_of(epoch: int) -> Array:
            """Wide and tall images stay apart, so that a batch needs little padding."""
            rng = generator(config.rng_seed, "order", epoch)
            groups = [rng.permutation(k)[: len(k) // size * size].reshape(-1, size) for k in kinds]
            return rng.permutation(np.concatenate(groups)).ravel()

        self._order_of = order_of

    def entry(self, sample: int) -> Entry:
        epoch, place = divmod(sample, self._epoch_size)
        return replace(self._roidb[int(self._order_of(epoch)[place])], sample=sample)

    def __call__(self, samples: Sequence[int]) -> Blobs:
        return self.of([self.entry(sample) for sample in samples])

    def of(self, entries: Sequence[Entry]) -> Blobs:
        config, pictures, objects, by_image = self._config, [], [], []
        for image, entry in enumerate(entries):
            rng = generator(config.rng_seed, "minibatch", entry.sample)
            picture = read_labelled_picture(entry.image, entry.width, entry.height)
            picture = picture[:, ::-1] if entry.flipped else picture
            side = int(rng.choice(config.train.scales))
            picture, scale = prepare(picture, side, config.train.max_size, config)
            size, boxes = picture.shape[:2], entry.boxes[~entry.is_crowd] * scale
            pictures.append(picture)
            objects.append((boxes, entry.gt_classes[~entry.is_crowd]))
            blobs = {"im_info": np.array([[*size, scale]], np.float32)}
            if self._anchors:
                blobs |= self._anchors.sample(image, size, boxes, rng)
            if config.has_roi_heads:
                blobs |= self._objects(image, entry) | self._proposals(image, entry, scale)
            by_image.append(blobs)
        blobs = {name: np.concatenate([part[name] for part in by_image]) for name in by_image[0]}
        blobs["data"] = as_batch(pictures, config)
        if config.retinanet.retinanet_on:
            blobs |= retinanet_targets(config, blobs["data"].shape[2:], objects)
        if config.has_roi_heads:
            blobs |= self._lots(entries) | {"roidb": pack(entries)}
        return blobs

    def _objects(self, image: int, entry: Entry) -> Blobs:
        """Every image gets as many rows, so that shapes stay."""
        blobs = {
            "gt_is_crowd": entry.is_crowd,
            "gt_classes": entry.gt_classes,
            "gt_keypoints": entry.gt_keypoints.astype(np.float32),
        }
        blobs = {name: padded(x, self._most_objects) for name, x in blobs.items()}
        return blobs | {"gt_boxes": padded_rois(as_rois(entry.boxes, image), self._most_objects)}

    def _proposals(self, image: int, entry: Entry, scale: float) -> Blobs:
        if not self._config.takes_proposals:
            return {}
        boxes = mirrored(entry.proposals, entry.width) if entry.flipped else entry.proposals
        return {PROPOSALS: padded_rois(as_rois(boxes * scale, image), self._most_proposals)}

    def _lots(self, entries: Sequence[Entry]) -> Blobs:
        """A random number for each object and each proposal, by which the net draws its RoIs."""
        config, images = self._config, len(entries)
        proposals = proposals_per_batch(config) if config.has_rpn else images * self._most_proposals
        rng = generator(config.rng_seed, "rois", entries[0].sample)
        return {
            name: rng.permutation(images * self._most_objects + proposals).astype(np.int32)
            for name in ("roi_lots", "keypoint_roi_lots")
        }
