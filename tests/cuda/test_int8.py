"""Caffe2's Int8 operators on the GPU."""

import numpy as np

from blobgraph.backends.interface import Launch
from blobgraph.compiler.steps import PlainCall
from blobgraph.workspace import Predictor
from tests.cuda.support import GPU
from tests.int8_nets import WEIGHTS, small_net, workspace_with
from tests.support import random


def test_a_net_stays_on_the_gpu_and_gives_the_cpus_bytes(cupy):
    net, data = small_net(), random(2, 4, 6, 6)
    want = Predictor(WEIGHTS, net).run([data])
    net.Proto().device_option.CopyFrom(GPU)
    ws = workspace_with(WEIGHTS)
    ws.FeedBlob("data", data, GPU)
    ws.CreateNet(net, keep=["map", "probs"])
    ws.RunNet(net)
    steps = ws.created_net(net).segment_at(0).compiled.builder.steps
    assert not any(isinstance(step, PlainCall) for step in steps)
    assert not [s.node.type for s in steps if isinstance(s, Launch) and s.device.kind == "cpu"]
    np.testing.assert_array_equal(ws.FetchBlob("map"), want[0])
    np.testing.assert_allclose(ws.FetchBlob("probs"), want[1], atol=1 / 256)
