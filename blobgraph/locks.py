"""Locks that a forked child can use, whichever thread of its parent held them."""

import os
import threading
import weakref
from typing import Any

__all__ = ["fork_safe_lock"]

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def fork_safe_lock() -> "threading.RLock":
    """A re-entrant lock. What it guards must be usable when left half-way, as after Ctrl-C."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_abandoned_locks() -> None:
    """Only the forking thread lives on. The standard library frees its own locks the same way."""
    for lock in _locks:
        if not lock._is_owned():
            lock._at_fork_reinit()


os.register_at_fork(after_in_child=_free_abandoned_locks)
