"""Given tensors of narrow integers, as exported init nets have them."""

import math

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import Array, DType, Shape
from blobgraph.ops.fills import Fill, GivenTensorFill
from blobgraph.proto.caffe2_pb2 import TensorProto


class GivenTensorInt16Fill(GivenTensorFill):
    """An int16 tensor of the listed `values`."""

    default_type = TensorProto.INT16


class GivenTensorByteStringToUInt8Fill(Fill):
    """A uint8 tensor of the bytes of `values`, which lists one string."""

    values: tuple[bytes, ...]

    def element_type(self) -> DType:
        return np.dtype(np.uint8)

    def values_for(self, shape: Shape) -> Array:
        require(len(self.values) == 1, f"`values` must list one string, not {len(self.values)}.")
        size, given = math.prod(shape), len(self.values[0])
        require(given == size, f"The shape {list(shape)} needs {size} bytes, not {given}.")
        return np.frombuffer(self.values[0], np.uint8).reshape(shape)
