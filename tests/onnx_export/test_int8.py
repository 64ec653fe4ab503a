"""Caffe2's Int8 nets become float layers between QuantizeLinear and DequantizeLinear."""

import numpy as np
import pytest

from blobgraph import core
from blobgraph.errors import Error
from blobgraph.io.onnx import export_onnx
from blobgraph.predictor import mobile_exporter
from tests.int8_nets import WEIGHTS, int8, small_net, workspace_with
from tests.onnx_export.support import run_model, run_net
from tests.support import random


@pytest.mark.parametrize("source", ["dict", "workspace", "init net"])
def test_onnx_runtime_is_a_few_steps_off_at_most(source):
    """It rounds a product once, and later layers carry the difference on."""
    net, ws = small_net(), workspace_with(WEIGHTS)
    init_net, _ = mobile_exporter.Export(ws, net, WEIGHTS)
    parameters = {"dict": WEIGHTS, "workspace": ws, "init net": init_net}[source]
    model = export_onnx(parameters, net, {"data": (2, 4, 6, 6)}, outputs=["map", "scores"])
    assert sum(len(w.raw_data) for w in model.graph.initializer) < 1500  # the weights stay bytes
    feed = {"data": random(3, 4, 6, 6)}
    features, scores = run_net(net, WEIGHTS | feed, ["map", "scores"])
    wanted = [(features, 0.07), (scores.real_values(), 0.05)]
    for got, (want, step) in zip(run_model(model, feed), wanted, strict=True):
        assert got.shape == want.shape
        assert np.abs(got - want).max() < 2.5 * step and np.abs(got - want).mean() < 0.2 * step


def test_the_bytes_are_not_taken_for_plain_numbers():
    net = core.Net("net")
    net.Cast(net.Int8Quantize("data", "x"), "y", to=core.DataType.FLOAT)
    with pytest.raises(Error, match='"x" is an Int8 tensor'):
        export_onnx({}, net, {"data": (2, 3)})
    with pytest.raises(Error, match="ONNX has no Int8 tensors"):
        export_onnx({}, net, {"data": int8(2, 3)})
