"""Locks that a forked child can use, whichever thread of its parent held them."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

__all__ = ["fork_safe_lock"]

T = TypeVar("T")

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()


def fork_safe_lock() -> "threading.RLock":
    """A re-entrant lock. What it guards must be usable when left half-way, as after Ctrl-C."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class cached_property(Generic[T]):
    """Before Python 3.12, that of `functools` computes under a lock, which a child never gets."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.func, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: object = None) -> T:
        value: Any = self
        if instance is not None:  # if threads race, all get the first result
            value = vars(instance).setdefault(self.func.__name__, self.func(instance))
        return cast(T, value)


def _free_abandoned_locks() -> None:
    """Only the forking thread lives on. The standard library frees its own locks the same way."""
    for lock in _locks:
        if not lock._is_owned():
            lock._at_fork_reinit()


os.register_at_fork(after_in_child=_free_abandoned_locks)
