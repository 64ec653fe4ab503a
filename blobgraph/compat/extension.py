"""`core.C` and `workspace.C`: the parts of Caffe2's extension module that programs reach for."""

from typing import Any

from blobgraph.backends.selection import NumCudaDevices
from blobgraph.compat import machine, workspaces
from blobgraph.io.databases import Cursor, Mode, Transaction, create_db, registered_dbs
from blobgraph.runtime import workspace
from blobgraph.runtime.current import current, on_current
from blobgraph.runtime.handles import BlobHandles

__all__ = [
    "Cursor",
    "Mode",
    "Transaction",
    "Workspace",
    "benchmark_net",
    "blobs",
    "create_blob",
    "create_db",
    "deserialize_blob",
    "feed_blob",
    "fetch_blob",
    "get_cuda_version",
    "get_cudnn_version",
    "has_blob",
    "nets",
    "num_cuda_devices",
    "registered_dbs",
    "registered_operators",
    "reset_workspace",
    "run_net_once",
    "run_operator_once",
    "run_plan",
    "serialize_blob",
]

benchmark_net = on_current(workspace.Workspace.BenchmarkNet)
blobs = on_current(workspace.Workspace.Blobs)
create_blob = on_current(workspace.Workspace.CreateBlob)
feed_blob = on_current(workspace.Workspace.FeedBlob)
fetch_blob = on_current(workspace.Workspace.FetchBlob)
has_blob = on_current(workspace.Workspace.HasBlob)
nets = on_current(workspace.Workspace.Nets)
reset_workspace = on_current(workspace.Workspace.ResetWorkspace)
run_net_once = on_current(workspace.Workspace.RunNetOnce)
run_operator_once = on_current(workspace.Workspace.RunOperatorOnce)
run_plan = on_current(workspace.Workspace.RunPlan)
deserialize_blob = workspaces.DeserializeBlob
serialize_blob = workspaces.SerializeBlob
get_cuda_version = machine.GetCUDAVersion
get_cudnn_version = machine.GetCuDNNVersion
num_cuda_devices = NumCudaDevices
registered_operators = machine.RegisteredOperators


class _Current:
    def __get__(self, instance: Any, owner: Any) -> workspace.Workspace:
        return current()


class Workspace(workspace.Workspace):
    """A workspace that also sees the blobs of `parent`. `Workspace.current` is the current one."""

    current = _Current()

    def __init__(self, parent: workspace.Workspace | None = None) -> None:
        super().__init__(parent.root_folder if parent else ".", parent)

    @property
    def blobs(self) -> BlobHandles:
        return BlobHandles(self, workspaces.StorableBlob)
