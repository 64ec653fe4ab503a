"""Inputs for the operators around proposals, which the tests of both devices share."""

import numpy as np

CELL = [-4, -2, 7, 5, -2, -2, 5, 5, -2, -4, 5, 7]


def proposing(seed):
    """Inputs and arguments of GeneratePaddedProposals, with ties, NaNs and boxes that vanish."""
    rng = np.random.default_rng(seed)
    images, kinds, height, width = rng.integers(1, [4, 4, 8, 10])
    scores = rng.integers(0, rng.choice([3, 999]), (images, kinds, height, width)).astype("f")
    deltas = rng.normal(0, rng.choice([0, 0.3, 3]), (images, 4 * kinds, height, width)).astype("f")
    for x in (scores, deltas) * (seed % 2):
        x.flat[rng.choice(x.size, 5)] = np.nan, np.nan, np.nan, np.inf, -np.inf
    im_info = rng.integers([5, 5, 1], [30, 40, 3], (images, 3)).astype("f")
    return [scores, deltas, im_info], {
        "anchors": CELL[: 4 * kinds],
        "stride": 4.0,
        "pre_nms_topN": int(rng.choice([0, 1, 37, 70])),
        "post_nms_topN": int(rng.choice([0, 3, 40])),
        "nms_thresh": rng.choice([0.25, 0.5, 1]),
        "min_size": rng.choice([0, 3.3]),
    }


def collecting(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 30, 3)
    rois = [rng.random((count, 5), "f") for count in counts]
    scores = [rng.choice(np.float32([-np.inf, 0, 1, 2]), (count, 1)) for count in counts]
    return rois + scores, {"rpn_max_level": 4, "rpn_post_nms_topN": int(rng.choice([0, 5, 40]))}


def scattering(seed):
    """Places repeat, and those of other levels lie anywhere."""
    rng = np.random.default_rng(seed)
    shape, count = rng.integers(1, 5, 4), rng.integers(1, 30)
    places = rng.integers([-1, 0, 0, 0, 0], [2, *shape], (count, 5), np.int32)
    places[places[:, 0] != 1, 1:] -= 9
    values = [rng.integers(0, 2, (count, 1), np.int32), rng.random((count, 4), "f")]
    return [places, *values], {"level": 1, "shape": shape.tolist(), "fills": [-1, 0]}


def _rois(rng, count, reach, images):
    """Some are padding. They lie on a grid, so that no precision rounds them across a limit."""
    corners, sides = rng.integers(0, reach, (2, count, 2))
    return np.column_stack([rng.integers(-1, images, count), corners, corners + sides]).astype("f")


def _scene(rng):
    """Any image may lack objects or proposals. There are crowds, and ties of all kinds."""
    images, objects, count = rng.integers(1, 4), rng.choice([1, 7]), rng.choice([1, 5, 43])
    gt_boxes, rois = _rois(rng, objects, 12, images), _rois(rng, count, 24, images)
    gt_boxes[3:4] = gt_boxes[2:3]
    im_info = np.float32([[80, 80, 2], [80, 80, 1], [80, 80, 4]])[:images]
    lots = rng.integers(0, rng.choice([3, 999]), 50, np.int32)
    return [rois, im_info, lots, gt_boxes, rng.random(objects) < 0.2]


def sampling(seed):
    rng = np.random.default_rng(seed)
    scene = _scene(rng)
    return [*scene, np.arange(1, len(scene[3]) + 1, dtype=np.int32)], {
        "rois_per_image": int(rng.choice([3, 12])),
        "fg_per_image": 3,
        "fg_thresh": 0.2001,
        "bg_thresh_lo": rng.choice([0, 0.0101]),
        "bg_thresh_hi": 0.1501,
        "bbox_thresh": 0.3001,
        "weights": [10.0, 10.0, 5.0, 5.0],
    }


def sampling_keypoints(seed):
    rng = np.random.default_rng(seed)
    scene = _scene(rng)
    keypoints = rng.integers(0, [[20], [20], [3]], (len(scene[3]), 3, 4)).astype("f")
    keypoints[:, :2] += 0.013
    return [*scene, keypoints], {"fg_per_image": 3, "fg_thresh": 0.2001, "heatmap_size": 7}


def pooling(seed):
    """A level may have no RoI, and some RoIs have just the size at which a level starts."""
    rng = np.random.default_rng(seed)
    rois, channels = _rois(rng, rng.choice([1, 3, 20]), 40, 2), rng.choice([1, 5, 40])
    rois[::3, 3:] = rois[::3, 1:3] + rng.choice([7, 15, 31], (len(rois[::3]), 1))
    maps = [rng.normal(size=(2, channels, 20 >> at, 24 >> at)).astype("f") for at in range(3)]
    grid = {"pooled_h": 2, "pooled_w": 4, "sampling_ratio": 2}
    return [rois, *maps], grid | {"roi_max_level": 4, "roi_canonical_scale": 32.0}


def pooling_back(seed):
    (rois, *maps), arguments = pooling(seed)
    dy = np.random.default_rng(seed).normal(size=(len(rois), maps[0].shape[1], 2, 4)).astype("f")
    return [maps[seed % 3], rois, dy], arguments | {"level": 2 + seed % 3}


CASES = {
    "SampleRois": (sampling, 7),
    "SampleKeypointRois": (sampling_keypoints, 3),
    "PyramidRoIAlign": (pooling, 1),
    "PyramidRoIAlignGradient": (pooling_back, 1),
    "GeneratePaddedProposals": (proposing, 2),
    "CollectRpnProposals": (collecting, 1),
    "ScatterToAnchors": (scattering, 2),
}
"""For each operator, what makes a case from a seed, and its number of outputs."""
