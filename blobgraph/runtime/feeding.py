"""Converting values as they are fed into blobs, and as they are fetched."""

import operator
from typing import Any

import numpy as np

from blobgraph.backends.exchange import borrow, export, export_device
from blobgraph.backends.interface import DeviceArray, ForeignArray
from blobgraph.errors import Error, require
from blobgraph.graph.spec import Array, DType, Int8Tensor
from blobgraph.proto.caffe2_pb2 import TensorProto
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.proto.tensors import to_array
from blobgraph.runtime.tensor import Blob


def as_blob_value(name: str, value: Any) -> Array | ForeignArray | Int8Tensor | bytes:
    """An array of a supported dtype in native byte order, an Int8 tensor, or a string's bytes."""
    if isinstance(value, Int8Tensor):
        return _checked_int8(name, value)
    try:
        return _converted(name, value)
    except (UnicodeError, MemoryError) as error:
        raise Error(f'Blob "{name}" cannot hold this: {error}') from None


def as_host_value(name: str, value: Any) -> Array | Int8Tensor | bytes:
    """`as_blob_value`, with an array on a GPU copied to the host."""
    converted = as_blob_value(name, value)
    return converted.on_host() if isinstance(converted, ForeignArray) else converted


def _checked_int8(name: str, given: Int8Tensor) -> Int8Tensor:
    """Its scale is rounded to float32, which is all that operators' arguments hold."""
    try:
        with np.errstate(over="ignore"):
            scale = float(np.float32(float(given.scale)))
        tensor = Int8Tensor(np.asarray(given.data), scale, operator.index(given.zero_point))
        tensor.spec.check_limits()
    except (Error, TypeError, ValueError, OverflowError) as error:
        raise Error(f'Blob "{name}" cannot hold this Int8Tensor. {error}') from None
    return tensor


def _converted(name: str, value: Any) -> Array | ForeignArray | bytes:
    if isinstance(value, str | bytes):
        return _encoded(value)
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack_device__"):
        value = _through_dlpack(name, value)
        if isinstance(value, ForeignArray):
            if value.spec.dtype in DATA_TYPES:
                return value
            raise _unsupported(name, value.spec.dtype)
    try:
        array = to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
    except (TypeError, ValueError) as error:
        raise Error(f'Blob "{name}" cannot hold {value!r:.80}: {error}') from None
    if array.dtype.kind in "OSU":
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise Error(f'Blob "{name}" takes numbers or strings, not {value!r:.80}.')
        return np.array([_encoded(item) for item in array.flat], object).reshape(array.shape)
    if array.dtype in DATA_TYPES:
        return array
    native = array.dtype.newbyteorder("=")
    if native not in DATA_TYPES:
        raise _unsupported(name, native)
    return array.astype(native)


def _unsupported(name: str, dtype: DType) -> Error:
    fix = "int64" if dtype.kind == "u" else "float32"
    return Error(f'Blob "{name}" cannot hold {dtype}. Feed it with .astype(np.{fix}).')


def _through_dlpack(name: str, value: Any) -> Array | ForeignArray:
    try:
        value = value.detach() if getattr(value, "requires_grad", False) else value
        if foreign := borrow(value):
            return foreign
        return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
    except (BufferError, MemoryError, RuntimeError, TypeError, ValueError) as error:
        raise Error(
            f'Blob "{name}" cannot take this {type(value).__name__}; feed it as a NumPy array. '
            f"{error}"
        ) from error


class ObjectDescription(bytes):
    """The text that FetchBlob gives for a queue, a counter or an empty blob. Pickles as bytes."""

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


def as_fetched(blob: Blob) -> Array | Int8Tensor | bytes:
    if blob.tensor is None and blob.dropped_by is None:
        return ObjectDescription(f"{blob.name}, an empty blob: nothing has written it.".encode())
    value = blob.read()
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, bytes | Int8Tensor):
        return value
    return ObjectDescription(f"{blob.name}, an object of type {type(value).__name__}.".encode())


def as_cupy(blob: Blob) -> DeviceArray:
    """A copy on the GPU that holds the blob, or else on the default one."""
    tensor = blob.contents()
    spec, holder, _ = tensor.form
    require(not spec.dtype.hasobject, f'Blob "{blob.name}" holds no numbers; use FetchBlob.')
    require(not spec.quantization, f'Blob "{blob.name}" holds an Int8 tensor; use FetchInt8Blob.')
    try:
        if (device := export_device(holder)) is not holder:
            moved = Blob(blob.name)
            moved.store(tensor.read(), device)
            tensor = moved.contents()
        return export(device, tensor.on_device())
    except (Error, MemoryError) as error:
        raise Error(f'Blob "{blob.name}" cannot be fetched as a CuPy array. {error}') from error


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)
