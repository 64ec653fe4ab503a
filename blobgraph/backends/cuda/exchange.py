"""Exchanging arrays with the user's own GPU code.

That code runs on other streams, so each exchange synchronizes before it returns.
"""

from typing import Any

from blobgraph.backends.cuda.context import Context
from blobgraph.backends.interface import DeviceArray, ForeignArray
from blobgraph.graph.spec import Array, Spec


class BorrowedArray(ForeignArray):
    """An array on a GPU, taken through DLPack."""

    device: Context

    def __init__(self, gpu: Context, value: Any) -> None:
        # The user's stream must stay CuPy's current one, so that their pending work is awaited.
        with gpu.stream:
            array = gpu.cupy.from_dlpack(value)
            self._array = array if array.flags.c_contiguous else array.copy(order="C")
            gpu.cupy.cuda.get_current_stream().synchronize()
        self.device, self.spec = gpu, Spec(tuple(array.shape), array.dtype)

    def on_host(self) -> Array:
        return self.device.download(self._array)

    def copy_to(self, address: int) -> None:
        runtime, stream = self.device.cupy.cuda.runtime, self.device.stream
        if nbytes := self.spec.nbytes:
            with stream:
                kind = runtime.memcpyDeviceToDevice
                runtime.memcpyAsync(address, self._array.data.ptr, nbytes, kind, stream.address)
            stream.synchronize()


def hand_over(gpu: Context, array: DeviceArray) -> DeviceArray:
    """A contiguous copy that belongs to the user's current stream."""
    with gpu.stream:
        gpu.synchronize()
        copy = array.copy(order="C")
        gpu.cupy.cuda.get_current_stream().synchronize()
    return copy
