"""Convolutions of few channels, and pointwise ones that are merged into the one before."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.ops.cpu.math.microkernel import PANEL
from blobgraph.workspace import Workspace
from tests.cpu.compare import compare_net, workspaces
from tests.support import assert_close, random, without_tracing


def normalized(net, feeds, x, channels, order="NCHW"):
    names = [f"{x}_{part}" for part in ("scale", "bias", "mean", "variance")]
    feeds |= {name: 0.5 + abs(random(channels, seed=len(name))) for name in names}
    return net.SpatialBN([x, *names], f"{x}_normalized", is_test=True, order=order)


@pytest.mark.parametrize("seed", range(24))
def test_few_channels(seed):
    rng, net = np.random.default_rng(seed), core.Net("stem")
    inputs, outputs = int(rng.integers(1, 5)), int(rng.choice([1, WIDTH, WIDTH + 3, PANEL]))
    kernels, strides = [int(rng.integers(1, 4)), int(rng.choice([2, 4, 7]))], rng.integers(1, 4, 2)
    shape = 2, inputs, int(rng.integers(5, 9)), int(rng.integers(55, 70))
    feeds = {"x": random(*shape), "w": random(outputs, inputs, *kernels), "b": random(outputs)}
    window = {"strides": strides.tolist(), "pads": rng.integers(0, 5, 4).tolist()}
    y = net.Conv([*feeds], "c", kernels=kernels, dilations=[1 + seed % 2, 1], **window)
    if seed % 4 == 0:
        net.Mul([y, net.HardSigmoid(y, "gate")], "y")
    elif seed % 4 == 1:
        other = net.Conv(["x", "w"], "d", kernels=kernels, dilations=[2, 1], **window)
        net.Relu(net.Sum([y, other], "sum"), "y")
    elif seed % 4 == 2:
        net.Concat([y, net.Sqr(y, "square")], ["y", "widths"], axis=1)
    else:
        net.Relu(normalized(net, feeds, y, outputs), "y")
    assert compare_net(net, feeds, ["y"])[0] == "cpu conv shallow"


def test_large_half_precision_filters_of_few_channels():
    shapes = {"x": (1, 16, 1, 16), "w": (16, 4, 32, 32), "dy": (1, 4, 32, 47)}
    feeds = {name: random(*shape).astype(np.float16) for name, shape in shapes.items()}
    net, workspace = core.Net("gradient"), Workspace()
    net.AddGradientOperators({net.ConvTranspose(["x", "w"], "y", kernel=32): "dy"})
    for name, array in feeds.items():
        workspace.FeedBlob(name, array)
    workspace.CreateNet(net, keep=["x_grad"])
    workspace.RunNet(net)
    patches = np.lib.stride_tricks.sliding_window_view(feeds["dy"].astype(float), (32, 32), (2, 3))
    want = np.einsum("ncijuv,fcuv->nfij", patches, feeds["w"].astype(float))
    assert_close(workspace.FetchBlob("x_grad"), want, 2e-3)


def two_layers(channels, kernel=1, order="NCHW", has_affines=True, **second):
    def filters(outputs, inputs, side):
        w = random(outputs, inputs, side, side, seed=outputs)
        return w if order == "NCHW" else w.transpose(0, 2, 3, 1).copy()

    (a, b, c), net = channels, core.Net("two")
    feeds = {"x": filters(2, a, 7), "v": filters(b, a, kernel), "v_b": random(b)}
    feeds |= {"w": filters(c, b // second.get("group", 1), 1), "w_b": random(c)}
    y = net.Conv(["x", "v", "v_b"][: 2 + has_affines], "first", kernel=kernel, order=order)
    y = normalized(net, feeds, y, b, order) if has_affines else y
    y = net.Conv([y, "w", "w_b"], "second", kernel=1, order=order, **second)
    net.Relu(normalized(net, feeds, y, c, order) if has_affines else y, "y")
    return net, feeds


@pytest.mark.parametrize("has_affines", [False, True])
@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("channels", "kernel"), [((16, 16, 72), 1), ((5, 40, 3), 3)])
def test_two_linear_layers_become_one(channels, kernel, order, has_affines):
    assert len(compare_net(*two_layers(channels, kernel, order, has_affines), ["y"])) == 1


@pytest.mark.parametrize(
    ("channels", "second", "keep"),
    [
        ((96, 16, 96), {}, []),
        ((16, 32, 4), {"stride": 2}, []),
        ((16, 32, 4), {"pad": 1}, []),
        ((16, 32, 4), {"group": 2}, []),
        ((16, 32, 4), {}, ["first_normalized"]),
    ],
)
def test_others_stay_apart(channels, second, keep):
    assert len(compare_net(*two_layers(channels, **second), ["y", *keep])) == 2


@pytest.mark.parametrize("channels", [(0, 32, 4), (16, 0, 4), (16, 32, 0)])
def test_layers_without_channels(channels):
    net, feeds = two_layers(channels, has_affines=False)
    tuned, plain = workspaces(feeds)
    tuned.CreateNet(net, keep=["y"])
    tuned.RunNet(net)
    with without_tracing():
        plain.RunNetOnce(net)
    assert_close(tuned.FetchBlob("y"), plain.FetchBlob("y"), 1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_any_window_before_a_pointwise_layer(seed):
    """In one to three dimensions. A NaN goes no further than it must."""
    rng, net, axes = np.random.default_rng(seed), core.Net("two"), [1, 2, 2, 3][seed % 4]
    inputs, outputs, kernel = (int(rng.choice(x)) for x in ([1, 3, 33], [1, 5, 16], [1, 2, 3]))
    feeds = {"x": random(2, inputs, *[7] * (axes - 1), 37), "v_b": random(40)}
    feeds |= {"v": random(40, inputs, *[kernel] * axes), "w": random(outputs, 40, *[1] * axes)}
    feeds["x"].flat[0] = np.nan
    window = {name: rng.integers(1, 3, axes).tolist() for name in ("strides", "dilations")}
    window |= {"kernels": [kernel] * axes, "pads": rng.integers(0, 3, 2 * axes).tolist()}
    net.Conv([net.Conv(["x", "v", "v_b"], "first", **window), "w"], "y", kernels=[1] * axes)
    assert len(compare_net(net, feeds, ["y"], 5e-5)) == 1


def test_merged_filters_follow_each_of_their_sources():
    (net, feeds), merged, apart = two_layers((16, 32, 4)), Workspace(), Workspace()
    for workspace, keep in (merged, ["y"]), (apart, None):
        for name, array in feeds.items():
            workspace.FeedBlob(name, array)
        workspace.CreateNet(net, keep=keep)
    for name, array in feeds.items():
        for workspace in merged, apart:
            workspace.FeedBlob(name, 1.5 * array)
            workspace.RunNet(net)
        assert_close(merged.FetchBlob("y"), apart.FetchBlob("y"), 1e-4)
