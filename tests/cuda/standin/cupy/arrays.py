"""Arrays on a device, which the host can reach only through `get` and `set`."""

from types import SimpleNamespace

import numpy as np

from . import streams
from .memory import Allocation

_DLPACK_CUDA = 2


class ndarray:
    """It has no arithmetic, and none of NumPy's other conveniences."""

    __hash__ = __iter__ = None

    def __init__(self, allocation, contents):
        self.allocation, self._contents = allocation, contents
        self.shape, self.dtype, self.ndim = contents.shape, contents.dtype, contents.ndim
        self.flags = SimpleNamespace(c_contiguous=contents.flags.c_contiguous)
        self.data = SimpleNamespace(ptr=contents.ctypes.data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __dlpack_device__(self):
        return _DLPACK_CUDA, self.allocation.device

    def __dlpack__(self, *, stream):
        """As in CuPy, the consumer's stream waits only for the producer's current one."""
        streams.stream_at(stream).clock |= streams.get_current_stream().clock
        return self

    def __getitem__(self, index):
        if not isinstance(index, slice) or index.step is not None:
            raise TypeError("The stand-in takes only contiguous slices.")
        return ndarray(self.allocation, self._contents[index])

    def view(self, dtype):
        if np.dtype(dtype).kind not in "biuf" and np.dtype(dtype).name != "bfloat16":
            raise ValueError(f"Unsupported dtype {dtype}")
        return ndarray(self.allocation, self._contents.view(dtype))

    def reshape(self, shape):
        return ndarray(self.allocation, self._contents.reshape(shape))

    def transpose(self, *axes):
        return ndarray(self.allocation, self._contents.transpose(*axes))

    def copy(self, order):
        assert order == "C"
        result = empty(self.shape, self.dtype)
        streams.get_current_stream().queue(self.allocation.use_on)
        result._assign(self._contents)
        return result

    def get(self):
        streams.forbid_during_capture("Copying to the host")
        streams.calls["download"] += 1
        stream = streams.get_current_stream()
        stream.queue(self.allocation.use_on)
        stream.wait_on_host(stream.clock)
        return self._contents.copy()

    def set(self, arr):
        streams.forbid_during_capture("Copying from the host")
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"Only a NumPy array of {self.dtype} can be set to this array.")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        self._assign(arr)

    def _assign(self, contents):
        streams.get_current_stream().queue(self.allocation.use_on)
        self._contents[...] = contents


def empty(shape, dtype):
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    allocation = Allocation(nbytes, streams.current.device)
    return ndarray(allocation, allocation.contents.view(dtype).reshape(shape))


def from_dlpack(array):
    if array.__dlpack_device__() != (_DLPACK_CUDA, streams.current.device):
        raise BufferError("The array is not on the current GPU.")
    return array.__dlpack__(stream=streams.get_current_stream().ptr)
