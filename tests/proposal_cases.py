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


CASES = {
    "GeneratePaddedProposals": (proposing, 2),
    "CollectRpnProposals": (collecting, 1),
    "ScatterToAnchors": (scattering, 2),
}
"""For each operator, what makes a case from a seed, and its number of outputs."""
