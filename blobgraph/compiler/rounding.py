"""The precisions of products, and the operators that lead into one and back to float32."""

from functools import reduce
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator
from blobgraph.graph.spec import FLOAT32, FLOAT64, Array, DType, Result
from blobgraph.proto.dtypes import to_dtype

Precision: TypeAlias = Literal["float32", "tf32", "bfloat16", "float16"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)

_SCALED_NORM = 2.0**6.5  # up to twice this, so that no sum of products exceeds 2**15
_LEAST_UNIT = 2.0**-126


def dtype_for(precision: Precision) -> DType:
    """The dtype in which factors and their products are stored."""
    require(
        isinstance(precision, str) and precision in PRECISIONS,
        f"precision is {precision!r:.80}. Pass one of the strings {', '.join(PRECISIONS)}.",
    )
    return to_dtype(precision) if precision.endswith("16") else FLOAT32


def _leading_bits(x: Any, dropped: int) -> Any:
    """x, rounded to a significand that has this many bits fewer. This is Veltkamp's splitting."""
    spread = x * (2.0**dropped + 1)
    return spread - (spread - x)


def _along_first_axes(unit: Array, x: Array) -> Array:
    return unit.reshape((*unit.shape, *[1] * (x.ndim - unit.ndim)))


class RoundToTf32(Operator, abstract=True):
    def run(self, x: Array) -> Result:
        rounded = _leading_bits(x, 13)
        return np.where(np.isfinite(rounded), rounded, x)


class RoundToBfloat16(Operator, abstract=True):
    def run(self, x: Array) -> Result:
        return x


class RoundToFloat16(Operator, abstract=True):
    """x as a multiple of a unit, which is the power of two that gives y a norm of about 128.

    No sum of products of two such tensors exceeds the product of their norms, so none overflows.
    Each slice along the axes before `axis` has its own unit, so that a huge one spoils no other.
    """

    outputs = "y unit"
    axis: int

    def run(self, x: Array) -> Arrays:
        finite = np.where(np.isfinite(x), x, 0).astype(FLOAT64)
        norms = np.sqrt(np.sum(finite * finite, axis=tuple(range(self.axis, x.ndim))))
        wanted = np.maximum(norms / _SCALED_NORM, _LEAST_UNIT)
        nearest = _leading_bits(wanted, 52)
        unit = np.where(nearest > wanted, nearest / 2, nearest)
        return x * _along_first_axes((1 / unit).astype(FLOAT32), x), unit


ROUNDINGS: dict[Precision, type[Operator]] = {
    "tf32": RoundToTf32,
    "bfloat16": RoundToBfloat16,
    "float16": RoundToFloat16,
}


class Restore(Operator, abstract=True):
    """x in float32 and in the shape of `like`, times the units."""

    def run(self, like: Array, x: Array, *units: Array) -> Result:
        y = x.astype(FLOAT32).reshape(like.shape)
        scales = [_along_first_axes(unit, y) for unit in units]
        return y * reduce(np.multiply, scales) if scales else y


class RestoreWithBias(Restore, abstract=True):
    """The same, plus a bias along axis 1 or -1."""

    axis: int

    def run(self, like: Array, x: Array, b: Array, *units: Array) -> Result:  # type: ignore[override]
        inner = like.ndim - 1 - self.axis % like.ndim
        return super().run(like, x, *units) + b.reshape(b.size, *[1] * inner)


class BiasGradient(Operator, abstract=True):
    axis: int

    def run(self, like: Array, dy: Array) -> Result:
        dy = dy if self.axis == 1 else dy.reshape(-1, like.size)
        return dy.sum(axis=(0, *range(2, dy.ndim)), dtype=FLOAT64)
