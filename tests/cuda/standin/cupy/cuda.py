"""Devices and streams. As in CuPy, each thread has its own current ones."""

import os
import threading
from types import SimpleNamespace

MEMORY = 1 << 30


class CUDARuntimeError(RuntimeError):
    pass


def _device_count():
    count = int(os.environ.get("STANDIN_GPUS", "2"))
    if count == 0:
        raise CUDARuntimeError("cudaErrorInsufficientDriver: the stand-in has no driver")
    return count


def _check_index(index):
    if not 0 <= index < _device_count():
        raise CUDARuntimeError("cudaErrorInvalidDevice: invalid device ordinal")


def _device_properties(index):
    _check_index(index)
    return {"name": b"Stand-in on the host", "major": 0, "minor": 0, "totalGlobalMem": MEMORY}


runtime = SimpleNamespace(
    getDeviceCount=_device_count,
    getDeviceProperties=_device_properties,
    runtimeGetVersion=lambda: 13000,
)


class _Current(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], []


_current = _Current()


def current_stream():
    """Work on the default stream would not be ordered with that on a non-blocking one."""
    if not _current.streams:
        raise CUDARuntimeError("This would run on the default stream.")
    _current.streams[-1].check_device()
    return _current.streams[-1]


class Device:
    def __init__(self, device):
        self.id = device

    def __enter__(self):
        _check_index(self.id)
        _current.devices.append(self.id)
        return self

    def __exit__(self, *_):
        _current.devices.pop()


class Stream:
    def __init__(self, *, non_blocking):
        self.device_id = _current.devices[-1]

    def check_device(self):
        if self.device_id != _current.devices[-1]:
            raise RuntimeError(f"This stream is GPU {self.device_id}'s, which is not current.")

    def __enter__(self):
        self.check_device()
        _current.streams.append(self)
        return self

    def __exit__(self, *_):
        _current.streams.pop()

    def synchronize(self):
        """All work is done by the time that it has been queued."""
