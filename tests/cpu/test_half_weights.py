"""Weights in a half type are prepacked in that type, and give the very bits that float32 gives."""

import ml_dtypes
import numpy as np
import pytest

from blobgraph import core
from blobgraph.ops.cpu.math import packing
from tests.cpu.compare import many_threads, workspaces
from tests.support import assert_close, random

pytestmark = pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])


@pytest.fixture(autouse=True)
def no_weights_fit_the_cache(monkeypatch):
    monkeypatch.setattr(packing, "CACHE_FLOATS", 0)


def run(net, feeds):
    """The result, that in float64, and the bytes of the largest prepacked weights."""
    ws, exact = workspaces({name: x.astype(np.float32) for name, x in feeds.items()})
    for name, x in feeds.items():
        ws.FeedBlob(name, x)
    with many_threads():
        ws.CreateNet(net, keep=["y"])
        ws.RunNet(net)
    exact.RunNetOnce(net)
    prepackers = ws.created_net(net).segment_at(0).compiled.prepackers
    nbytes = max(storage.nbytes for each in prepackers for storage in each.results)
    return ws.FetchBlob("y"), exact.FetchBlob("y"), nbytes


def compare(net, feeds, half):
    """Returns the memory of the prepacked weights, as a share of that for float32."""
    halves = feeds["w"].astype(half)
    got, want, nbytes = run(net, feeds | {"w": halves})
    in_float32, _, wide_bytes = run(net, feeds | {"w": halves.astype(np.float32)})
    assert_close(got, want)
    np.testing.assert_array_equal(got, in_float32)
    return nbytes / wide_bytes


@pytest.mark.parametrize(
    ("op_type", "shapes", "arguments"),
    [
        ("FC", [(1, 37), (150, 37), (150,)], {}),
        ("FC", [(13, 9000), (20, 9000), (20,)], {}),
        ("FCTransposed", [(7, 37), (37, 70), (70,)], {}),
        ("MatMul", [(20, 33), (33, 80)], {}),
        ("BatchMatMul", [(3, 5, 33), (3, 70, 33)], {"trans_b": 1}),
        ("Conv", [(2, 10, 7, 7), (140, 5, 3, 3)], {"group": 2, "stride": 2}),
    ],
)
def test_they_take_half_the_memory(half, op_type, shapes, arguments):
    net, feeds = core.Net(op_type), dict(zip("xwb", (random(*s, seed=len(s)) for s in shapes)))
    getattr(net, op_type)(list(feeds), "y", **arguments)
    assert compare(net, feeds, half) == 0.5


def test_also_when_the_net_transposes_them(half):
    net = core.Net("transposed")
    net.MatMul(["x", net.Transpose("w")], "y")
    assert compare(net, {"x": random(3, 40), "w": random(70, 40)}, half) == 0.5


def test_but_not_when_that_would_round_them(half):
    feeds = {"x": random(3, 40), "w": random(70, 40), "b": random(70), "s": random(70, seed=1)}
    scaled_after, scaled_before = core.Net("after"), core.Net("before")
    scaled_after.Mul([scaled_after.FC(["x", "w", "b"]), "s"], "y")
    widened = scaled_before.Cast("w", to=core.DataType.FLOAT)
    x, b = (scaled_before.Cast(name, to=core.DataType.FLOAT) for name in "xb")
    scaled_before.FC([x, scaled_before.Scale(widened, scale=1.1), b], "y")
    assert compare(scaled_after, feeds, half) == compare(scaled_before, feeds, half) == 1
