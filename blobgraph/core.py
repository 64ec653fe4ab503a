"""Building nets: Net, blob references, operators and scopes."""

from blobgraph.compat import extension as C
from blobgraph.compat.loose_operators import CreatePythonOperator, GradientRegistry
from blobgraph.compat.machine import GetGlobalInitArgs, GlobalInit, IsOperatorWithEngine
from blobgraph.compat.transfers import (
    InferBlobDevices,
    InferOpBlobDevices,
    InferOpBlobDevicesAsDict,
    InjectCrossDeviceCopies,
    InjectDeviceCopiesAmongNets,
    InjectDeviceCopiesAmongNetsWithoutB2D,
    device_option_equal,
)
from blobgraph.graph.dataflow import (
    get_op_ids_in_path,
    get_output_producers,
    get_ssa,
    get_undefined_blobs,
)
from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.execution import (
    ExecutionStep,
    Plan,
    execution_step,
    scoped_execution_step,
    to_execution_step,
)
from blobgraph.graph.net import Net
from blobgraph.graph.operator import IsOperator
from blobgraph.graph.reference import BlobReference, GradientSlice, ScopedBlobReference
from blobgraph.graph.scope import DeviceOption, DeviceScope, IsGPUDeviceType, NameScope, ScopedName
from blobgraph.proto import caffe2_pb2 as caffe2_pb2  # programs reach it through this module
from blobgraph.proto.dtypes import DataType

__all__ = [
    "BlobReference",
    "C",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GetGlobalInitArgs",
    "GlobalInit",
    "GradientRegistry",
    "GradientSlice",
    "InferBlobDevices",
    "InferOpBlobDevices",
    "InferOpBlobDevicesAsDict",
    "InjectCrossDeviceCopies",
    "InjectDeviceCopiesAmongNets",
    "InjectDeviceCopiesAmongNetsWithoutB2D",
    "IsGPUDeviceType",
    "IsOperator",
    "IsOperatorWithEngine",
    "NameScope",
    "Net",
    "Plan",
    "ScopedBlobReference",
    "ScopedName",
    "device_option_equal",
    "execution_step",
    "get_op_ids_in_path",
    "get_output_producers",
    "get_ssa",
    "get_undefined_blobs",
    "scoped_execution_step",
    "to_execution_step",
]
