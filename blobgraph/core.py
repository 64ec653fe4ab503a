"""Building nets: Net, blob references, operators and scopes."""

from blobgraph.graph.definitions import CreateOperator
from blobgraph.graph.net import Net
from blobgraph.graph.operator import IsOperator
from blobgraph.graph.reference import BlobReference, GradientSlice, ScopedBlobReference
from blobgraph.graph.scope import DeviceOption, DeviceScope, NameScope, ScopedName
from blobgraph.proto.dtypes import DataType

__all__ = [
    "BlobReference",
    "CreateOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "GradientSlice",
    "IsOperator",
    "NameScope",
    "Net",
    "ScopedBlobReference",
    "ScopedName",
]
