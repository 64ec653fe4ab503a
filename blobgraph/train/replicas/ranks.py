"""The processes of one job, each of which trains on its own part of the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from blobgraph.backends.distributed.peers import peers
from blobgraph.errors import Error
from blobgraph.graph.reference import BlobNames, as_list, blob_name
from blobgraph.proto.caffe2_pb2 import OperatorDef
from blobgraph.runtime.current import current
from blobgraph.runtime.workspace import Workspace
from blobgraph.train.model import ModelHelper
from blobgraph.train.replicas.buckets import BUCKET_BYTES, sum_gradients

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place in its job. All ranks must call the same methods in the same order."""

    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        """Whether this is the rank that writes files."""
        return self.rank == 0

    def allreduce_gradients(self, model: ModelHelper, bucket_bytes: int = BUCKET_BYTES) -> None:
        """Let the model's net sum its parameters' gradients over all ranks.

        Call it between AddGradientOperators and the optimizer. A single process adds nothing.
        """
        if self.size > 1:
            sum_gradients(model, list(model.param_to_grad), bucket_bytes)

    def broadcast(self, blobs: BlobNames, workspace: Workspace | None = None) -> None:
        """Give every rank the first one's values of these blobs, now."""
        names = sorted(set(map(blob_name, as_list(blobs))))
        if self.size > 1 and names:
            operator = OperatorDef(type="Broadcast", input=names, output=names)
            (workspace or current()).RunOperatorOnce(operator)

    def mean(self, values: Sequence[float]) -> list[float]:
        """Each value's mean over all ranks."""
        totals = np.array(values, np.float64)
        if others := peers():
            purpose = f"a mean of {totals.size} values"
            others.link.finish(others.link.begin_sum(purpose, totals))
        return list((totals / self.size).tolist())

    def from_first(self, find: Callable[[], T]) -> T:
        """What `find` returns on the first rank, which alone calls it. All raise its `Error`."""
        if not (others := peers()):
            return find()
        purpose = "a result of the first rank"
        try:
            outcome = (find(), None) if self.is_first else None
        except Error as error:
            others.link.share(purpose, (None, str(error)))
            raise
        result: T
        result, complaint = others.link.share(purpose, outcome)
        if complaint is not None:
            raise Error(complaint)
        return result


def world() -> Ranks:
    """The job that mpiexec or srun has started, or else this process alone.

    Call it first of all. It divides a machine's cores, and only from then on does a rank that
    fails end the job.
    """
    others = peers()
    return Ranks(others.link.rank, others.link.size) if others else Ranks()
