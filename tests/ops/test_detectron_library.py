"""The operators of Detectron's own library, against their formulas written as plain loops."""

import math

import numpy as np

from tests.ops.tables import Case, Refusal, each, floats, gradients_of, ints
from tests.support import random, run_operator

MAP = 2 * random(2, 6, 3, 4)
LABELS = np.random.default_rng(0).integers(-1, 3, (2, 2, 3, 4), np.int32)
BINARY = np.random.default_rng(0).integers(-1, 2, (2, 72), np.int32)
BOXES = [random(5, 8, seed=seed) for seed in range(4)]
PLACES = floats([[0, 0, 1, 2], [1, 2, 2, 3], [0, 0, 1, 2]])
COUNT = floats([3])
ROIS = floats([[0, 0, 0, 7, 5], [1, 2.5, 1, 4, 9], [1, 40, 40, 50, 50]])
FOCAL = {"num_classes": 3, "gamma": 1.5, "alpha": 0.25, "scale": 2.0}


def huber(error, beta):
    return error**2 / (2 * beta) if abs(error) < beta else abs(error) - beta / 2


def smooth_l1(*inputs):
    terms = zip(*(array.flat for array in inputs))
    return sum(outside * huber(inside * (x - t), 0.5) for x, t, inside, outside in terms) * 2 / 5


def select_smooth_l1(x, targets, places, count):
    rows = zip(places.astype(int), targets)
    errors = [x[n, c + j, h, w] - row[j] for (n, c, h, w), row in rows for j in range(4)]
    return sum(huber(error, 0.5) for error in errors) / count[0]


def cross_entropies(x, labels):
    pairs = zip(1 / (1 + np.exp(-x.ravel())), labels.flat)
    return [-math.log(p if label else 1 - p) for p, label in pairs if label != -1]


def sigmoid_focal(x, labels, count):
    total = 0.0
    for (n, channel, h, w), logit in np.ndenumerate(x):
        label, p = labels[n, channel // 3, h, w], 1 / (1 + math.exp(-logit))
        if label == channel % 3 + 1:
            total -= 0.25 * (1 - p) ** 1.5 * math.log(p)
        elif label != -1:
            total -= 0.75 * p**1.5 * math.log(1 - p)
    return 2 * total / count[0]


def group_softmax(x):
    parts = np.split(np.exp(x), 2, axis=1)
    return np.concatenate([part / part.sum(axis=1, keepdims=True) for part in parts], axis=1)


def softmax_focal(x, labels, count):
    total, probabilities = 0.0, group_softmax(x)
    for (n, anchor, h, w), label in np.ndenumerate(labels):
        if label != -1:
            p = probabilities[n, 3 * anchor + label, h, w]
            total -= (0.25 if label else 0.75) * (1 - p) ** 1.5 * math.log(p)
    return 2 * total / count[0], probabilities.ravel()


def position_sensitive(x, rois):
    channels = np.tile(np.arange(8, dtype=np.int32).reshape(2, 2, 2), (len(rois), 1, 1, 1))
    pooled = np.zeros(channels.shape)
    for (roi, c, i, j), channel in np.ndenumerate(channels):
        image, x1, y1, x2, y2 = (math.floor(value + 0.5) for value in rois[roi])
        top, bottom = (y1 / 2 + k * (y2 + 1 - y1) / 4 for k in (i, i + 1))
        left, right = (x1 / 2 + k * (x2 + 1 - x1) / 4 for k in (j, j + 1))
        cells = x[image, channel, int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
        pooled[roi, c, i, j] = cells.mean() if cells.size else 0
    return pooled, channels


@each(
    Case("SmoothL1Loss", BOXES, smooth_l1, beta=0.5, scale=2.0),
    Case("SmoothL1Loss", [box[:0] for box in BOXES], lambda *_: 0.0),
    Case("SelectSmoothL1Loss", [MAP, random(3, 4), PLACES, COUNT], select_smooth_l1, beta=0.5),
    Case(
        "SelectSmoothL1Loss",
        [MAP, random(4, 4), np.vstack([floats([[-1, 0, 0, 0]]), PLACES]), COUNT],
        lambda x, targets, places, count: select_smooth_l1(x, targets[1:], places[1:], count),
        beta=0.5,
    ),
    Case("SelectSmoothL1Loss", [MAP, random(0, 4), PLACES[:0], floats([0])], lambda *_: 0.0),
    Case("SigmoidCrossEntropyLoss", [MAP, BINARY], lambda *a: np.mean(cross_entropies(*a))),
    Case("SigmoidCrossEntropyLoss", [MAP, np.full_like(BINARY, -1)], lambda *_: 0.0),
    Case(
        "SigmoidCrossEntropyLoss",
        [MAP, BINARY],
        lambda *inputs: sum(cross_entropies(*inputs)) / 4,
        normalize=0,
        scale=0.25,
    ),
    Case("SigmoidFocalLoss", [MAP, LABELS, COUNT], sigmoid_focal, **FOCAL),
    Case("SoftmaxFocalLoss", [MAP, LABELS, COUNT], softmax_focal, outputs=2, **FOCAL),
    Case("GroupSpatialSoftmax", [MAP], group_softmax, num_classes=3),
    Case("UpsampleNearest", [MAP], lambda x: np.kron(x, np.ones((2, 2)))),
    Case("UpsampleNearest", [MAP[0]], lambda x: np.kron(x, np.ones((3, 3))), scale=3),
    Case("SpatialNarrowAs", [MAP, random(2, 6, 2, 3)], lambda x, _: x[:, :, :2, :3]),
    Case("SpatialNarrowAs", [LABELS, random(2, 1, 4)], lambda x, _: x[:, :, :1], wrt=()),
    Case("SampleAs", [BOXES[0], ints([0, 2, -1, 1, 0])], lambda x, _: x[[1, 3]]),
    Case("SampleAs", [BOXES[0], ints([0] * 5)], lambda x, _: x[:0]),
    Case(
        "PSRoIPool",
        [random(2, 8, 3, 4), ROIS],
        position_sensitive,
        outputs=2,
        spatial_scale=0.5,
        group_size=2,
        output_dim=2,
    ),
    Case(
        "RoIPoolF",
        [MAP, ROIS[:1]],
        lambda x, _: [x[:1].max(axis=(2, 3), keepdims=True)],
        wrt=(),
        outputs=2,
        sampling_ratio=0,
    ),
)
def test_results_and_gradients(case):
    case.check()


def test_the_gradient_of_roi_pool_f_goes_to_the_maxima():
    (dx,) = gradients_of("RoIPoolF", [MAP[:1], ROIS[:1]], 2)
    assert np.array_equal(dx, MAP[:1] == MAP[:1].max(axis=(2, 3), keepdims=True))


def test_focal_losses_stay_finite_for_extreme_logits():
    inputs = [1000 * MAP, LABELS, COUNT]
    for op_type, outputs in ("SigmoidFocalLoss", 1), ("SoftmaxFocalLoss", 2):
        results = run_operator(op_type, inputs, outputs, num_classes=3, gamma=0.5)
        (dx,) = gradients_of(op_type, inputs, outputs, num_classes=3, gamma=0.5)
        assert np.isfinite(results if outputs == 1 else results[0])
        assert np.isfinite(dx).all()


@each(
    Refusal("SmoothL1Loss", [MAP, *BOXES[1:]], "must hold 144 values"),
    Refusal("SmoothL1Loss", BOXES, "must be positive", beta=0.0),
    Refusal("SelectSmoothL1Loss", [MAP, random(3, 4), PLACES + 1, COUNT], "out of range"),
    Refusal("SelectSmoothL1Loss", [MAP, random(3, 4), PLACES * np.nan, COUNT], "whole numbers"),
    Refusal("SigmoidCrossEntropyLoss", [MAP, BINARY + 1], "out of range"),
    Refusal("SigmoidFocalLoss", [MAP, LABELS, COUNT], "no multiple of num_classes=80"),
    Refusal("SoftmaxFocalLoss", [MAP, LABELS + 1, COUNT], "out of range", 2, num_classes=3),
    Refusal("UpsampleNearest", [MAP], "must be positive", scale=0),
    Refusal("SpatialNarrowAs", [MAP, random(2, 6, 4, 4)], "cannot be narrowed"),
    Refusal("SampleAs", [MAP, ints([1])], "one for each row"),
    Refusal("PSRoIPool", [MAP, ROIS], "needs 4 channels", 2, group_size=2),
    Refusal("PSRoIPool", [MAP[:1], ROIS], "image", 2, output_dim=6),
)
def test_bad_input_is_refused(case):
    case.check()
