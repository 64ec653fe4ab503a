"""Feeding other libraries' arrays through DLPack, and fetching CuPy's."""

import numpy as np
import pytest

from blobgraph.backends.cuda.device import open_gpu
from blobgraph.errors import Error
from blobgraph.workspace import Workspace
from tests.cuda.support import CPU, GPU, operator_on_gpu
from tests.support import random

X = random(2, 3, 4, 5)


def on_device(cupy, array):
    result = cupy.empty(array.shape, array.dtype)
    result.set(array)
    return result


@pytest.mark.parametrize("device", [GPU, CPU, None])
@pytest.mark.parametrize("array", [X, np.array(7), np.zeros((0, 2), np.float32), X > 0])
def test_cupy_arrays_go_in_and_come_out(cupy, device, array):
    ws, fed = Workspace(), on_device(cupy, array)
    ws.FeedBlob("x", fed, device)
    fed.set(np.zeros_like(array))
    fetched = ws.FetchCupy("x")
    np.testing.assert_array_equal(fetched.get(), array, strict=True)
    fetched.set(np.zeros_like(array))
    np.testing.assert_array_equal(ws.FetchBlob("x"), array, strict=True)


def test_strides_count(cupy):
    ws = Workspace()
    with cupy.cuda.Stream(non_blocking=True):
        ws.FeedBlob("x", on_device(cupy, X).transpose(3, 1, 0, 2), GPU)
    assert np.array_equal(ws.FetchBlob("x"), X.transpose(3, 1, 0, 2))


def test_neither_way_passes_the_host_or_drops_the_graph(standin):
    ws, net = operator_on_gpu("SoftmaxWithLoss", [random(4, 3), np.int32([0, 1, 2, 0])], 2)
    ws.RunNet(net, 3)
    even = on_device(standin, np.zeros((4, 3), np.float32))
    standin.calls.clear()
    ws.FeedBlob("x0", even, GPU)
    ws.RunNet(net)
    softmax = ws.FetchCupy("y0")
    assert not {"upload", "download", "capture", "kernel"} & standin.calls.keys()
    assert np.allclose(softmax.get(), 1 / 3)


def test_a_blob_with_its_channels_last_is_fetched_and_fed_in_its_declared_order(cupy, monkeypatch):
    monkeypatch.setenv("BLOBGRAPH_TF32", "1")
    ws, net = operator_on_gpu("Conv", [X, random(3, 3, 1, 1)], kernel=1)
    ws.RunNet(net)
    assert np.array_equal(ws.FetchCupy("y0").get(), ws.FetchBlob("y0"))
    ws.FeedBlob("y0", on_device(cupy, X), GPU)
    assert np.array_equal(ws.FetchBlob("y0"), X)


def test_what_cannot_be_exchanged(cupy):
    ws = Workspace()
    with pytest.raises(Error, match='Blob "x" cannot hold uint64'):
        ws.FeedBlob("x", on_device(cupy, np.uint64([1])))
    ws.FeedBlob("text", ["a"])
    with pytest.raises(Error, match='Blob "text" holds no numbers'):
        ws.FetchCupy("text")


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_any_dlpack_array_on_the_host():
    ws = Workspace()
    ws.FeedBlob("x", OnlyDlpack(X))
    assert np.array_equal(ws.FetchBlob("x"), X)


def test_pytorch_tensors(is_real):
    torch = pytest.importorskip("torch")
    ws, device = Workspace(), "cuda" if is_real else "cpu"
    ws.FeedBlob("x", (2 * torch.tensor(X, device=device, requires_grad=True)).transpose(0, 2))
    assert np.array_equal(ws.FetchBlob("x"), 2 * X.swapaxes(0, 2))
    with pytest.raises(Error, match='Blob "x" cannot'):
        ws.FeedBlob("x", torch.zeros(2, dtype=torch.complex64, device=device))
    if is_real:
        assert ws.blob("x").contents().form.device is open_gpu(0)
        assert np.array_equal(torch.from_dlpack(ws.FetchCupy("x")).cpu(), ws.FetchBlob("x"))
