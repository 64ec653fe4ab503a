"""Checks of single kernels and of small nets, in each layout that a convolution may hand them."""

import numpy as np

from blobgraph import core
from blobgraph.backends.interface import Launch, Layout
from blobgraph.backends.selection import device_for
from blobgraph.compiler.linking import is_idle
from blobgraph.runtime.tensor import Tensor
from blobgraph.workspace import Workspace
from tests.cuda.support import CPU, GPU, operator_on_gpu, run_and_compare
from tests.support import assert_close


def store_channels_last(ws, name):
    blob = ws.blob(name)
    form, values = blob.tensor.form, ws.FetchBlob(name)
    layout = Layout.CHANNELS_LAST.applied_to(form.spec)
    blob.tensor = Tensor.empty(form._replace(layout=layout), name)
    blob.tensor.write(values)


def check(op_type, inputs, outputs=1, keep=None, floor=0.0, **arguments):
    """Compare with the plain form in float64: with no input channels-last, the first, and all."""
    images = [f"x{i}" for i, x in enumerate(inputs) if x.ndim > 2 and x.dtype == np.float32]
    for count in sorted({0, min(len(images), 1), len(images)}):
        ws, net = operator_on_gpu(op_type, inputs, outputs, keep, **arguments)
        for name in images[:count]:
            store_channels_last(ws, name)
        results = run_and_compare(ws, net, inputs, keep, floor)
    return results


def kernels_launched(ws, net):
    """The names, for a net that must consist of nothing but work on the GPU."""
    segment = ws.created_net(net).segment_at(0).compiled
    assert len(segment.nodes) == len(net.Proto().op)
    steps, gpu = segment.builder.steps, device_for(GPU)
    assert {x.storage.device for s in steps for x in s.arguments if hasattr(x, "storage")} == {gpu}
    busy = (step for step in steps if not is_idle(step, segment.memory.owner))
    return [gpu.kernel_name(s.kernel) if isinstance(s, Launch) else "copy" for s in busy]


def compare_devices(build, blobs, keep=None, runs=1):
    """Run the net that `build` fills on both devices, and give the GPU's kernels."""
    results = []
    for device in (CPU, GPU):
        ws, net = Workspace(), core.Net("net")
        with core.DeviceScope(device):
            for name, value in blobs.items():
                ws.FeedBlob(name, value)
            build(net)
        ws.CreateNet(net, keep=keep)
        ws.RunNet(net, runs)
        results.append(ws.FetchBlobs(keep or sorted(ws.Blobs())))
    for want, got in zip(*results, strict=True):
        assert_close(got, want, 1e-4)
    return kernels_launched(ws, net)
