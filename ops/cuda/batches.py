"""Launches that do the work of many operators, such as the updates of all parameters.

A job joins a recent launch of the same kernel if it is independent of that launch and of all later
ones. It never moves ahead of an unbatched launch, which might refuse its input and end the run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from blobgraph.backends.cuda.source import Grid, Kernel
from blobgraph.backends.interface import Argument, Buffer, Device, Launch, Storage
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.steps import Step, flatten

_REACH = 6  # how many launches back a job may move


class Job(NamedTuple):
    """One operator's work. The C struct has these fields, with `first_block` for `blocks`."""

    inputs: tuple[Buffer | None, ...]
    outputs: tuple[Buffer | None, ...]
    settings: tuple[Any, ...]
    blocks: int


class Batched(NamedTuple):
    """A kernel whose parameter is an array of jobs; see batches.cuh."""

    kernel: Kernel
    capacity: int
    for_one: Kernel | None = None
    """A variant for a single job, which has fewer bytes of arguments to send."""

    def launch(self, b: Builder, *jobs: Job) -> None:
        """Add the jobs to launches. They may write different parts of one buffer."""
        touched = {x.storage for job in jobs for x in (*job.inputs, *job.outputs) if x}
        changed = {y.storage for job in jobs for y in job.outputs if y}
        changed |= {old for storage in changed for old in storage.may_reuse}
        batches = _latest_batches(b)
        candidates = [batch for batch in _passable(batches, touched, changed) if batch.kind is self]
        for job in jobs:
            fitting = (c for c in candidates if c.jobs < self.capacity and c.device is b.device)
            if (batch := next(fitting, None)) is None:
                batch = _Batch(self, b.steps, len(b.steps), b.device)
                b.launch(self.kernel, None)
                batches.append(batch)
                candidates.append(batch)
            batch.touched |= touched | changed
            batch.changed |= changed
            batch.add(job)


@dataclass
class _Batch:
    kind: Batched
    steps: list[Step]
    position: int
    """The index of its launch among the steps."""
    device: Device
    jobs: int = 0
    blocks: int = 0
    arguments: list[Argument] = field(default_factory=list)
    touched: set[Storage] = field(default_factory=set)
    changed: set[Storage] = field(default_factory=set)

    def add(self, job: Job) -> None:
        self.arguments += flatten((job.inputs, job.outputs, job.settings, self.blocks))
        self.jobs, self.blocks = self.jobs + 1, self.blocks + job.blocks
        kernel = (self.jobs == 1 and self.kind.for_one) or self.kind.kernel
        node = self.steps[self.position].node
        launch = Launch(self.device, kernel, Grid(self.blocks), tuple(self.arguments), node)
        self.steps[self.position] = launch


_batches: WeakKeyDictionary[Builder, list[_Batch]] = WeakKeyDictionary()


def _latest_batches(b: Builder) -> list[_Batch]:
    """The batches at the end of the builder's steps, with no other step after them."""
    batches = _batches.setdefault(b, [])
    if batches and (batches[-1].steps is not b.steps or batches[-1].position + 1 != len(b.steps)):
        batches.clear()
    del batches[:-_REACH]
    return batches


def _passable(
    batches: Sequence[_Batch], touched: set[Storage], changed: set[Storage]
) -> Sequence[_Batch]:
    """The batches after the last one that writes what a job uses, or uses what it writes."""
    for at in reversed(range(len(batches))):
        if not (
            touched.isdisjoint(batches[at].changed) and changed.isdisjoint(batches[at].touched)
        ):
            return batches[at + 1 :]
    return batches
