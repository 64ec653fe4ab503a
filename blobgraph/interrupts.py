"""Putting off Ctrl-C during work that cannot be left half done."""

import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A Ctrl-C within this context takes effect at its end."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda *arguments: received.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(*received[0])


def import_whole(module: str) -> ModuleType:
    """Import a module on first use. Many libraries stay broken after half an import."""
    if module in sys.modules:
        return importlib.import_module(module)
    with uninterrupted():
        return importlib.import_module(module)
