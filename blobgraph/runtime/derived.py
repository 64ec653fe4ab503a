"""Data that follows from steady inputs, such as packed weights. It is kept on their tensors."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from blobgraph.locks import fork_safe_lock
from blobgraph.runtime.builder import Derivation
from blobgraph.runtime.device import Region
from blobgraph.runtime.program import compile_steps
from blobgraph.runtime.steps import Buffer, Launch, Move, Storage, storages_of
from blobgraph.runtime.tensor import Tensor, allocate


@dataclass
class _Result:
    regions: list[Region]
    made_from: list[tuple[int, int]] | None = None
    lock: "threading.RLock" = field(default_factory=fork_safe_lock)


class Recipe:
    """A derivation, compiled. Equal recipes share their result, across shapes and across nets."""

    def __init__(self, derivation: Derivation, used_later: Collection[Storage]) -> None:
        self.sources, steps = derivation
        numbers = {storage: number for number, storage in enumerate(self.sources)}
        own = [s for step in steps for s in storages_of(step) if s not in numbers]
        own = list(dict.fromkeys(own))
        numbers.update((storage, len(self.sources) + at) for at, storage in enumerate(own))
        self.results = [storage for storage in own if storage in used_later]
        self.transients = [storage for storage in own if storage not in used_later]
        self.link = compile_steps(steps, lambda storage: storage, "")

        def canonical(argument: object) -> object:
            if not isinstance(argument, Buffer):
                return argument
            storage = argument.storage
            return numbers[storage], argument.offset, storage.nbytes, storage.device, storage.blob

        self.key = (
            *(numbers[storage] for storage in self.results),
            *(step.kernel if isinstance(step, Launch) else Move for step in steps),
            *(canonical(argument) for step in steps for argument in step.arguments),
        )


class Derived:
    """A recipe, applied to particular tensors."""

    def __init__(self, recipe: Recipe, tensors: Mapping[Storage, Tensor]) -> None:
        self._recipe = recipe
        self._sources = [tensors[storage] for storage in recipe.sources]
        cache = self._sources[0].derived
        if recipe.key not in cache:
            cache.setdefault(recipe.key, _Result([self._allocate(s) for s in recipe.results]))
        self._result: _Result = cache[recipe.key]
        self.regions = dict(zip(recipe.results, self._result.regions))

    def _allocate(self, storage: Storage) -> Region:
        return allocate(
            storage.device, storage.nbytes, f'preparing "{self._recipe.sources[0].blob}"'
        )

    def refresh(self) -> None:
        state = [(id(tensor), tensor.version) for tensor in self._sources]
        if state == self._result.made_from:
            return
        with self._result.lock:
            if state != self._result.made_from:
                self._result.made_from = None
                regions = {storage: self._allocate(storage) for storage in self._recipe.transients}
                regions |= {s: t.region for s, t in zip(self._recipe.sources, self._sources)}
                self._recipe.link((regions | self.regions).__getitem__)(1)
                self._result.made_from = state
