"""The processes of one job, each of which trains on its own part of the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from blobgraph.graph.reference import BlobNames
from blobgraph.runtime.workspace import Workspace
from blobgraph.train.model import ModelHelper

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place among those of its job."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that writes files."""
        return self.rank == 0

    def allreduce_gradients(self, model: ModelHelper) -> None:
        """Let the model's net sum its parameters' gradients over all ranks."""

    def broadcast(self, blobs: BlobNames, workspace: Workspace | None = None) -> None:
        """Give every rank the first one's values of these blobs, now."""

    def mean(self, values: Sequence[float]) -> list[float]:
        """Each value's mean over all ranks."""
        return list(values)

    def from_first(self, find: Callable[[], T]) -> T:
        """What `find` returns on the first rank, which alone calls it."""
        return find()


@cache
def world() -> Ranks:
    """All processes of this job."""
    return Ranks()
