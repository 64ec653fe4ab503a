"""Generated kernels in float64, against NumPy."""

import numpy as np

from blobgraph import core
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of
from tests.support import random, without_tracing


def test_a_net_and_its_gradient_keep_double_precision():
    net = core.Net("doubles")
    with core.DeviceScope(core.DeviceOption(0)):
        normalized, *_ = net.LayerNorm(net.Gelu("x"), 3, axis=1)
        net.Log(net.Softmax(net.Mul([net.Tanh(normalized), net.Sin("x")])), "y")
        net.AddGradientOperators({"y": "dy"})
    generated, plain = Workspace(), Workspace()
    for ws in (generated, plain):
        ws.FeedBlob("x", 3 * random(5, 37, dtype=np.float64))
        ws.FeedBlob("dy", random(5, 37, seed=1, dtype=np.float64))
    generated.CreateNet(net, keep=["y", "x_grad"])
    assert set(kernels_of(generated, net)) == {"cpu generated"}
    generated.RunNet(net)
    with without_tracing():
        plain.RunNetOnce(net)
    for name in ("y", "x_grad"):
        np.testing.assert_allclose(generated.FetchBlob(name), plain.FetchBlob(name), 0, 1e-13)
