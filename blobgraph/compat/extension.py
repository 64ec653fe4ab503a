"""`core.C` and `workspace.C`: the parts of Caffe2's extension module that programs reach for."""

from typing import Any

from blobgraph.backends.selection import NumCudaDevices
from blobgraph.compat import machine
from blobgraph.io.databases import Cursor, Mode, Transaction, create_db, registered_dbs
from blobgraph.runtime import workspace
from blobgraph.runtime.current import current, on_current

__all__ = [
    "Cursor",
    "Mode",
    "Transaction",
    "Workspace",
    "benchmark_net",
    "create_db",
    "get_cuda_version",
    "get_cudnn_version",
    "num_cuda_devices",
    "registered_dbs",
    "registered_operators",
]

benchmark_net = on_current(workspace.Workspace.BenchmarkNet)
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
