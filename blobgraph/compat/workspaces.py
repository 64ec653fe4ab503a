"""Rarer things that Caffe2's programs do with the current workspace."""

import threading

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.execution import ExecutionStep, Plan
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.spec import Int8Tensor
from blobgraph.io.blobs import from_records, to_records
from blobgraph.proto.caffe2_pb2 import BlobProto, NetDef, OperatorDef, PlanDef
from blobgraph.proto.reading import as_message
from blobgraph.runtime.current import current
from blobgraph.runtime.handles import BlobHandle


class StorableBlob(BlobHandle):
    """A blob as an object, which also turns into the bytes of a BlobProto and back."""

    def serialize(self, name: str) -> bytes:
        # The name only labels the message, so it need not suit a database's keys.
        ((_, content),) = to_records("blob", self._workspace.blob(self._name).read(), 0)
        proto = BlobProto.FromString(content)
        proto.name = name
        if proto.HasField("tensor"):
            proto.tensor.name = name
        if proto.HasField("qtensor"):
            proto.qtensor.name = name
        return proto.SerializeToString()

    def deserialize(self, content: bytes) -> None:
        value = from_records([(self._name, content)])[self._name]
        self._workspace.blob(self._name, create=True).store(value, None)


def SerializeBlob(name: BlobName) -> bytes:
    """A blob as the bytes of a BlobProto."""
    return StorableBlob(current(), blob_name(name)).serialize(blob_name(name))


def DeserializeBlob(name: BlobName, content: bytes) -> None:
    """Fill a blob from the bytes of a BlobProto."""
    StorableBlob(current(), blob_name(name)).deserialize(content)


def GetBlobSizeBytes(name: BlobName) -> int:
    """The size of a tensor's elements, together with the lengths of any strings."""
    value = current().FetchBlob(name)
    value = value.data if isinstance(value, Int8Tensor) else value
    require(isinstance(value, np.ndarray), f'Blob "{blob_name(name)}" holds no tensor.')
    return int(value.nbytes + (sum(map(len, value.flat)) if value.dtype == object else 0))


def RunOperatorMultiple(operator: OperatorDef | bytes, num_runs: int) -> bool:
    """Run one operator that often."""
    current().compile(NetDef(op=[as_message(OperatorDef, operator)])).run(num_runs)
    return True


class BackgroundPlan:
    """A plan that runs in a thread of its own, which prints the error if it fails."""

    def __init__(self, plan: Plan | ExecutionStep | PlanDef | bytes) -> None:
        self._has_succeeded, workspace = False, current()

        def run() -> None:
            self._has_succeeded = workspace.RunPlan(plan)

        self._thread = threading.Thread(target=run, name="blobgraph-plan", daemon=True)
        self._thread.start()

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def is_succeeded(self) -> bool:
        """Wait for the end, and tell whether the plan came to it without an error."""
        self._thread.join()
        return self._has_succeeded


def RunPlanInBackground(plan_or_step: Plan | ExecutionStep | PlanDef | bytes) -> BackgroundPlan:
    """Start a plan. The result has `is_done()` and `is_succeeded()`."""
    return BackgroundPlan(plan_or_step)
