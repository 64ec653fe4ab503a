"""Devices, streams, events and graphs. As in CuPy, each thread has its own current ones.

Work is done as soon as it is queued. But each stream and the host keep a clock of what they have
waited for, so that whoever touches memory without having waited is caught.
"""

import atexit
import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path

launches = Counter()
"""Of kernels and library functions, by name, whether in a graph or not."""
calls = Counter()
"""What the host has asked for."""
contexts = set()
"""The GPUs on which this process has taken memory for a context."""
violations = []
"""Broken contracts, which stay on record even if the caller goes on without the failed call."""

one_at_a_time = threading.RLock()


_STATUS_NAMES = {
    2: "MemoryAllocation",
    35: "InsufficientDriver",
    101: "InvalidDevice",
    600: "NotReady",
    700: "IllegalAddress",
    901: "StreamCaptureInvalidated",
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"cudaError{_STATUS_NAMES[status]}")
        self.status = status


class Violation(RuntimeError):
    """What a GPU would not report, or only now and then."""

    def __init__(self, complaint):
        super().__init__(complaint)
        violations.append(complaint)


def demand(condition, complaint):
    if not condition:
        raise Violation(complaint)


def device_count():
    count = int(os.environ.get("STANDIN_GPUS", "2"))
    if count == 0:
        raise CUDARuntimeError(35)
    return count


def check_index(index):
    if not 0 <= index < device_count():
        raise CUDARuntimeError(101)


class _Current(threading.local):
    def __init__(self):
        self.device, self.streams, self.has_context = 0, [], False


current = _Current()
_streams = {}
_default_streams = {}
_seen_by_host = Counter()


def set_device(index):
    check_index(index)
    current.device, current.has_context = index, True
    contexts.add(index)


class Device:
    def __init__(self, device):
        self.id, self.pci_bus_id = device, f"0000:{device:02x}:00.0"

    def __enter__(self):
        self._outer = current.device
        set_device(self.id)
        return self

    def __exit__(self, *_):
        set_device(self._outer)


def get_current_stream():
    entered = [stream for stream in current.streams if stream.device_id == current.device]
    if not entered and current.device not in _default_streams:
        _default_streams[current.device] = Stream(non_blocking=False)
    return entered[-1] if entered else _default_streams[current.device]


def stream_at(address):
    demand(address in _streams, f"{address} is not a stream of the caller's own.")
    return _streams[address]


def forbid_during_capture(action):
    for stream in list(_streams.values()):
        if stream.capturer is threading.current_thread():
            stream.invalidate(action)


class Stream:
    def __init__(self, *, non_blocking):
        self.device_id, self.ptr = current.device, (1 << 40) + len(_streams)
        self.clock, self.capturer, self._captured = Counter(), None, None
        self.milliseconds = 0.0
        self.fault = 0
        """The status of work that has failed. Tests set it."""
        self.when_done = []
        """Checks to make once the host has waited, each with the moment that it is for."""
        self.arrivals = []
        """Likewise, what delivers NCCL's results once anyone has waited for them."""
        self.is_stuck = False
        _streams[self.ptr] = self

    def check_device(self):
        if self.device_id != current.device:
            raise RuntimeError(f"This stream is GPU {self.device_id}'s, which is not current.")

    def __enter__(self):
        self.check_device()
        current.streams.append(self)
        return self

    def __exit__(self, *_):
        current.streams.pop()

    def queue(self, work):
        self.check_device()
        if self.capturer is None:
            with one_at_a_time:
                self.clock[self] += 1
                work(self)
        else:
            demand(self.capturer is threading.current_thread(), "Another thread is capturing.")
            self._captured.append(work)

    def comes_after(self, other, moment):
        return max(self.clock[other], _seen_by_host[other]) >= moment

    def wait_event(self, event):
        forbid_during_capture("Waiting for another stream")
        with one_at_a_time:
            self.clock |= event._clock
            self.is_stuck |= event._stream.is_stuck
            _deliver(event._clock)

    def invalidate(self, action):
        self._captured = _Invalid()
        raise Violation(f"cudaErrorStreamCaptureUnsupported: {action} during a capture.")

    def wait_on_host(self, clock):
        if self.fault:
            raise CUDARuntimeError(self.fault)
        if self.capturer:
            self.invalidate("Waiting")
        if self.is_stuck:
            threading.Event().wait()
        with one_at_a_time:
            _deliver(clock)
            for stream, moment in clock.items():
                _seen_by_host[stream] = max(_seen_by_host[stream], moment)
            due = [check for moment, check in self.when_done if moment <= clock[self]]
            del self.when_done[: len(due)]
        for check in due:
            check()

    def synchronize(self):
        calls["synchronize"] += 1
        self.wait_on_host(self.clock)

    def query(self):
        return self.fault or (600 if self.is_stuck or self.arrivals else 0)

    @property
    def done(self):
        return self.query() == 0

    def begin_capture(self):
        self.check_device()
        if self in _default_streams.values() or self.capturer:
            raise RuntimeError("cannot capture on the default stream, or twice at once")
        calls["capture"] += 1
        self.capturer, self._captured = threading.current_thread(), []

    def end_capture(self):
        works, self.capturer, self._captured = self._captured, None, None
        if isinstance(works, _Invalid):
            raise CUDARuntimeError(901)
        return Graph(works)


def _deliver(clock):
    for stream, reached in clock.items():
        while stream.arrivals and stream.arrivals[0][0] <= reached:
            stream.arrivals.pop(0)[1]()


class _Invalid(list):
    pass


class Graph:
    """Its arguments are frozen, and it keeps no memory alive."""

    def __init__(self, works):
        self._works = works

    def launch(self, stream):
        forbid_during_capture("Launching a graph")
        calls["graph"] += 1
        for work in self._works:
            stream.queue(work)


class Event:
    """It is never done before the host waits for it, as on a GPU that lags behind."""

    def __init__(self, *, disable_timing=False):
        self.has_timing, self._stream = not disable_timing, None

    def record(self, stream):
        forbid_during_capture("Recording an event")
        stream.check_device()
        self._stream, self._clock = stream, stream.clock.copy()
        self.milliseconds = stream.milliseconds

    @property
    def done(self):
        return not self._stream or _seen_by_host[self._stream] >= self._clock[self._stream]

    def synchronize(self):
        if not self.done:
            calls["synchronize"] += 1
            self._stream.wait_on_host(self._clock)


def get_elapsed_time(start, end):
    """Each kernel counts as a millisecond; see `cuda.pathfinder.costs` for the libraries."""
    if not all(event.has_timing and event.done for event in (start, end)):
        raise CUDARuntimeError(600)
    return end.milliseconds - start.milliseconds


@atexit.register
def _report():
    target = os.environ.get("STANDIN_LAUNCHES")
    report = json.dumps(launches, indent=1, sort_keys=True)
    if target == "-":
        print(f"{launches.total()} launches: {report}")
    elif target:
        Path(target).write_text(report)
    for complaint in violations:
        print(f"Stand-in: {complaint}", file=sys.stderr)
