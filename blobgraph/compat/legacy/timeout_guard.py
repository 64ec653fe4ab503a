"""Ending a process that hangs."""

import faulthandler
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["CompleteInTimeOrDie", "EuthanizeIfNecessary"]

_GRACE_SECONDS = 10
_STDERR = 2


def _watch(timeout_secs: float) -> threading.Event:
    """Start a watch, which setting the returned event calls off."""
    done = threading.Event()

    def wait_and_end() -> None:
        if done.wait(timeout_secs):
            return
        os.write(_STDERR, f"Not done after {timeout_secs} s, so the process ends.\n".encode())
        faulthandler.dump_traceback(_STDERR)
        os.kill(os.getpid(), signal.SIGINT)
        if not done.wait(_GRACE_SECONDS):
            os._exit(1)

    threading.Thread(target=wait_and_end, name="timeout_guard", daemon=True).start()
    return done


@contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    """If the block takes longer, print all stacks and interrupt it; if that fails, exit."""
    done = _watch(timeout_secs)
    try:
        yield
    finally:
        done.set()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """End the process if it still runs after this time."""
    _watch(timeout_secs)
