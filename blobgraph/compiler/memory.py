"""Deciding where each storage lies: in a blob's own tensor, or in an arena shared by lifetime."""

import bisect
import math
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from blobgraph.backends.interface import Device, Launch, Storage, storages_of
from blobgraph.compiler.steps import Step, windows_of
from blobgraph.sizes import Size, Sizes, example

_GROWTH = 1.125  # so that sizes that keep growing seldom need new places
_GAPS_TRIED = 256  # keeps the search short when an arena has thousands of gaps

Capacities: TypeAlias = Mapping[int, int]
"""The bytes that there is room for, for the slot of each variable size."""


def has_room(capacities: Capacities, sizes: Sizes) -> bool:
    return all(map(operator.le, map(sizes.values.__getitem__, capacities), capacities.values()))


class MemoryPlan:
    """Lets storages share memory where a step works in place, and packs the rest into arenas.

    `inputs` and `outputs` are the storages that must be blobs' tensors before and after the steps.
    Constants and the storages in `elsewhere` get their memory from the caller too.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        inputs: Mapping[str, Storage],
        outputs: Mapping[str, Storage],
        elsewhere: frozenset[Storage] = frozenset(),
    ) -> None:
        elsewhere = elsewhere.union(windows_of(steps))
        self._inputs, self._elsewhere = inputs, elsewhere
        self._first: dict[Storage, float] = dict.fromkeys(inputs.values(), -1)
        self._last: dict[Storage, float] = dict(self._first)
        for at, step in enumerate(steps):
            for storage in storages_of(step):
                self._first.setdefault(storage, at)
                self._last[storage] = at
        self._last.update(dict.fromkeys(outputs.values(), math.inf))
        for launch in (step for step in steps if isinstance(step, Launch)):
            self._last.update(dict.fromkeys(launch.device.inputs_to_keep(launch), math.inf))
        self.owners: dict[Storage, Storage] = {}
        self._overwritten_at: dict[Storage, float] = {}
        for storage in self._first:
            for old in map(self.owner, storage.may_reuse):
                if self._can_reuse(storage, old):
                    self._move_into(storage, old)
                    break

        self.write_backs: list[tuple[Storage, Storage]] = []
        """Results to copy into their input's tensor at the end, as that was still being read."""
        self.results = {name: self._storage_for(name, storage) for name, storage in outputs.items()}
        self._timelines = self._lifetimes({*inputs.values(), *self.results.values(), *elsewhere})
        packed = (storage for events in self._timelines.values() for _, _, storage in events)
        counts: dict[Storage, Any] = {storage: storage.nbytes for storage in packed}
        self._slots = {s: count.slot() for s, count in counts.items() if type(count) is Size}
        self._pack({slot: example(storage.nbytes) for storage, slot in self._slots.items()})

    def make_room(self, sizes: Sizes) -> Capacities:
        """Pack the arenas again if a storage has outgrown its place. Says what now fits."""
        if not has_room(self._capacities, sizes):
            grown = {slot: int(sizes.values[slot] * _GROWTH) for slot in self._capacities}
            self._pack({slot: max(grown[slot], old) for slot, old in self._capacities.items()})
        return self._capacities

    def owner(self, storage: Storage) -> Storage:
        """The storage whose memory this one uses, which is often itself."""
        return self.owners.get(storage, storage)

    def _can_reuse(self, new: Storage, old: Storage) -> bool:
        at = self._first[new]
        if old in self._elsewhere or old.constant is not None or old.nbytes != new.nbytes:
            return False
        if self._last.get(old, math.inf) > at or self._overwritten_at.get(old) == at:
            return False
        if old is self._inputs.get(old.blob or ""):  # a blob's tensor only ever holds that blob
            return (new.blob, new.form) == (old.blob, old.form)
        return new.blob not in self._inputs

    def _move_into(self, new: Storage, old: Storage) -> None:
        self.owners[new], self._last[old] = old, self._last[new]
        self._overwritten_at[old] = self._first[new]

    def _storage_for(self, name: str, result: Storage) -> Storage:
        """An updated input keeps its tensor, so that the steps can run again unchanged."""
        old = self._inputs.get(name)
        if old is None or old.form != result.form or self.owner(result) is old:
            return self.owner(result)
        if self._last[old] < self._first[result]:
            self._move_into(result, old)
        else:
            self.write_backs.append((result, old))
        return old

    def _lifetimes(self, owned: set[Storage]) -> dict[Device, list[tuple[float, bool, Storage]]]:
        """For each arena, the start and the end of each of its storages, in order."""
        events: dict[Device, list[tuple[float, bool, Storage]]] = defaultdict(list)
        for storage, first in self._first.items():
            if storage not in owned and storage not in self.owners and storage.constant is None:
                events[storage.device] += [
                    (first, False, storage),
                    (self._last[storage], True, storage),
                ]
        return {device: sorted(own, key=lambda event: event[:2]) for device, own in events.items()}

    def _pack(self, capacities: Capacities) -> None:
        offsets: dict[Storage, int] = {}
        arena_sizes: dict[Device, int] = {}
        for device, timeline in self._timelines.items():
            arena, alignment = _Arena(), device.alignment
            for _, is_end, storage in timeline:
                slot = self._slots.get(storage)
                nbytes = storage.nbytes if slot is None else capacities[slot]
                padded = -(-max(nbytes, 1) // alignment) * alignment
                if is_end:
                    arena.give_back(offsets[storage], padded)
                else:
                    offsets[storage] = arena.take(padded)
            arena_sizes[device] = arena.size
        self.offsets, self.arena_sizes, self._capacities = offsets, arena_sizes, capacities


class _Arena:
    """Hands out the smallest gap that fits, and grows when none does."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # (start, end), in order and never adjacent

    def take(self, nbytes: int) -> int:
        fitting = [gap for gap in self._gaps[-_GAPS_TRIED:] if gap[1] - gap[0] >= nbytes]
        if not fitting:
            ends_in_gap = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if ends_in_gap else self.size
            self.size = start + nbytes
            return start
        start, end = min(fitting, key=lambda gap: gap[1] - gap[0])
        at = bisect.bisect_left(self._gaps, (start, end))
        self._gaps[at : at + 1] = [(start + nbytes, end)] if start + nbytes < end else []
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        end, at = start + nbytes, bisect.bisect(self._gaps, (start, start))
        if at < len(self._gaps) and self._gaps[at][0] == end:
            end = self._gaps.pop(at)[1]
        if at and self._gaps[at - 1][1] == start:
            at -= 1
            start = self._gaps.pop(at)[0]
        self._gaps.insert(at, (start, end))
