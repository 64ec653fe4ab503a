"""A tiny model, and videos of a patterned square that moves over a plain background."""

import cv2
import numpy as np

from blobgraph.tracking import Box, Settings, initial_weights
from blobgraph.tracking.model.published import published_settings
from tests.support import SHARED

NANOTRACK = SHARED / "data/nanotrack/nanotrackv3.pth"

TINY = {
    "BACKBONE.TYPE": "alexnet",
    "BACKBONE.KWARGS.width_mult": 0.0625,
    "BACKBONE.TRAIN_LAYERS": ["layer4", "layer5"],
    "BACKBONE.TRAIN_EPOCH": 1,
    "ADJUST.ADJUST": False,
    "RPN.TYPE": "DepthwiseRPN",
    "RPN.KWARGS.out_channels": 16,
    "TRACK.BASE_SIZE": 0,
    "TRACK.INSTANCE_SIZE": 159,
    "TRAIN.BASE_SIZE": 0,
    "TRAIN.SEARCH_SIZE": 159,
    "TRAIN.OUTPUT_SIZE": 5,
    "TRAIN.BATCH_SIZE": 2,
    "TRAIN.EPOCH": 2,
    "TRAIN.LR_WARMUP.WARMUP": False,
    "DATASET.SEARCH.SHIFT": 16,
    "DATASET.VIDEOS_PER_EPOCH": 4,
}


def tiny(changes=None):
    return Settings.load(None, TINY | (changes or {}))


UP_CHANNEL = {k: v for k, v in TINY.items() if "RPN" not in k} | {"RPN.TYPE": "UPChannelRPN"}
LONG_TERM = {"TRACK.TYPE": "SiamRPNLTTracker", "TRACK.LOST_INSTANCE_SIZE": 191}
MASK = {"TRACK.TYPE": "SiamMaskTracker", "MASK.MASK": True}
FAMILIES = {
    "anchors": tiny,
    "up-channel": lambda: Settings.load(None, UP_CHANNEL),
    "points": lambda: published_settings("nanotrackv3"),
    "mask": lambda: tiny(MASK | {"MASK.KWARGS": {"hidden": 8, "out_channels": 81}}),
}


def training_on(made, out):
    """Overrides that train on what `prepare` made, and write to `out`."""
    return {
        "DATASET.NAMES": ["MINE"],
        "DATASET.MINE.ROOT": made.root,
        "DATASET.MINE.ANNO": made.anno,
        "TRAIN.SNAPSHOT_DIR": str(out),
        "TRAIN.LOG_DIR": str(out),
    }


def moving_square(count=5, seed=0):
    """Frames of 160x120 pixels, and the boxes."""
    pattern = np.random.default_rng(seed).integers(128, 256, (4, 4, 3), np.uint8)
    frames, boxes = [], [Box(40 + 3 * n, 30 + 2 * n, 32, 24) for n in range(count)]
    for x, y, width, height in boxes:
        frames.append(np.full((120, 160, 3), 20, np.uint8))
        frames[-1][y : y + height, x : x + width] = cv2.resize(pattern, (width, height))
    return frames, boxes


def textured_frames(count=4):
    noise = np.random.default_rng(0).integers(0, 100, (30, 40, 3), np.uint8)
    return [frame // 2 + noise.repeat(4, 0).repeat(4, 1) for frame in moving_square(count)[0]]


def write_sequence(folder, count=5, seed=0, images="img", labels="groundtruth_rect.txt"):
    frames, boxes = moving_square(count, seed)
    (folder / images).mkdir(parents=True)
    for number, frame in enumerate(frames, 1):
        cv2.imwrite(str(folder / images / f"{number}.png"), frame)
    if labels:
        (folder / labels).write_text("".join(f"{box}\n" for box in boxes))
    return frames, boxes


def write_movie(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 120))
    for frame in frames:
        writer.write(frame)
    writer.release()


def lively_weights(settings):
    """Random weights whose outputs vary with the picture, yet are of a usual size."""
    random = np.random.default_rng(0)
    weights = initial_weights(settings)
    for array in weights.values():
        if array.ndim > 1:
            array[:] = random.normal(0, (1.5 / array[0].size) ** 0.5, array.shape)
    next(iter(weights.values()))[:] /= 128
    return weights
