"""What is known of a tensor before it is computed."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from blobgraph.errors import Error
from blobgraph.sizes import pinned

Array: TypeAlias = np.ndarray[Any, Any]
Result: TypeAlias = Array | Any
"""An array that NumPy computed. Its stubs type most arithmetic as Any."""
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
BOOL: DType = np.dtype(bool)

MAX_TENSOR_BYTES = 1 << 40
MAX_DIMENSIONS = 32


class Quantization(NamedTuple):
    """In an Int8 tensor, the integer q stands for the number (q - zero_point) * scale."""

    scale: float
    zero_point: int

    def __str__(self) -> str:
        return f"scale {self.scale:.6g}, zero point {self.zero_point}"


class Spec(NamedTuple):
    """A tensor's shape and dtype. It answers to the same attributes as an array."""

    shape: Shape
    dtype: DType = FLOAT32
    known: tuple[Any, ...] | None = None
    """The elements, if they are few and follow from shapes and from Constant operators alone."""
    quantization: Quantization | None = None
    """Only an Int8 tensor has one, and only the Int8 operators take such a tensor."""

    @classmethod
    def of(cls, tensor: "Shaped") -> "Spec":
        quantization = tensor.quantization if isinstance(tensor, Spec) else None
        return cls(tensor.shape, tensor.dtype, None, quantization)

    @classmethod
    def holding(cls, integers: Shape, dtype: DType = INT64) -> "Spec":
        return cls((len(integers),), dtype, integers)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def with_shape(self, *shape: int) -> "Spec":
        return Spec(shape, self.dtype, None, self.quantization)

    def unquantized(self) -> "Spec":
        """That of an Int8 tensor's integers. Any other spec is left as it is."""
        return Spec(self.shape, self.dtype) if self.quantization else self

    def check_limits(self) -> None:
        if self.ndim > MAX_DIMENSIONS:
            raise Error(f"A tensor has at most {MAX_DIMENSIONS} dimensions, not {self.ndim}.")
        if any(size < 0 for size in self.shape):
            raise Error(f"The shape {list(self.shape)} has a negative size.")
        if math.prod(filter(None, self.shape)) * self.dtype.itemsize > MAX_TENSOR_BYTES:
            raise Error(f"{self} is past the limit of {MAX_TENSOR_BYTES >> 30} GiB for a tensor.")
        if self.quantization:
            self._check_quantization(*self.quantization)

    def _check_quantization(self, scale: float, zero_point: int) -> None:
        if self.dtype not in (UINT8, INT32):
            raise Error(f"An Int8 tensor holds uint8, or int32 for a bias, but not {self.dtype}.")
        if not 0 < scale < math.inf:
            raise Error(f"An Int8 tensor's scale must be positive and finite, but is {scale}.")
        limits = np.iinfo(self.dtype)
        if not limits.min <= zero_point <= limits.max:
            raise Error(f"The zero point must lie from {limits.min} to {limits.max}: {self}.")

    def __str__(self) -> str:
        if self.dtype == OPAQUE.dtype:
            return "(no tensor)"
        text = f"{'string' if self.dtype.hasobject else self.dtype}{list(self.shape)}"
        return f"{text} ({self.quantization})" if self.quantization else text


class Int8Tensor(NamedTuple):
    """Integers `data` that stand for the numbers (data - zero_point) * scale."""

    data: Array
    scale: float
    zero_point: int

    @property
    def spec(self) -> Spec:
        quantization = Quantization(self.scale, self.zero_point)
        return Spec(self.data.shape, self.data.dtype, None, quantization)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Error(
            f"The Int8 tensor {self.spec} is no plain array. Take its `data` or its "
            "`real_values()`, or in a net use Int8Dequantize."
        )

    def real_values(self) -> Array:
        """The numbers that it stands for, in float32."""
        steps = self.data.astype(INT64) - self.zero_point
        return np.asarray(steps.astype(FLOAT32) * np.float32(self.scale))


class PinningSpec(Spec):
    """For a user's shape rule, which gets plain numbers. Unread sizes stay variable."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.shape, self.dtype, self.known, self.quantization))

    @property
    def shape(self) -> Shape:
        return pinned(self[0])

    @property
    def known(self) -> tuple[int, ...] | None:
        return pinned(self[2])

    @property
    def ndim(self) -> int:
        return len(self[0])


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """In elements, for memory that has the axes in this order, from the slowest to the fastest."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


Shaped: TypeAlias = Spec | Array

OPAQUE = Spec((), np.dtype([("object", object)]))
"""Stands for a blob that holds a Python object, such as a queue, in place of a tensor."""
