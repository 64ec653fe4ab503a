"""What was made for sizes that may come back, such as a CUDA graph for each size of picture."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from blobgraph.backends.interface import Memory
from blobgraph.sizes import Sizes

T = TypeVar("T")

_MOST = 64


class BySizes(Generic[T]):
    """It forgets everything when the memory is another, and does not keep that memory alive."""

    def __init__(self) -> None:
        self._addresses: list[int] = []
        self._allocations: list[weakref.ref[Any]] = []
        self._made: dict[tuple[int, ...], T] = {}

    def get(self, memory: Sequence[Memory], sizes: Sizes, make: Callable[[], T]) -> T:
        addresses = [each.address for each in memory]
        if addresses != self._addresses or any(each() is None for each in self._allocations):
            self._made.clear()
            self._allocations = [weakref.ref(each.allocation) for each in memory]
            self._addresses = addresses
        # The variables are among the integers, and all else follows from them.
        key = tuple(value for value in sizes.values if type(value) is int)
        self._made[key] = made = self._made.pop(key, None) or make()
        if len(self._made) > _MOST:
            del self._made[next(iter(self._made))]
        return made
