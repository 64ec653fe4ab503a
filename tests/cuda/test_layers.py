"""Broadcast products, local response normalization and casts of float16."""

import numpy as np
import pytest

from tests.cuda.support import GPU, check_kernel
from tests.half_casts import HALVES, check_half_casts
from tests.support import random

pytestmark = pytest.mark.usefixtures("cupy")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 4, 5), (5, 6)),
        ((4, 5), (3, 5, 4)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((2, 3, 5, 5), (2, 1, 5, 5)),
        ((3, 1, 5), (3, 5, 1)),
        ((2, 4, 1), (1, 6)),
        ((5,), (2, 5, 6)),
        ((2, 4, 5), (5,)),
        ((5,), (5,)),
    ],
)
def test_broadcast_products(left, right):
    for trans_a, trans_b in np.ndindex(2, 2):
        a, b = random(*left), random(*right, seed=1)
        factors = [x.mT if flag and x.ndim > 1 else x for x, flag in ((a, trans_a), (b, trans_b))]
        flags = {"trans_a": trans_a, "trans_b": trans_b, "broadcast": 1, "floor": 1}
        (y,) = check_kernel("BatchMatMul", factors, **flags)
        inputs, keep = [*factors, random(*y.shape, seed=2)], ["y1"] if trans_a > trans_b else None
        check_kernel("BatchMatMulGradient", inputs, 2, keep, **flags)


def test_products_of_two_matrices():
    for trans_a, trans_b in np.ndindex(2, 2):
        a, b = random(4, 5), random(5, 6, seed=1)
        factors = [a.T if trans_a else a, b.T if trans_b else b]
        check_kernel("MatMul", factors, trans_a=trans_a, trans_b=trans_b)


@pytest.mark.parametrize(("order", "size"), [("NCHW", 3), ("NHWC", 99)])
def test_local_response(order, size):
    x, arguments = random(2, 5, 3, 4), {"size": size, "alpha": 2.0, "beta": 0.75, "order": order}
    y, _ = check_kernel("LRN", [x], 2, **arguments)
    check_kernel("LRNGradient", [x, y, random(*x.shape, seed=1)], **arguments)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_half_casts(half):
    check_half_casts(GPU, "cuda", half)
