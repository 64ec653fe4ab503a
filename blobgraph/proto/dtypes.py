"""The schema's data types, as NumPy's."""

from typing import Any

import numpy as np

from blobgraph.errors import Error
from blobgraph.proto.caffe2_pb2 import TensorProto


class DataType:
    """The data types' numbers, for arguments such as Cast's `to`."""

    UNDEFINED = TensorProto.UNDEFINED
    FLOAT = TensorProto.FLOAT
    INT32 = TensorProto.INT32
    BYTE = TensorProto.BYTE
    STRING = TensorProto.STRING
    BOOL = TensorProto.BOOL
    UINT8 = TensorProto.UINT8
    INT8 = TensorProto.INT8
    UINT16 = TensorProto.UINT16
    INT16 = TensorProto.INT16
    INT64 = TensorProto.INT64
    FLOAT16 = TensorProto.FLOAT16
    DOUBLE = TensorProto.DOUBLE


# Tensors of strings are arrays of `bytes` objects.
DTYPES: dict[int, np.dtype[Any]] = {
    TensorProto.FLOAT: np.dtype(np.float32),
    TensorProto.INT32: np.dtype(np.int32),
    TensorProto.BYTE: np.dtype(np.uint8),
    TensorProto.STRING: np.dtype(object),
    TensorProto.BOOL: np.dtype(bool),
    TensorProto.UINT8: np.dtype(np.uint8),
    TensorProto.INT8: np.dtype(np.int8),
    TensorProto.UINT16: np.dtype(np.uint16),
    TensorProto.INT16: np.dtype(np.int16),
    TensorProto.INT64: np.dtype(np.int64),
    TensorProto.FLOAT16: np.dtype(np.float16),
    TensorProto.DOUBLE: np.dtype(np.float64),
}
DATA_TYPES = {dtype: data_type for data_type, dtype in DTYPES.items()}


def to_dtype(data_type: int | str) -> np.dtype[Any]:
    """The dtype for a `TensorProto.DataType`, given by its number or its name in any case."""
    number = getattr(DataType, data_type.upper(), None) if isinstance(data_type, str) else data_type
    if number is None or number not in DTYPES:
        raise Error(f"{data_type!r} is no data type. Use one of core.DataType, such as FLOAT.")
    return DTYPES[number]
