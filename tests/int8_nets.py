"""Int8 tensors, and a small net with nearly every kind of Int8 operator."""

import numpy as np

from blobgraph import core
from blobgraph.workspace import Int8Tensor, Workspace

NHWC = {"order": "NHWC"}


def int8(*shape, seed=0, scale=0.03125, zero_point=120):
    data = np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8)
    return Int8Tensor(data, scale, zero_point)


def bias(count, scale=1 / 4096):
    return Int8Tensor(np.arange(count, dtype=np.int32) * 700 - 2000, scale, 0)


def to(scale, zero_point):
    return {"Y_scale": scale, "Y_zero_point": zero_point}


WEIGHTS = {
    "conv_w": int8(8, 3, 3, 4, scale=1 / 512),
    "depthwise_w": int8(8, 3, 3, 1, scale=1 / 256),
    "up_w": int8(8, 2, 2, 8, scale=1 / 256),
    "fc_w": int8(5, 16, scale=1 / 128),
    "b": bias(8),
    "fc_b": bias(5),
}


def small_net():
    """From the floats "data" [N, 4, H, W] to the floats "map" and "probs"."""
    net = core.Net("int8")
    x = net.Int8Quantize(net.NCHW2NHWC("data", "nhwc"), "x", **to(0.03, 128))
    x = net.Int8ConvRelu([x, "conv_w", "b"], "conv", kernel=3, pad=1, **NHWC, **to(0.03, 10))
    y = net.Int8Conv([x, "depthwise_w", "b"], "dw", pad=1, group=8, **NHWC, **to(0.05, 99))
    x = net.Int8ChannelShuffle(net.Int8Sum([x, y], "sum", **to(0.07, 80)), "mixed", group=2, **NHWC)
    x = net.Int8MaxPool(net.Int8Relu(x, x), "pooled", kernel=2, stride=2, **NHWC)
    y = net.Int8ConvTranspose([x, "up_w", "b"], "up", kernel=2, stride=2, **NHWC, **to(0.08, 128))
    x = net.Int8ResizeNearest(x, "resized", width_scale=2.0, height_scale=2.0)
    x = net.Int8Concat([x, net.Int8LeakyRelu(y, "leaky", **to(0.04, 20))], "joined", **NHWC)
    net.Int8Dequantize(x, "map")
    x = net.Int8AveragePool(x, "mean", global_pooling=True, **NHWC, **to(0.02, 10))
    x = net.Int8FC([x, "fc_w", "fc_b"], "scores", **to(0.05, 128))
    net.Int8Dequantize(net.Int8Softmax(x, "softmax", **to(1 / 256, 0)), "probs")
    net.AddExternalOutput("map", "probs")
    return net


def workspace_with(blobs):
    ws = Workspace()
    for name, value in blobs.items():
        ws.FeedBlob(name, value)
    return ws


def assert_same(got, want):
    assert type(got) is Int8Tensor and got[1:] == want[1:]
    np.testing.assert_array_equal(got.data, want.data, strict=True)
