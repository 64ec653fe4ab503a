"""Sums that do not drift. NumPy adds up pairwise only along memory, and else term by term."""

import math
from typing import Any

import numpy as np

from blobgraph.graph.spec import Array, DType, Result, Shape
from blobgraph.proto.dtypes import is_float

LONG_SUM = 1024
"""Up to this many terms, a running sum in float32 is good to about 1e-5."""


def widest(dtype: DType) -> type[np.generic]:
    return np.float64 if is_float(dtype) else np.int64


def wide_sum(x: Array, axes: Shape | int | None = None, keepdims: bool = False) -> Result:
    """The sum, added up in the widest type of its kind."""
    return x.sum(axes, widest(x.dtype), keepdims=keepdims)


def scattered_sum(shape: Shape, index: Any, values: Array) -> Array:
    """Zeros, with the values added at `index`, in which places may repeat."""
    places = index[-1] if isinstance(index, tuple) else index
    repeats = np.unique(places, return_counts=True)[1].max(initial=0)
    is_long = repeats > LONG_SUM or values.dtype == np.float16
    sums = np.zeros(shape, widest(values.dtype) if is_long else values.dtype)
    np.add.at(sums, index, values.astype(sums.dtype, copy=False))
    return sums.astype(values.dtype, copy=False)


def narrowed(statistic: Array, like: Array) -> Array:
    """In the precision of `like`, but at least float32, for the work on each element."""
    return statistic.astype(np.promote_types(like.dtype, np.float32))


def moments(x: Array, axes: Shape) -> tuple[Array, Array]:
    """The mean and the variance in float64, in one pass. The axes stay as sizes of one.

    Values are taken relative to the first, so that those far from zero do not cancel away.
    """
    count = max(math.prod(x.shape[axis] for axis in axes), 1)
    first = wide_sum(x[tuple(slice(1 if at in axes else None) for at in range(x.ndim))], axes, True)
    origin = np.where(np.isfinite(first), first, 0)
    offsets = x - origin
    mean, square = (wide_sum(terms, axes, True) / count for terms in (offsets, offsets * offsets))
    return origin + mean, np.maximum(square - mean * mean, 0)


def row_means(rows: Array) -> Array:
    return narrowed(wide_sum(rows, 1, keepdims=True) * (1 / max(rows.shape[1], 1)), rows)


def less_mean(x: Array, mean: Array) -> Result:
    """x - mean. A mean that is more precise than x is subtracted in two parts."""
    rounded = narrowed(mean, x)
    if rounded.dtype == mean.dtype:
        return x - rounded
    return x - rounded - narrowed(np.where(np.isfinite(rounded), mean - rounded, 0), x)
