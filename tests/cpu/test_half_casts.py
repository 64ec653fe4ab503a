"""Casts from and to float16 and bfloat16 in generated kernels."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cpu.target import IS_X86
from blobgraph.workspace import Workspace
from tests.cpu.compare import kernels_of
from tests.half_casts import HALVES, check_half_casts
from tests.support import random, run_operator, run_python

CPU = core.DeviceOption(0)


@pytest.mark.parametrize("half", HALVES, ids=str)
def test_against_numpy(half):
    check_half_casts(CPU, "cpu", half)


@pytest.mark.skipif(not IS_X86, reason="only x86 has several ways to cast float16")
@pytest.mark.parametrize("vectors", ["avx2", "sse"])
def test_with_other_vectors(vectors):
    program = "from tests.cpu.test_half_casts import *; test_against_numpy(HALVES[0])"
    run_python("-c", program, env={"BLOBGRAPH_VECTORS": vectors})


def test_clipping_avoids_infinity():
    got = run_operator("FloatToHalf", [np.float32([65520, -3e38, 1.5])], clip=True)
    assert (got.dtype, got.tolist()) == (np.float16, [65504, -65504, 1.5])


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
