"""Work grows with a net's size alone, and memory not at all. Both are counted, never timed."""

import gc
import inspect
import sys
from collections import Counter

import numpy as np
import pytest

from blobgraph import core, memonger, workspace
from tests.support import random

FEEDS = {"x": random(1, 2, 1, 1), "w": random(2, 2, 1, 1), "picks": np.int32([0])}


def chain(net, size):
    blob = "x"
    for _ in range(size // 2):
        blob = net.Tanh(net.Conv([blob, "w"]))
    return blob


def in_place(net, size):
    net.Copy("x", "y")
    for _ in range(size):
        net.Tanh("y", "y")
    return "y"


def fan(net, size):
    return net.Sum([net.Conv(["x", "w"]) for _ in range(size)])


def broken_into_segments(net, size):
    blob = "x"
    for _ in range(size // 2):
        blob = net.Tanh(blob)
        net.Unique("picks")
    return blob


def whole_life(build, size):
    net, ws = core.Net("growing"), workspace.Workspace()
    loss = net.SumElements(build(net, size), "loss")
    memonger.optimize_inference_fast(net.Proto(), [*FEEDS, "loss"])
    gradients = net.AddGradientOperators([loss])
    for name, array in FEEDS.items():
        ws.FeedBlob(name, array)
    ws.InferShapesAndTypes([net])
    ws.CreateNet(net, keep=[loss, gradients["x"]])
    ws.RunNet(net, 2)
    assert ws.FetchBlob(gradients["x"]).shape == FEEDS["x"].shape and str(net.Proto())


def lines_run(work, *arguments):
    count, before = 0, sys.gettrace()

    def trace(frame, event, _):
        nonlocal count
        count += event == "line"
        return trace

    sys.settrace(trace)
    try:
        work(*arguments)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("build", [chain, in_place, fan, broken_into_segments])
def test_each_operator_adds_the_same_work_and_no_depth(build):
    limit = sys.getrecursionlimit()
    whole_life(build, 50)  # loads the kernels
    sys.setrecursionlimit(len(inspect.stack(0)) + 80)
    try:
        small, medium, large = (lines_run(whole_life, build, size) for size in (50, 100, 150))
    finally:
        sys.setrecursionlimit(limit)
    assert large - medium < 1.02 * (medium - small)


def test_workspaces_nest_to_any_depth():
    outer = inner = workspace.Workspace()
    outer.FeedBlob("x", np.ones(1))
    for _ in range(3000):
        inner = inner.child()
    assert inner.Blobs() == ["x"] and inner.HasBlob("x") and inner.FetchBlob("x") == 1


def live_objects():
    gc.collect()
    modules = (str(type(thing).__module__) for thing in gc.get_objects())
    return Counter(module for module in modules if module.startswith("blobgraph."))


def trained(size):
    net = core.Net("trained")
    net.AddGradientOperators([net.SumElements(chain(net, size))])
    workspace.FeedBlob("w", FEEDS["w"])
    workspace.CreateNet(net, input_blobs=["x"])
    return net


def test_new_shapes_leave_nothing_behind():
    net, counts = trained(2), []
    for widths in (range(2, 280), range(280, 320)):  # the first fills the caches
        for width in widths:
            workspace.FeedBlob("x", random(1, 2, 3, width))
            workspace.RunNet(net)
        counts.append(live_objects())
    growth = counts[1] - counts[0]
    for steps in "blobgraph.compiler.steps", "blobgraph.backends.interface":
        del growth[steps]  # the versions that are kept differ in these
    assert growth.total() < 10


def test_resets_leave_nothing_behind():
    counts = []
    for rounds in (2, 30):
        for _ in range(rounds):
            workspace.ResetWorkspace()
            workspace.FeedBlob("x", FEEDS["x"])
            workspace.RunNet(trained(2))
        counts.append(live_objects())
    assert not counts[1] - counts[0]
