"""Device memory, which the host can reach only through `get` and `set`."""

from collections import Counter
from types import SimpleNamespace

import numpy as np

from . import cuda

GUARD = 4096
ALIGNMENT = 256
DIRT = 0xFF  # NaN as a float, and -1 as an integer
_UNTOUCHED = bytes([DIRT]) * GUARD

transfers = Counter()


class OutOfMemoryError(MemoryError):
    pass


class Allocation:
    """Dirty bytes between two guard zones."""

    def __init__(self, nbytes):
        if nbytes > cuda.MEMORY:
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
        self.stream = cuda.current_stream()
        raw = np.full(nbytes + 2 * GUARD + ALIGNMENT, DIRT, np.uint8)
        start = GUARD + -raw.ctypes.data % ALIGNMENT
        self.contents = raw[start : start + nbytes]
        self._guards = raw[start - GUARD : start], raw[start + nbytes :][:GUARD]

    def check_stream(self):
        if cuda.current_stream() is not self.stream:
            raise ValueError("This array belongs to another stream or device.")

    def is_intact(self):
        return all(guard.tobytes() == _UNTOUCHED for guard in self._guards)


class ndarray:
    """Always contiguous, since a kernel would ignore its strides."""

    __hash__ = __iter__ = None

    def __init__(self, allocation, contents):
        self.allocation, self._contents = allocation, contents
        self.shape, self.dtype = contents.shape, contents.dtype
        self.data = SimpleNamespace(ptr=contents.ctypes.data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __getitem__(self, index):
        if not isinstance(index, slice) or index.step is not None:
            raise TypeError("The stand-in takes only contiguous slices.")
        return ndarray(self.allocation, self._contents[index])

    def view(self, dtype):
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"Unsupported dtype {dtype}")
        return ndarray(self.allocation, self._contents.view(dtype))

    def reshape(self, shape):
        return ndarray(self.allocation, self._contents.reshape(shape))

    def get(self):
        self.allocation.check_stream()
        transfers["get"] += 1
        return self._contents.copy()

    def set(self, arr):
        self.allocation.check_stream()
        if not isinstance(arr, np.ndarray) or arr.dtype != self.dtype:
            raise TypeError(f"Only a NumPy array of {self.dtype} can be set to this array.")
        if arr.shape != self.shape:
            raise ValueError(f"Shape mismatch. Old shape: {self.shape}, new shape: {arr.shape}")
        transfers["set"] += 1
        self._contents[...] = arr


def empty(shape, dtype):
    allocation = Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(allocation, allocation.contents.view(dtype).reshape(shape))
