"""Casts between float16 and float32 in generated kernels."""

import numpy as np

from blobgraph import core
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of
from tests.half_casts import check_half_casts
from tests.support import random

CPU = core.DeviceOption(0)


def test_against_numpy():
    check_half_casts(CPU, "cpu")


def test_fusing_keeps_the_rounding():
    ws, net, x = Workspace(), core.Net("rounded"), random(37)
    with core.DeviceScope(CPU):
        ws.FeedBlob("x", x)
        tenth = net.ConstantFill([], shape=[1], value=0.1)
        net.Add([net.HalfToFloat(net.FloatToHalf(each)) for each in ("x", tenth)], "y")
    ws.CreateNet(net, keep=["y"])
    assert "plain" not in kernels_of(ws, net)
    ws.RunNet(net)
    want = x.astype(np.float16).astype(np.float32) + np.float16(0.1)
    np.testing.assert_array_equal(ws.FetchBlob("y"), want)
