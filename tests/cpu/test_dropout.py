"""Dropout's kernel, against Philox in Python's integers."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.graph.operator import STREAMS
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of, many_threads
from tests.support import random


def philox(counter, key):
    (x, y, z, w), (low, high) = counter, key
    for _ in range(10):
        (p_high, p), (q_high, q) = divmod(0xD2511F53 * x, 2**32), divmod(0xCD9E8D57 * z, 2**32)
        x, y, z, w = q_high ^ y ^ low, q, p_high ^ w ^ high, p
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return x, y, z, w


def kept(generator, count, ratio=0.25):
    key = divmod(int(generator.integers(1 << 63)), 2**32)[::-1]
    words = [word for at in range(count // 4 + 1) for word in philox((at, 0, 0, 0), key)]
    return np.array(words[:count]) / 2**32 >= ratio


def runs(x, outputs=("y", "mask"), seed=7, times=2):
    ws, net, cpu = Workspace(), core.Net("dropout"), core.DeviceOption(0, random_seed=seed)
    ws.FeedBlob("x", x)
    net.Dropout("x", list(outputs), ratio=0.25, is_test=0, device_option=cpu)
    ws.CreateNet(net)
    assert kernels_of(ws, net) == ["cpu dropout"]
    for _ in range(times):
        ws.RunNet(net)
        yield ws.FetchBlobs(list(outputs))


def test_the_reference_gives_the_published_answer():
    assert philox((0, 0, 0, 0), (0, 0)) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)


@pytest.mark.parametrize("count", [1, 16, 67, 333])
def test_each_run_draws_with_the_next_key(count):
    x, generator = random(count), np.random.default_rng(7)
    x[::5] = np.nan
    for y, mask in runs(x):
        np.testing.assert_array_equal(mask, kept(generator, count))
        np.testing.assert_array_equal(y, x * (1 / 0.75) * mask)


def test_threads_and_working_in_place_change_nothing():
    x = random(50_001)
    ((y, mask),) = runs(x, times=1)
    with many_threads():
        np.testing.assert_equal(list(runs(x, times=1)), [[y, mask]])
        np.testing.assert_equal(list(runs(x, ["x"], times=1)), [[y]])


def test_it_follows_the_streams_of_a_training_loop():
    token = STREAMS.set(lambda *names: np.random.default_rng(3))
    try:
        masks = [mask for _, mask in runs(random(99))]
    finally:
        STREAMS.reset(token)
    np.testing.assert_array_equal(masks, [kept(np.random.default_rng(3), 99)] * 2)
