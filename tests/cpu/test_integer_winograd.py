"""Winograd's algorithm on integers gives the sums in int64 exactly, to the ends of its range."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blobgraph.ops.cpu.quantized import winograd
from tests.cpu.compare import kernels_of
from tests.cpu.test_integer_products import check, created, product_net
from tests.integer_cases import dtypes, exact_convolution, random_bytes


def check_winograd(x, w, x_zero, w_zero, pads):
    inputs, arguments = [x, w, x_zero, w_zero], {"pads": pads}
    centred = x - np.int64(x_zero), w - np.int64(w_zero).reshape(-1, 1, 1, 1)
    want = exact_convolution(*centred, 1, [1, 1], [1, 1], pads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_cycles", lambda conv: 0)
        patch.setattr(winograd, "task_count", lambda cycles, pieces: min(pieces, 3))
        net, feeds = product_net("ConvInteger", inputs, arguments)
        assert "winograd" in kernels_of(created(net, feeds), net)[0]
        check("ConvInteger", inputs, arguments, want)


@given(st.data(), dtypes, dtypes, st.sampled_from([1, 3, 34, 131]), st.sampled_from([1, 17, 70]))
def test_random_layers(data, x_type, w_type, inputs, outputs):
    batch, height, width = (data.draw(st.integers(*ends)) for ends in [(1, 3), (3, 19), (3, 19)])
    x = random_bytes(x_type, batch, inputs, height, width, seed=width)
    w = random_bytes(w_type, outputs, inputs, 3, 3, seed=height)
    w_zero = random_bytes(w_type, data.draw(st.sampled_from([1, outputs])), seed=batch)
    pads = [data.draw(st.integers(0, 2)) for _ in range(4)]
    check_winograd(x, w, random_bytes(x_type, 1, seed=height), w_zero, pads)


@pytest.mark.parametrize("inputs", [114, 115, 300])
def test_the_largest_sums(inputs):
    """With 115 channels they first pass 26 bits. The last sample has the largest transforms."""
    signs = np.array([1, -1, -1, 1, 1, 1])
    patterns = [np.zeros((6, 6)), np.ones((6, 6)), np.outer(signs, signs) > 0]
    x = np.uint8(patterns)[:, None].repeat(inputs, 1) * 255
    w = np.uint8([0, 255, 7])[:, None, None, None] * np.ones((inputs, 3, 3), np.uint8)
    check_winograd(x, w, np.uint8([255]), np.uint8([255, 0, 7]), [0] * 4)


@pytest.mark.parametrize(("size", "channels", "name"), [(28, 128, "winograd"), (5, 256, "direct")])
def test_it_is_chosen_for_enough_tiles(size, channels, name):
    x, w = np.ones((1, channels, size, size), np.uint8), np.ones((channels, channels, 3, 3), "i1")
    net, feeds = product_net("ConvInteger", [x, w], {"pad": 1})
    assert name in kernels_of(created(net, feeds), net)[0]
