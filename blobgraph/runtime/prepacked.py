"""Prepacked weights: copies in the layout that a kernel reads best, cached on their tensors."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from blobgraph.backends.interface import Memory, Storage, allocate
from blobgraph.compiler.prepacking import Prepacker
from blobgraph.locks import fork_safe_lock
from blobgraph.runtime.tensor import Tensor
from blobgraph.sizes import Sizes

_MOST_CACHED = 8  # results of one weight; each value of a folded argument gives a new one


@dataclass
class _Result:
    memories: list[Memory]
    made_from: list[int] | None = None
    lock: "threading.RLock" = field(default_factory=fork_safe_lock)


def _cache_for(sources: Sequence[Tensor]) -> dict[object, Any]:
    """One for just these tensors, which lasts only while all of them do.

    Workspaces that share the first may each have their own of the others, and run at once.
    """
    cache = sources[0].prepacked
    for tensor in sources[1:]:
        cache = cache.setdefault(Tensor, WeakKeyDictionary()).setdefault(tensor, {})
    return cache


class PrepackedWeights:
    """A prepacker's results for particular tensors. `refresh` redoes them if those changed."""

    def __init__(
        self, prepacker: Prepacker, tensors: Mapping[Storage, Tensor], sizes: Sizes
    ) -> None:
        self._prepacker, self._sizes = prepacker, sizes
        self._sources = [tensors[storage] for storage in prepacker.sources]
        cache = _cache_for(self._sources)
        own = sizes(prepacker.key) if prepacker.is_variable else prepacker.key
        self._result: _Result = cache.get(own) or cache.setdefault(
            own, _Result([self._allocate(s) for s in prepacker.results])
        )
        for key in list(cache)[:-_MOST_CACHED]:
            cache.pop(key, None)
        self.memories = dict(zip(prepacker.results, self._result.memories))

    def _allocate(self, storage: Storage) -> Memory:
        return allocate(
            storage.device,
            self._sizes(storage.nbytes),
            f'preparing "{self._prepacker.sources[0].blob}"',
        )

    def refresh(self) -> None:
        state = [tensor.version for tensor in self._sources]
        if state == self._result.made_from:
            return
        with self._result.lock:
            if state != self._result.made_from:
                self._result.made_from = None
                memories = {
                    storage: self._allocate(storage) for storage in self._prepacker.transients
                }
                memories |= {s: t.memory for s, t in zip(self._prepacker.sources, self._sources)}
                self._prepacker.link((memories | self.memories).__getitem__, self._sizes)(1)
                self._result.made_from = state
