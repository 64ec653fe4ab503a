"""Helpers for the tests of the GPU."""

import os
from pathlib import Path

import hypothesis
import numpy as np
import pytest

from blobgraph import core
from blobgraph.compiler.plain import call_plain
from blobgraph.graph.definitions import instantiate
from blobgraph.proto import caffe2_pb2
from blobgraph.workspace import Workspace
from tests.support import HAS_TIME, assert_close

STANDIN = Path(__file__).with_name("standin")
CPU = core.DeviceOption(caffe2_pb2.CPU)
GPU = core.DeviceOption(caffe2_pb2.CUDA)

_HAS_TIME = HAS_TIME or os.environ.get("BLOBGRAPH_DEVICE") == "cuda"
_FEW_EXAMPLES = 8

at_length = pytest.mark.skipif(not _HAS_TIME, reason="slow; set BLOBGRAPH_SLOW_TESTS=1")


def given(*strategies, **named):
    """Hypothesis's, with few examples unless the GPU is real or slow tests are wanted."""
    examples = hypothesis.settings().max_examples if _HAS_TIME else _FEW_EXAMPLES
    limit, draw = hypothesis.settings(max_examples=examples), hypothesis.given(*strategies, **named)
    return lambda test: limit(draw(test))


def on_standin(**variables):
    """The environment of a process that is to use the stand-in."""
    paths = filter(None, [str(STANDIN), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), "BLOBGRAPH_DEVICE": "cuda", **variables}


def placements(ws, net):
    """Where each operator of a created net runs: on "cuda", on "cpu", or "plain"."""
    kernels = ws.created_net(net).segment_at(0).compiled.kernels
    return [(node.op.definition.type, kernel.split()[0]) for node, kernel in kernels.items()]


def operator_on_gpu(op_type, inputs, outputs=1, keep=None, **arguments):
    """A workspace, and a created net of one operator from x0, x1, ... to y0, y1, ...

    `outputs` is their number, or their names.
    """
    ws, net = Workspace(), core.Net(op_type)
    for index, array in enumerate(inputs):
        ws.FeedBlob(f"x{index}", array, GPU)
    names = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    getattr(net, op_type)(
        [f"x{i}" for i in range(len(inputs))], names, device_option=GPU, **arguments
    )
    ws.CreateNet(net, keep=keep)
    return ws, net


def plain_results(net, inputs):
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    return call_plain(instantiate(net.Proto(), 0), wide, None)


def check_kernel(op_type, inputs, outputs=1, keep=None, floor=0.0, **arguments):
    """Compare a CUDA kernel with the plain implementation in float64, and give its results.

    Errors count against the largest result, or against `floor` where all may cancel out.
    """
    ws, net = operator_on_gpu(op_type, inputs, outputs, keep, **arguments)
    return run_and_compare(ws, net, inputs, keep, floor)


def run_and_compare(ws, net, inputs, keep, floor):
    assert placements(ws, net) == [(net.Proto().op[0].type, "cuda")], str(ws.ExplainNet(net))
    ws.RunNet(net)
    results = []
    for name, want in zip(net.Proto().op[0].output, plain_results(net, inputs), strict=True):
        if keep is None or name in keep:
            results.append(ws.FetchBlob(name))
            assert results[-1].shape == np.shape(want)
            assert_close(np.append(results[-1], floor), np.append(want, floor))
    return results
