"""Caps under which a test's own mistakes, and the engine's, cannot harm the machine."""

import resource
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

_STATM = Path("/proc/self/statm")

needs_linux = pytest.mark.skipif(not _STATM.exists(), reason="needs Linux to measure memory")


class Hang(BaseException):
    """No Exception, which the engine would turn into its own."""


@contextmanager
def capped_memory(more_bytes):
    before = resource.getrlimit(resource.RLIMIT_AS)
    cap = int(_STATM.read_text().split()[0]) * resource.getpagesize() + more_bytes
    resource.setrlimit(resource.RLIMIT_AS, (min(cap, before[1] % 2**64), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


@contextmanager
def capped_time(seconds):
    """Ends a hang. It counts the process's own CPU time, so a busy machine does not matter."""

    def stop(*_):
        raise Hang

    before = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
