"""RetinaNet's training targets: a label for every anchor, and deltas for those on an object."""

import math
from collections.abc import Sequence

import numpy as np

from blobgraph.boxes import encode
from blobgraph.detection.config import Config
from blobgraph.detection.data.anchors import Anchors, match
from blobgraph.detection.geometry import Blobs, Grid, grids, padded, padded_rois
from blobgraph.ops import Array

COUNT = "retnet_fg_num"
"""What the losses are divided by: the positive anchors, and one more for each image."""
_FEWEST_ROWS = 1024  # each set of levels without rows would need its own version of the net


def level_names(grid: Grid) -> list[str]:
    """The labels [images, A, H, W]; the deltas; and their padded rows (image, channel, y, x)."""
    kinds = "cls_labels", "roi_bbox_targets", "roi_fg_bbox_locs"
    return [f"retnet_{kind}{grid.suffix}" for kind in kinds]


def retinanet_targets(
    config: Config, size: Sequence[int], objects: Sequence[tuple[Array, Array]]
) -> Blobs:
    """For a batch of this (height, width), and each image's boxes and classes."""
    head, all_grids = config.retinanet, grids(config)
    shapes = [[math.ceil(side / grid.stride) for side in size] for grid in all_grids]
    anchors = Anchors(all_grids, shapes)
    labels = np.full((len(objects), len(anchors.boxes)), -1, np.int32)
    places, deltas, count = [], [], 0
    for image, (boxes, classes) in enumerate(objects):
        best, positives, matches = match(anchors.boxes, boxes, head.positive_overlap)
        labels[image, positives] = classes[matches]
        labels[image, best < head.negative_overlap] = 0  # even an object's closest anchor
        count += len(positives) + 1
        stays = labels[image, positives] > 0
        places.append(anchors.places(image, positives[stays]))
        deltas.append(encode(anchors.boxes[positives[stays]], boxes[matches[stays]]))
    rows, moves = np.concatenate(places), np.concatenate(deltas, dtype=np.float32)
    blobs, room = {COUNT: np.array([count], np.float32)}, max(len(rows), _FEWEST_ROWS)
    for grid, maps in zip(all_grids, anchors.as_maps(labels)):
        is_here = rows[:, 0] == grid.level
        located = padded_rois((rows[is_here, 1:] * (1, 4, 1, 1)).astype(np.float32), room)
        blobs |= dict(zip(level_names(grid), (maps, padded(moves[is_here], room), located)))
    return blobs
