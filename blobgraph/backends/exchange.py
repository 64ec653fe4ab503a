"""Exchanging arrays with other libraries, such as CuPy and PyTorch, without leaving the device."""

from typing import Any

from blobgraph.backends.cuda.device import Gpu, open_gpu
from blobgraph.backends.cuda.exchange import BorrowedArray, hand_over
from blobgraph.backends.interface import Device, DeviceArray, ForeignArray
from blobgraph.backends.selection import default_device

_DLPACK_GPUS = 2, 13  # a GPU's own memory, and managed memory


def borrow(value: Any) -> ForeignArray | None:
    """Wrap a DLPack array that is on a GPU, without a copy. None if it is on the host."""
    kind, index = value.__dlpack_device__()
    return BorrowedArray(open_gpu(index), value) if kind in _DLPACK_GPUS else None


def export_device(holder: Device) -> Device:
    """The accelerator on which to hand over an array that lies on `holder`."""
    return holder if isinstance(holder, Gpu) else _default_gpu()


def _default_gpu() -> Device:
    return default_device() if isinstance(default_device(), Gpu) else open_gpu(0)


def export(device: Device, array: DeviceArray) -> DeviceArray:
    """A copy of an array on an `export_device`, which the caller then owns."""
    assert isinstance(device, Gpu)
    return hand_over(device, array)
