"""Feeding, running and fetching. These functions act on the current `Workspace`."""

from blobgraph.backends.selection import NumCudaDevices
from blobgraph.compat import extension as C
from blobgraph.compat.immediate import (
    FeedImmediate,
    FetchImmediate,
    ImmediateBlobs,
    IsImmediate,
    StartImmediate,
    StopImmediate,
)
from blobgraph.compat.machine import (
    GetCUDAVersion,
    GetCuDNNVersion,
    GlobalInit,
    RegisteredOperators,
    has_gpu,
)
from blobgraph.compat.workspaces import (
    DeserializeBlob,
    GetBlobSizeBytes,
    RunOperatorMultiple,
    RunPlanInBackground,
    SerializeBlob,
)
from blobgraph.graph.scope import CurrentNameScope as GetNameScope
from blobgraph.graph.spec import Int8Tensor
from blobgraph.proto import caffe2_pb2 as caffe2_pb2  # programs reach it through this module
from blobgraph.proto.caffe2_pb2 import CUDA as GpuDeviceType
from blobgraph.runtime.current import (
    CurrentBlobs,
    CurrentWorkspace,
    SwitchWorkspace,
    WorkspaceGuard,
    Workspaces,
    on_current,
)
from blobgraph.runtime.numerics import StopAtNaN
from blobgraph.runtime.predictor import Predictor
from blobgraph.runtime.workspace import StringifyProto, Workspace, net_name

__all__ = [
    "BenchmarkNet",
    "Blobs",
    "C",
    "CreateBlob",
    "CreateNet",
    "CurrentWorkspace",
    "DeserializeBlob",
    "ExplainNet",
    "FeedBlob",
    "FeedImmediate",
    "FetchBlob",
    "FetchBlobs",
    "FetchCupy",
    "FetchImmediate",
    "FetchInt8Blob",
    "FetchInt8BlobRealVal",
    "GetBlobSizeBytes",
    "GetCUDAVersion",
    "GetCuDNNVersion",
    "GetNameScope",
    "GetNetName",
    "GlobalInit",
    "GpuDeviceType",
    "HasBlob",
    "ImmediateBlobs",
    "InferShapesAndTypes",
    "Int8Tensor",
    "IsImmediate",
    "Nets",
    "NumCudaDevices",
    "NumGpuDevices",
    "Predictor",
    "ProfileNet",
    "RegisteredOperators",
    "ResetBlob",
    "ResetWorkspace",
    "RootFolder",
    "RunNet",
    "RunNetOnce",
    "RunOperatorMultiple",
    "RunOperatorOnce",
    "RunOperatorsOnce",
    "RunPlan",
    "RunPlanInBackground",
    "SerializeBlob",
    "StartImmediate",
    "StopAtNaN",
    "StopImmediate",
    "StringifyProto",
    "SwitchWorkspace",
    "Workspace",
    "WorkspaceGuard",
    "Workspaces",
    "blobs",
    "has_hip_support",
]

BenchmarkNet = on_current(Workspace.BenchmarkNet)
Blobs = on_current(Workspace.Blobs)
CreateBlob = on_current(Workspace.CreateBlob)
CreateNet = on_current(Workspace.CreateNet)
ExplainNet = on_current(Workspace.ExplainNet)
FeedBlob = on_current(Workspace.FeedBlob)
FetchBlob = on_current(Workspace.FetchBlob)
FetchBlobs = on_current(Workspace.FetchBlobs)
FetchCupy = on_current(Workspace.FetchCupy)
FetchInt8Blob = on_current(Workspace.FetchInt8Blob)
FetchInt8BlobRealVal = on_current(Workspace.FetchInt8BlobRealVal)
HasBlob = on_current(Workspace.HasBlob)
Nets = on_current(Workspace.Nets)
ProfileNet = on_current(Workspace.ProfileNet)
ResetWorkspace = on_current(Workspace.ResetWorkspace)
RunNet = on_current(Workspace.RunNet)
RunNetOnce = on_current(Workspace.RunNetOnce)
RunOperatorOnce = on_current(Workspace.RunOperatorOnce)
RunOperatorsOnce = on_current(Workspace.RunOperatorsOnce)
InferShapesAndTypes = on_current(Workspace.InferShapesAndTypes)
ResetBlob = on_current(Workspace.ResetBlob)
RootFolder = on_current(Workspace.RootFolder)
RunPlan = on_current(Workspace.RunPlan)

GetNetName = net_name
NumGpuDevices = NumCudaDevices
blobs = CurrentBlobs()
has_hip_support = False


def __getattr__(name: str) -> bool:
    """Finding out about GPUs is slow, so these two flags wait until they are asked for."""
    if name in ("has_cuda_support", "has_gpu_support"):
        return has_gpu()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
