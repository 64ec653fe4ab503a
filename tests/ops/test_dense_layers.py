"""Matrix products, normalization within a sample, and cross-entropies."""

import itertools

import numpy as np
import pytest

from blobgraph.errors import Error
from tests.ops.tables import Case, Refusal, each, floats, gradients_of, ints
from tests.support import assert_close, random, run_operator

IMAGE, SCALE, BIAS = random(2, 6, 3, 4), random(6, seed=5), random(6, seed=6)
LOGITS = random(3, 4)
TARGETS, SHARES = (1 / (1 + np.exp(random(3, 4, seed=seed))) for seed in (5, 6))
FLAGS = list(itertools.product((0, 1), repeat=2))


def flipped(x, flip):
    return x.swapaxes(-1, -2) if flip and x.ndim > 1 else x


@pytest.mark.parametrize(("trans_a", "trans_b"), FLAGS)
@pytest.mark.parametrize("rows", [3, 0])
def test_matmul_and_its_gradients_honour_the_axes(trans_a, trans_b, rows):
    a = random(2, 3, rows) if trans_a else random(rows, 1, 6)
    b = random(5, 1, 2, 3) if trans_b else random(2, 3, 5, 1)

    def formula(a, b):
        left = a.reshape(6, rows).T if trans_a else a.reshape(rows, 6)
        return left @ (b.reshape(5, 6).T if trans_b else b.reshape(6, 5))

    how = {"trans_a": trans_a, "trans_b": trans_b, "axis_a": 2, "axis_b": -2}
    Case("MatMul", [a, b], formula, wrt=(0, 1), **how).check()


@pytest.mark.parametrize(("trans_a", "trans_b"), FLAGS)
@pytest.mark.parametrize(
    ("left", "right", "broadcast"),
    [
        ((2, 3, 4), (2, 4, 5), 0),
        ((2, 1, 3, 4), (3, 4, 5), 1),
        ((4,), (2, 4, 5), 1),
        ((2, 3, 4), (4,), 1),
    ],
)
def test_batch_matmul(trans_a, trans_b, left, right, broadcast):
    Case(
        "BatchMatMul",
        [flipped(random(*left), trans_a), flipped(random(*right), trans_b)],
        lambda a, b: flipped(a, trans_a) @ flipped(b, trans_b),
        wrt=(0, 1),
        trans_a=trans_a,
        trans_b=trans_b,
        broadcast=broadcast,
    ).check()


def test_the_gradient_of_a_product_with_a_vector_asks_for_broadcast():
    with pytest.raises(Error, match="broadcast=1"):
        gradients_of("BatchMatMul", [random(3, 3), random(3)])


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def group_norm(x, scale, bias, groups):
    grouped = x.reshape(len(x), groups, -1)
    y = standardized(grouped, 2).reshape(x.shape) * scale[:, None, None] + bias[:, None, None]
    return y, grouped.mean(2), (grouped.var(2) + 1e-5) ** -0.5


def local_response(x, size, alpha, beta, bias):
    near = abs(np.subtract.outer(*[np.arange(x.shape[1])] * 2)) <= size // 2
    scale = bias + alpha / size * np.einsum("cd,ndhw->nchw", near, x * x)
    return x / scale**beta, scale


def in_both_orders(op_type, inputs, formula, **how):
    """The case in NCHW order, and again with the channels of all its images last."""

    def moved(arrays, source, target):
        return [np.moveaxis(x, source, target) if np.ndim(x) == 4 else x for x in arrays]

    def channels_last(*inputs):
        return moved(formula(*moved(inputs, -1, 1)), 1, -1)

    yield Case(op_type, inputs, formula, **how)
    yield Case(op_type, moved(inputs, 1, -1), channels_last, order="NHWC", **how)


def pixel_loss(x, labels, weights):
    probabilities = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    at_label = np.take_along_axis(probabilities, labels[:, None], 1)[:, 0]
    return probabilities, 2 * np.average(-np.log(at_label), weights=weights * (labels >= 0))


def binary_terms(x, t):
    return -t * np.log(1 / (1 + np.exp(-x))) - (1 - t) * np.log(1 / (1 + np.exp(x)))


PIXEL_LABELS = ints(np.arange(24) % 7 - 1).reshape(2, 3, 4)
ALL_THREE = {"wrt": (0, 1, 2)}


@each(
    Case(
        "FCTransposed",
        [IMAGE, random(3, 4, 5), random(5)],
        lambda x, w, b: np.tensordot(x, w) + b,
        axis=2,
        axis_w=2,
        **ALL_THREE,
    ),
    Case(
        "ElementwiseLinear",
        [IMAGE, random(12), random(12, seed=5)],
        lambda x, w, b: x * w.reshape(3, 4) + b.reshape(3, 4),
        axis=2,
        **ALL_THREE,
    ),
    *in_both_orders(
        "GroupNorm",
        [IMAGE, SCALE, BIAS],
        lambda *xs: group_norm(*xs, 2),
        outputs=3,
        group=2,
        **ALL_THREE,
    ),
    *in_both_orders(
        "InstanceNorm", [IMAGE, SCALE, BIAS], lambda *xs: group_norm(*xs, 6), outputs=3, **ALL_THREE
    ),
    Case(
        "GroupNorm", [IMAGE, SCALE, BIAS], lambda *xs: group_norm(*xs, 3)[0], group=3, **ALL_THREE
    ),
    Case("InstanceNorm", [IMAGE[:0], SCALE, BIAS], lambda x, *_: x, **ALL_THREE),
    Case(
        "LayerNorm",
        [LOGITS],
        lambda x: (standardized(x, 1), x.mean(1)[:, None], np.sqrt(x.var(1) + 1e-5)[:, None]),
        outputs=3,
    ),
    Case(
        "LayerNorm",
        [IMAGE, TARGETS, SHARES],
        lambda x, scale, bias: [standardized(x, (2, 3)) * scale + bias],
        outputs=3,
        axis=-2,
        elementwise_affine=1,
        **ALL_THREE,
    ),
    *(
        case
        for size in (1, 3, 15)
        for case in in_both_orders(
            "LRN",
            [IMAGE],
            lambda x, size=size: local_response(x, size, 0.5, 0.75, 2),
            outputs=2,
            size=size,
            alpha=0.5,
            beta=0.75,
            bias=2.0,
        )
    ),
    *in_both_orders(
        "ChannelStats",
        [IMAGE],
        lambda x: (x.sum((0, 2, 3)), (x * x).sum((0, 2, 3))),
        wrt=(),
        outputs=2,
    ),
    *in_both_orders(
        "ChannelBackpropStats",
        [IMAGE, BIAS, SCALE, IMAGE[::-1]],
        lambda x, mean, inverse, dy: (
            ((x - mean[:, None, None]) * dy).sum((0, 2, 3)) * inverse,
            dy.sum((0, 2, 3)),
        ),
        wrt=(),
        outputs=2,
    ),
    *in_both_orders(
        "SpatialSoftmaxWithLoss",
        [IMAGE, PIXEL_LABELS, abs(random(2, 3, 4))],
        pixel_loss,
        outputs=2,
        of=1,
        scale=2.0,
    ),
    Case("CrossEntropy", [SHARES, TARGETS], lambda x, t: -(t * np.log(x)).sum(1)),
    Case("MakeTwoClass", [SHARES], lambda x: np.dstack([1 - x, x])),
    Case("SigmoidCrossEntropyWithLogits", [LOGITS, TARGETS], lambda *xs: binary_terms(*xs).mean(1)),
    Case(
        "SigmoidCrossEntropyWithLogits",
        [LOGITS, TARGETS],
        lambda x, t: ((2 * t - 1) * binary_terms(x, 1)).mean(1),
        log_D_trick=1,
    ),
    Case(
        "SigmoidCrossEntropyWithLogits",
        [LOGITS, TARGETS],
        lambda x, t: ((1 - t) * binary_terms(x, 0) - t * x).mean(1),
        unjoined_lr_loss=1,
    ),
    Case(
        "WeightedSigmoidCrossEntropyWithLogits",
        [LOGITS, TARGETS, SHARES],
        lambda x, t, w: (binary_terms(x, t) * w).mean(1),
    ),
)
def test_values_and_gradients(case):
    case.check()


def test_a_large_offset_does_not_disturb_normalization():
    x = LOGITS + np.float32(1e4)
    assert_close(run_operator("LayerNorm", [x], 3)[0], standardized(x.astype(float), 1))


def test_huge_logits_give_finite_losses():
    logits, targets = floats([[1e4], [1e4], [-1e4]]), floats([[1], [0], [1]])
    assert run_operator("SigmoidCrossEntropyWithLogits", [logits, targets]).tolist() == [
        0,
        1e4,
        1e4,
    ]


def test_an_image_of_ignored_pixels_has_no_loss():
    ignored = np.full_like(PIXEL_LABELS, -1)
    assert run_operator("SpatialSoftmaxWithLoss", [IMAGE, ignored], 2)[1] == 0


@each(
    Refusal("MatMul", [LOGITS, LOGITS], "4 columns, but b has 3 rows"),
    Refusal("BatchMatMul", [random(1, 2, 2), random(3, 2, 2)], "Pass broadcast=1"),
    Refusal("BatchMatMul", [random(2, 2, 2), random(3, 2, 2)], "do not broadcast", broadcast=1),
    Refusal("FCTransposed", [LOGITS, random(3, 4), random(4)], "dim_in must be 4"),
    Refusal("ElementwiseLinear", [LOGITS, SCALE, BIAS], "rows of 4 values"),
    *(Refusal("GroupNorm", [IMAGE, SCALE, BIAS], "divide the 6", group=n) for n in (4, 0, -1)),
    Refusal("InstanceNorm", [IMAGE, SCALE, BIAS], "4 channels", order="NHWC"),
    Refusal("LayerNorm", [LOGITS, LOGITS[0], LOGITS[0]], "elementwise_affine=1", outputs=3),
    Refusal("LRN", [IMAGE], "positive and odd", size=4),
    Refusal("CrossEntropy", [SHARES, TARGETS + 1], "from 0 to 1"),
    Refusal("SigmoidCrossEntropyWithLogits", [LOGITS, TARGETS[0]], "Like the logits"),
    Refusal("SpatialSoftmaxWithLoss", [IMAGE, PIXEL_LABELS + 1], "label 6", outputs=2),
    Refusal("SpatialSoftmaxWithLoss", [IMAGE, PIXEL_LABELS - 1], "label -2", outputs=2),
)
def test_bad_input(case):
    case.check()
