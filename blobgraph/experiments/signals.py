"""Putting off SIGTERM and Ctrl-C until the step has ended and a snapshot is written."""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import Any, NoReturn

_SIGNALS = signal.SIGINT, signal.SIGTERM
_ECHO_SECONDS = 1.0  # launchers pass on a signal that the terminal has already sent


class StopRequests:
    """Within this context, the first signal is only noted. A second Ctrl-C acts at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._time = 0.0
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> "StopRequests":
        if threading.current_thread() is threading.main_thread():
            self._earlier = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def obey(self) -> NoReturn:
        """End as the signal would have. Ranks that only heard of it end as on SIGTERM."""
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        raise SystemExit(128 + signal.SIGTERM)

    def _note(self, number: int, _: object) -> None:
        if self.signal is None:
            self.signal, self._time = number, time.monotonic()
            if number == signal.SIGINT:
                with suppress(OSError):  # not print, which the signal may have interrupted
                    os.write(2, b"\nSaving after this step. Ctrl-C again stops at once.\n")
        elif number == signal.SIGINT and time.monotonic() > self._time + _ECHO_SECONDS:
            raise KeyboardInterrupt
