"""Settings that hold within a `with` block, for code that is not handed them."""

import threading
from collections import defaultdict
from contextlib import ContextDecorator
from typing import Any

from blobgraph.errors import Error, require

__all__ = ["DefaultManaged", "Managed"]


class _NoContext(Error, AssertionError):
    """Also an AssertionError, which is what programs written for Caffe2 catch."""


class _Active(threading.local):
    def __init__(self) -> None:
        self.entered: dict[type, list[Any]] = defaultdict(list)
        self.defaults: dict[type, Any] = {}


_active = _Active()


class Managed(ContextDecorator):
    """Subclass this. An instance is current for its thread in a `with` block, or as a decorator."""

    @classmethod
    def current(cls, value: Any = None, required: bool = True) -> Any:
        """`value` if it is given, and else the innermost instance of this class or a subclass."""
        if value is not None:
            require(isinstance(value, cls), f"Expected a {cls.__name__}, but got {value!r:.80}.")
            return value
        if entered := _active.entered[cls]:
            return entered[-1]
        return cls._outside_any_block() if required else None

    @classmethod
    def _outside_any_block(cls) -> Any:
        raise _NoContext(f"This must stand within `with {cls.__name__}(...):`.")

    def __enter__(self) -> Any:
        for kind in type(self).__mro__:
            _active.entered[kind].append(self)
        return self

    def __exit__(self, *_: object) -> None:
        for kind in type(self).__mro__:
            _active.entered[kind].pop()


class DefaultManaged(Managed):
    """Outside any block, `current` gives the thread's own instance, made without arguments."""

    @classmethod
    def _outside_any_block(cls) -> Any:
        if cls not in _active.defaults:
            _active.defaults[cls] = cls()
        return _active.defaults[cls]
