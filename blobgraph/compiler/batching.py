"""Rearranging the steps of a device that queues its launches, so that they cost less.

Independent *jobs* with the same generated kernel, such as the updates of all parameters, share a
launch. Checks move as far up as they can, because the host waits for the last of them.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from blobgraph.backends.interface import (
    Buffer,
    Device,
    Launch,
    QueuingDevice,
    Storage,
    storages_of,
)
from blobgraph.backends.loops import Nest
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access, Kernel, Statement
from blobgraph.compiler.steps import Move, Step
from blobgraph.sizes import sizing

_LARGEST_JOB = 1 << 22  # elements; a larger one gains nothing, and would hold its memory longer
_LARGEST_COPY = 1 << 16  # bytes; a larger one may turn out to be in place, and then costs nothing


def batch_launches(steps: Sequence[Step]) -> list[Step]:
    """The steps' storages must not share memory yet, so this comes before the memory plan."""
    steps = _small_uploads_first(steps)
    runs = [(device, list(run)) for device, run in itertools.groupby(steps, _device_of)]
    if any(isinstance(device, QueuingDevice) for device, _ in runs):
        _narrow_reuse(steps)
    result: list[Step] = []
    for device, run in runs:
        result += _Queue(device, run).steps() if isinstance(device, QueuingDevice) else run
    return result


def _small_uploads_first(steps: Sequence[Step]) -> list[Step]:
    """Send labels and the like in advance, since a copy between two launches cuts their graph."""
    uploads: list[Step] = []
    others: list[Step] = []
    in_use: set[Storage] = set()
    for step in steps:
        is_early = (
            isinstance(step, Move)
            and _device_of(step) is None
            and isinstance((target := step.arguments[1].storage).device, QueuingDevice)
            and not target.may_reuse
            and in_use.isdisjoint(storages_of(step))
            and step.nbytes <= _LARGEST_COPY
        )
        (uploads if is_early else others).append(step)
        in_use.update(storages_of(step))
    return uploads + others


def _device_of(step: Step) -> Device | None:
    if isinstance(step, Move):
        source, target = (storage.device for storage in storages_of(step))
        return source if source is target else None
    return step.device if isinstance(step, Launch) else None


def _narrow_reuse(steps: Sequence[Step]) -> None:
    """Let only a storage's last reader overwrite it, so that the others may share a launch."""
    last = {storage: at for at, step in enumerate(steps) for storage in storages_of(step)}
    for at, step in enumerate(steps):
        for new in storages_of(step):
            new.may_reuse = tuple(old for old in new.may_reuse if last.get(old, at) <= at)


def _accessed(nest: Nest, action: str) -> set[Storage]:
    instructions = nest.program.instructions
    return {nest.accesses[i.slot][0].storage for i in instructions if i.name == action}


def _unit(*byte_counts: int) -> int:
    return int(sizing(math.gcd)(4, *byte_counts))


def _as_nest(move: Move) -> Nest | None:
    """For a small copy that is not meant to be in place."""
    source, target = move.arguments
    is_update = source.storage.blob == target.storage.blob and target.storage.may_reuse
    if is_update or not 0 < move.nbytes <= _LARGEST_COPY:
        return None
    unit = np.dtype(f"u{_unit(move.nbytes, source.offset, target.offset)}")
    runs = joined([(move.nbytes // unit.itemsize, 1)])
    ends = (Access(Buffer(end.storage, unit, end.offset), runs) for end in move.arguments)
    return Kernel(Statement.copy(*ends)).nest()


class _Queue:
    """Consecutive steps on one device, in batches. A step's place is the number of its batch."""

    def __init__(self, device: QueuingDevice, steps: Iterable[Step]) -> None:
        self._device = device
        self._batches: list[list[tuple[Step, Nest | None]]] = [[]]
        self._checks: dict[int, dict[Any, Launch]] = defaultdict(dict)
        """Those that follow each batch. Equal checks in one place are done once."""
        self._open: dict[Any, list[int]] = defaultdict(list)
        """For each kernel, the places of the batches that can take more jobs."""
        self._last_read: dict[Storage, int] = defaultdict(int)
        self._last_write: dict[Storage, int] = defaultdict(int)
        self._last_to_refuse = self._last_by_hand = 0
        for step in steps:
            if isinstance(step, Launch):
                self._add_launch(step)
            elif isinstance(step, Move):
                self._add_move(step)

    def _add_move(self, move: Move) -> None:
        nest = _as_nest(move)
        if nest and self._device.can_generate(nest.size):
            self._add_job(move, nest, self._device.generate(nest).kernel)
        else:
            source, target = storages_of(move)
            self._put(move, None, len(self._batches), [source], [target])

    def _add_launch(self, launch: Launch) -> None:
        nest, can_refuse = launch.nest, self._device.can_refuse(launch)
        if nest and not can_refuse:
            self._add_job(launch, nest, launch.kernel)
        elif nest and not _accessed(nest, "store"):
            self._add_check(launch)
        else:  # it may write any of its arguments
            self._last_by_hand = place = len(self._batches)
            self._last_to_refuse = place if can_refuse else self._last_to_refuse
            self._put(launch, None, place, (), storages_of(launch))

    def _add_check(self, launch: Launch) -> None:
        """Checks keep their order, so that the first bad value is the one reported."""
        place = max([self._last_to_refuse, *(self._last_write[s] for s in storages_of(launch))])
        self._checks[place].setdefault((launch.kernel, launch.arguments), launch)
        self._last_to_refuse = place

    def _add_job(self, step: Step, nest: Nest, kernel: Any) -> None:
        """It passes no check, and nothing that it would race with.

        It passes a hand-written launch only if it reads nothing but inputs, as does the rounding of
        a layer's weights.
        """
        reads, results = _accessed(nest, "load"), _accessed(nest, "store")
        writes = results.union(*(storage.may_reuse for storage in results))
        # Traced operators write each element once, so the parts of a Concat are independent.
        fresh = results if step.node and step.node.formula else set()
        is_of_inputs = reads and not any(self._last_write[storage] for storage in reads)
        after = max(
            0 if is_of_inputs else self._last_by_hand,
            self._last_to_refuse,
            *(self._last_write[storage] for storage in reads | (writes - fresh)),
            *(self._last_read[storage] for storage in writes),
        )
        place = end = len(self._batches)
        if nest.size <= _LARGEST_JOB:
            later = itertools.takewhile(lambda at: at > after, reversed(self._open[kernel]))
            if (place := min(later, default=end)) == end:
                self._open[kernel].append(place)
        self._put(step, nest, place, reads, writes)

    def _put(
        self,
        step: Step,
        nest: Nest | None,
        place: int,
        reads: Iterable[Storage],
        writes: Iterable[Storage],
    ) -> None:
        if place == len(self._batches):
            self._batches.append([])
        self._batches[place].append((step, nest))
        for last, storages in ((self._last_read, reads), (self._last_write, writes)):
            for storage in storages:
                last[storage] = max(last[storage], place)

    def steps(self) -> Iterator[Step]:
        for place, batch in enumerate(self._batches):
            if len(batch) > 1:
                launches = self._device.generate_together([nest for _, nest in batch if nest])
                yield from (launch._replace(node=batch[0][0].node) for launch in launches)
            else:
                yield from (step for step, _ in batch)
            yield from self._checks[place].values()
