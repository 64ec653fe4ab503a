"""The schema's data types, as NumPy's.

NumPy lacks bfloat16, which comes from ml_dtypes. Its `dtype.kind` is "V", so ask `is_float` or
`kind_of` wherever a blob's dtype may be a float.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from blobgraph.errors import Error, import_extra
from blobgraph.proto.caffe2_pb2 import TensorProto

_DType: TypeAlias = np.dtype[Any]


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
    BFLOAT16 = TensorProto.BFLOAT16


# Tensors of strings are arrays of `bytes` objects.
_NUMPYS: dict[int, _DType] = {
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


@cache
def bfloat16() -> _DType:
    """The dtype. This imports ml_dtypes, which none of the tests for it below does."""
    dtype: _DType = np.dtype(import_extra("ml_dtypes", "bfloat16", "bfloat16").bfloat16)
    return dtype


def is_bfloat16(dtype: _DType) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def kind_of(dtype: _DType) -> str:
    """NumPy's letter for the kind, which here is "f" for bfloat16 too."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def is_float(dtype: _DType) -> bool:
    return kind_of(dtype) == "f"


def is_half(dtype: _DType) -> bool:
    """Whether it is float16 or bfloat16, in which numbers are stored, but never computed."""
    return dtype.itemsize == 2 and is_float(dtype)


def widened(dtype: _DType) -> _DType:
    """The dtype in which arithmetic on this one is done."""
    return _NUMPYS[TensorProto.FLOAT] if is_half(dtype) else dtype


def limits_of(dtype: _DType) -> Any:
    """NumPy's `finfo` or `iinfo`."""
    if is_bfloat16(dtype):
        return import_extra("ml_dtypes", "bfloat16", "bfloat16").finfo(dtype)
    return np.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)


class _DataTypes(Mapping[_DType, int]):
    """Each dtype's number. Only going through all of them needs ml_dtypes."""

    _numbers = {dtype: number for number, dtype in _NUMPYS.items()}  # noqa: RUF012

    def __getitem__(self, dtype: _DType) -> int:
        return TensorProto.BFLOAT16 if is_bfloat16(dtype) else self._numbers[dtype]

    def __contains__(self, dtype: Any) -> bool:
        return dtype in self._numbers or is_bfloat16(dtype)

    def __iter__(self) -> Iterator[_DType]:
        return iter((*self._numbers, bfloat16()))

    def __len__(self) -> int:
        return len(self._numbers) + 1


DATA_TYPES = _DataTypes()
TENSOR_TYPES = frozenset({*_NUMPYS, TensorProto.BFLOAT16})
"""Those of the data types that a tensor can have."""


def to_dtype(data_type: int | str) -> _DType:
    """The dtype for a `TensorProto.DataType`, given by its number or its name in any case."""
    number = getattr(DataType, data_type.upper(), None) if isinstance(data_type, str) else data_type
    if number is None or number not in TENSOR_TYPES:
        raise Error(f"{data_type!r} is no data type. Use one of core.DataType, such as FLOAT.")
    return bfloat16() if number == TensorProto.BFLOAT16 else _NUMPYS[number]
