import numpy as np
import pytest

from blobgraph import core
from blobgraph.runtime import executor
from blobgraph.workspace import Workspace
from tests.support import random


def detector():
    """A strided body on an image of a few sizes, and a head on any number of rows."""
    net, ws = core.Net("detector"), Workspace()
    ws.FeedBlob("w", random(8, 8, 3, 3))
    ws.FeedBlob("scale", random(8, seed=1))
    ws.FeedBlob("bias", random(8, seed=2))
    x = net.Tanh("image")
    for _ in range(3):
        x = net.Relu(net.AffineChannel([net.Conv([x, "w"], kernel=3, stride=2), "scale", "bias"]))
    net.Copy(x, "features")
    net.Concat(["rows", "rows"], ["joined", "sizes"], axis=0)
    net.Sigmoid(net.Sigmoid(net.Sigmoid(net.Sigmoid("scale"))), "fixed")
    net.Split(["joined", "sizes"], ["top", "bottom"], axis=0)
    ws.FeedBlob("image", random(1, 8, 32, 32))
    ws.FeedBlob("rows", random(1, 2))
    ws.CreateNet(net, keep=["features", "fixed", "bottom"])
    return ws


def run(ws, side, rows):
    ws.FeedBlob("image", random(1, 8, side, side))
    ws.FeedBlob("rows", random(rows, 2))
    ws.RunNet(*ws.Nets())
    np.testing.assert_array_equal(ws.FetchBlob("bottom"), random(rows, 2))
    return ws.FetchBlob("features")


@pytest.fixture
def compiled_types(monkeypatch):
    """The types of the operators that have been compiled."""
    types, original = [], executor.CompiledSegment

    def counting(trace, *arguments):
        types.extend(node.op.definition.type for node in trace.nodes)
        return original(trace, *arguments)

    monkeypatch.setattr(executor, "CompiledSegment", counting)
    return types


def test_only_operators_with_new_shapes_are_compiled_again(compiled_types):
    ws = detector()
    for step in range(40):
        run(ws, 32 + step % 12, step + 1)
    compiled_types.clear()
    run(ws, 35, 99)
    assert compiled_types == ["Concat", "Split"]


def test_results_do_not_depend_on_earlier_shapes():
    ws = detector()
    for side in range(32, 60):
        np.testing.assert_array_equal(run(ws, side, 1), run(detector(), side, 1))


def test_a_segment_is_not_bound_to_a_shape_that_is_fed_while_it_compiles(monkeypatch):
    ws, net, original = Workspace(), core.Net("n"), executor.CompiledSegment
    net.Relu("x", "y")
    ws.FeedBlob("x", random(1000))
    ws.CreateNet(net)

    def interrupted(*arguments):
        ws.FeedBlob("x", random(2))  # as another thread might
        return original(*arguments)

    monkeypatch.setattr(executor, "CompiledSegment", interrupted)
    for size in 1000, 2:
        ws.RunNet(net)
        np.testing.assert_array_equal(ws.FetchBlob("y"), np.maximum(random(size), 0))
