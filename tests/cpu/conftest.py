"""Every test here runs on the CPU, with each buffer fenced in on its own."""

import ctypes
import mmap
import weakref

import numpy as np
import pytest

from blobgraph import core
from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.interface import Memory
from blobgraph.proto import caffe2_pb2
from blobgraph.runtime.binding import BoundSegment

PAGE = mmap.PAGESIZE
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Fences:
    """Memory that starts as NaNs, follows a zone that must stay so, and ends at a locked page."""

    def __init__(self):
        self.zones = []
        self.temporaries = weakref.WeakKeyDictionary()

    def allocate(self, nbytes):
        usable = (nbytes // PAGE + 2) * PAGE
        block = np.frombuffer(mmap.mmap(-1, usable + PAGE, flags=mmap.MAP_PRIVATE), np.uint8)
        block[:usable] = 0xFF
        assert _mprotect(block.ctypes.data + usable, PAGE, 0) == 0
        self.zones.append((block, usable - nbytes))
        return Memory(block, 0, block.ctypes.data).shifted(usable - nbytes)

    def check(self):
        while self.zones:
            block, start = self.zones.pop()
            assert (block[:start] == 0xFF).all(), "a kernel wrote before its buffer"


@pytest.fixture(autouse=True)
def fenced_cpu(monkeypatch):
    fences, locate, run = Fences(), BoundSegment.locate.fget, BoundSegment.run

    def locate_apart(bound, storage):
        host = bound.compiled.memory.owner(storage)
        if host not in bound.compiled.memory.offsets:
            return locate(bound)(storage)
        own = fences.temporaries.setdefault(bound, {})
        if (key := (host, bound.sizes(host.nbytes))) not in own:
            own[key] = fences.allocate(key[1])
        return own[key]

    def run_and_check(bound, times):
        run(bound, times)
        fences.check()

    monkeypatch.setattr(HOST, "allocate", fences.allocate)
    monkeypatch.setattr(BoundSegment, "locate", locate_apart)
    monkeypatch.setattr(BoundSegment, "run", run_and_check)
    # Even small tensors are then divided among threads.
    monkeypatch.setattr("blobgraph.backends.cpu.tasks._CYCLES_PER_TASK", 20)
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU)):
        yield
