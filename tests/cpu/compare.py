"""Running a net in float32, on tuned kernels, beside the same net in float64, on plain ones."""

from contextlib import contextmanager

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cpu import table, thread_pool
from blobgraph.workspace import Workspace
from tests.support import assert_close, random, without_tracing


def widened(array):
    return array.astype(np.float64) if array.dtype == np.float32 else array


def workspaces(feeds):
    tuned, plain = Workspace(), Workspace()
    for name, array in feeds.items():
        tuned.FeedBlob(name, array)
        plain.FeedBlob(name, widened(array))
    return tuned, plain


def kernels_of(ws, net):
    """The kernel of each operator that needs steps of its own."""
    return list(ws.created_net(net).segment_at(0).compiled.kernels.values())


@contextmanager
def many_threads():
    """Work is divided as for more threads than there are, and the tasks run one after another."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thread_pool, "SIZE", 2 * thread_pool.SIZE + 3)
        patch.setattr(table, "run_table", lambda *given: thread_pool.run_table(*given[:3], False))
        yield


def compare_net(net, feeds, keep=None, tolerance=2e-5):
    """Check every blob, or the kept ones. More threads must give the same bits.

    Returns the kernels, none of which may be plain.
    """
    tuned, plain = workspaces(feeds)
    tuned.CreateNet(net, keep=keep)
    kernels = kernels_of(tuned, net)
    assert "plain" not in kernels
    tuned.RunNet(net)
    with without_tracing():
        plain.RunNetOnce(net)
    for name in keep or plain.Blobs():
        assert_close(tuned.FetchBlob(name), plain.FetchBlob(name), tolerance)
    with many_threads():
        divided, _ = workspaces(feeds)
        divided.CreateNet(net, keep=keep)
        divided.RunNet(net)
    for name in keep or plain.Blobs():
        np.testing.assert_array_equal(divided.FetchBlob(name), tuned.FetchBlob(name), name)
    return kernels


def compare_operator(op_type, inputs, outputs=1, of=0, tolerance=2e-5, **arguments):
    """`compare_net` for one operator and, unless `of` is None, the gradient of that output."""
    feeds = {f"x{i}": array for i, array in enumerate(inputs)}
    net = core.Net(op_type)
    getattr(net, op_type)(list(feeds), [f"y{i}" for i in range(outputs)], **arguments)
    if of is not None:
        _, plain = workspaces(feeds)
        with without_tracing():
            plain.RunNetOnce(net)
        feeds["dy"] = random(*plain.FetchBlob(f"y{of}").shape, seed=7)
        net.AddGradientOperators({f"y{of}": "dy"})
    return compare_net(net, feeds, tolerance=tolerance)
