"""Arrays to and from `TensorProto` messages."""

import math
from typing import Any

import numpy as np

from blobgraph.errors import Error, require
from blobgraph.proto.caffe2_pb2 import TensorProto
from blobgraph.proto.dtypes import DATA_TYPES, TENSOR_TYPES, bfloat16, is_half, to_dtype
from blobgraph.proto.wire import append_numbers, read_numbers

_Array = np.ndarray[Any, Any]

# All other numbers, and the bits of float16 and bfloat16, go in int32_data.
_FIELDS = {"float32": "float_data", "float64": "double_data", "int64": "int64_data"}


def from_bfloat16(data: bytes | memoryview, keep_bfloat16: bool = False) -> _Array:
    """Floats from their upper two bytes. As float32, they need no extra package."""
    bits = np.frombuffer(data, "<u2", len(data) // 2)
    if keep_bfloat16:
        return bits.astype(np.uint16).view(bfloat16())
    return (bits.astype(np.uint32) << 16).view(np.float32)


def _to_bfloat16(values: _Array) -> bytes:
    bits = np.where(np.isnan(values), np.float32("nan"), values).view(np.uint32)
    return ((bits + np.uint32(0x8000)) >> 16).astype("<u2").tobytes()


def flat_values(tensor: TensorProto) -> _Array:
    """The values that the message holds, whatever its dimensions say. They may be read-only."""
    if tensor.data_type == TensorProto.UNDEFINED:  # a tensor that was never written
        return np.zeros(0, np.float32)
    if tensor.data_type not in TENSOR_TYPES:
        raise Error(f"Tensors of {TensorProto.DataType.Name(tensor.data_type)} are not supported.")
    dtype = to_dtype(tensor.data_type)
    if dtype.hasobject:
        return np.array(list(tensor.string_data), object)
    if tensor.data_format == TensorProto.FMT_BFLOAT16:
        return from_bfloat16(tensor.raw_data)
    require(not tensor.data_format, f"The tensor format {tensor.data_format} is not supported.")
    if raw := tensor.raw_data or tensor.byte_data:
        require(len(raw) % dtype.itemsize == 0, f"{len(raw)} bytes are no whole number of {dtype}.")
        return np.frombuffer(raw, dtype)
    numbers = read_numbers(tensor, _FIELDS.get(dtype.name, "int32_data"))
    if is_half(dtype):
        return numbers.astype(np.uint16).view(dtype)
    return numbers.astype(dtype, copy=False)


def shaped(values: _Array, dims: tuple[int, ...]) -> _Array:
    """Flat values in the shape that came with them from outside, if they fit it."""
    if len(dims) > 32 or min(dims, default=0) < 0 or math.prod(filter(None, dims)) >= 2**40:
        raise Error(f"A tensor cannot have the shape {list(dims)!s:.200}.")
    if values.size != math.prod(dims):
        raise Error(
            f"A tensor of the shape {list(dims)} needs {math.prod(dims)} values, but holds "
            f"{values.size} of its data_type, {values.dtype}."
        )
    return values.reshape(dims)


def to_array(tensor: TensorProto) -> _Array:
    """The message's tensor, which may be read-only."""
    return shaped(flat_values(tensor), tuple(tensor.dims))


def set_values(tensor: TensorProto, values: _Array, as_bfloat16: bool = False) -> None:
    """Give an empty message its data type and values, but no dimensions."""
    if values.dtype.kind in "OSU":
        items = values.ravel().tolist()
        require(all(isinstance(i, str | bytes) for i in items), "A tensor cannot hold objects.")
        tensor.data_type = TensorProto.STRING
        tensor.string_data.extend(i.encode() if isinstance(i, str) else i for i in items)
        return
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    require(values.dtype in DATA_TYPES, f"A tensor cannot hold {values.dtype}; convert it first.")
    data_type: Any = DATA_TYPES[values.dtype]
    tensor.data_type = data_type
    if as_bfloat16 and values.dtype == np.float32:
        tensor.data_format, tensor.raw_data = TensorProto.FMT_BFLOAT16, _to_bfloat16(values)
        return
    if is_half(values.dtype) or values.dtype == bool:
        values = values.view(f"u{values.itemsize}")
    append_numbers(tensor, _FIELDS.get(values.dtype.name, "int32_data"), values)


def Caffe2TensorToNumpyArray(tensor: TensorProto) -> _Array:
    """A TensorProto's contents as an array."""
    return np.array(to_array(tensor))


def NumpyArrayToCaffe2Tensor(arr: Any, name: str | None = None) -> TensorProto:
    """An array as a TensorProto."""
    array = np.asarray(arr)
    tensor = TensorProto(dims=array.shape, name=name or None)
    set_values(tensor, array)
    return tensor
