"""Device and pinned memory, which can be found again by any address within it."""

import bisect
import ctypes
import weakref
from collections import Counter

import numpy as np

from . import streams
from .streams import demand

CAPACITY = 1 << 30
GUARD = 4096
ALIGNMENT = 256
DIRT = 0xFF  # NaN as a float, and -1 as an integer
_UNTOUCHED = bytes([DIRT]) * GUARD

_starts, _allocations = [], {}


class OutOfMemoryError(MemoryError):
    pass


class Pool:
    """It only counts the bytes that CuPy's pool would keep from the driver."""

    def __init__(self):
        self._kept = Counter()

    def keep(self, stream, nbytes):
        self._kept[stream] += nbytes

    def free_bytes(self):
        return self._kept.total()

    def free_all_blocks(self, stream=None):
        streams.forbid_during_capture("Freeing")
        for each in [stream] if stream else list(self._kept):
            del self._kept[each]


pool = Pool()


def get_default_memory_pool():
    return pool


class Allocation:
    """Dirty bytes between two guard zones. Those of no device are pinned on the host."""

    def __init__(self, nbytes, device):
        streams.forbid_during_capture("Allocating")
        if nbytes > CAPACITY:
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
        streams.calls["allocate"] += 1
        raw = np.full(nbytes + 2 * GUARD + ALIGNMENT, DIRT, np.uint8)
        start = GUARD + -raw.ctypes.data % ALIGNMENT
        self.device, self.address = device, raw.ctypes.data + start
        self.contents = raw[start : start + nbytes]
        self._guards = raw[start - GUARD : start], raw[start + nbytes :][:GUARD]
        self._last_use = None
        if device is not None:
            weakref.finalize(self, pool.keep, streams.get_current_stream(), nbytes)
        with streams.one_at_a_time:  # forgets the freed ones that lay here
            first, end = (bisect.bisect_left(_starts, self.address + n) for n in (0, nbytes + 1))
            for stale in _starts[first:end]:
                del _allocations[stale]
            _starts[first:end] = [self.address]
            _allocations[self.address] = weakref.ref(self)

    def use_on(self, stream):
        demand(self.device in (None, stream.device_id), "This memory belongs to another device.")
        is_ordered = not self._last_use or stream.comes_after(*self._last_use)
        demand(is_ordered, "This memory is still in use on another stream.")
        self._last_use = stream, stream.clock[stream]

    def is_intact(self):
        return all(guard.tobytes() == _UNTOUCHED for guard in self._guards)


def find(address):
    """The live allocation that holds this address or ends at it, or None."""
    with streams.one_at_a_time:
        at = bisect.bisect_right(_starts, address)
        found = _allocations[_starts[at - 1]]() if at else None
    return found if found and address <= found.address + len(found.contents) else None


class Pointer:
    """An address, and what it pointed into when it was handed over."""

    def __init__(self, address, nbytes=0):
        found = find(address or 0)
        demand(found, f"The address {address} is in no memory that a GPU can reach.")
        self.address, self._offset, self.nbytes = address, address - found.address, nbytes
        demand(self._offset + nbytes <= len(found.contents), "This reaches past an allocation.")
        self.is_pinned, self._allocation = found.device is None, weakref.ref(found)

    def use_on(self, stream):
        allocation = self._allocation()
        demand(allocation, "Queued work uses memory that has been freed.")
        allocation.use_on(stream)
        return allocation

    def bytes_on(self, stream):
        return self.use_on(stream).contents[self._offset : self._offset + self.nbytes]

    def overlaps(self, other):
        ends = self.address + self.nbytes, other.address + other.nbytes
        return max(self.address, other.address) < min(ends)


def alloc_pinned_memory(size):
    allocation = Allocation(size, None)
    memory = (ctypes.c_char * size).from_address(allocation.address)
    memory.ptr, memory.allocation = allocation.address, allocation
    return memory


HOST_TO_DEVICE, DEVICE_TO_DEVICE = 1, 3


def memcpy_async(target, source, size, kind, stream):
    streams.forbid_during_capture("Copying")
    target, source = Pointer(target, size), Pointer(source, size)
    is_from_host = {HOST_TO_DEVICE: True, DEVICE_TO_DEVICE: False}[kind]
    demand((source.is_pinned, target.is_pinned) == (is_from_host, False), "Wrong kind of copy.")
    streams.calls["upload" if is_from_host else "copy"] += 1

    def work(stream):
        contents = source.bytes_on(stream)
        target.bytes_on(stream)[:] = contents
        if is_from_host:
            sent = contents.tobytes()

            def check():
                demand(contents.tobytes() == sent, "Pinned memory changed before it was read.")

            stream.when_done.append((stream.clock[stream], check))

    streams.stream_at(stream).queue(work)
