"""What may be fed, and what is fetched."""

from typing import Any

import numpy as np

from blobgraph.errors import Error
from blobgraph.graph.spec import Array
from blobgraph.proto.caffe2_pb2 import TensorProto
from blobgraph.proto.dtypes import DATA_TYPES
from blobgraph.proto.tensors import to_array


def as_blob_value(name: str, value: Any) -> Array | bytes:
    """An array of a supported dtype in native byte order, or the bytes of a lone string."""
    if isinstance(value, str | bytes):
        return _encoded(value)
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
        fix = "int64" if native.kind == "u" else "float32"
        raise Error(f'Blob "{name}" cannot hold {native}. Feed it with .astype(np.{fix}).')
    return array.astype(native)


class ObjectDescription(bytes):
    """What is fetched in place of a reader, queue or counter, so that all blobs can be pickled."""

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


def as_fetched(name: str, value: object) -> Array | bytes:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, bytes):
        return value
    return ObjectDescription(f"{name}, an object of type {type(value).__name__}.".encode())


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else bytes(text)
