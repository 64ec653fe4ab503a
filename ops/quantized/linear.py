"""Linear quantization: an integer q stands for the number (q - zero_point) * scale."""

from typing import Any

import numpy as np

from blobgraph.autograd import no_gradient
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Reals
from blobgraph.graph.spec import FLOAT32, INT32, UINT8, Array, DType, Result, Spec
from blobgraph.ops.common import checked_axis, expect_shape, with_size


def _within(x: Any, low: Any, high: Any) -> Any:
    """Unlike np.clip, it turns NaN into `low`, and is one instruction for each bound."""
    x = np.where(x > low, x, low)
    return np.where(x < high, x, high)


def saturated(whole: Any, dtype: DType) -> Any:
    """Whole floats as integers of this type, or else its nearest end. NaN gives the lowest."""
    return _within(whole, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def quantized(x: Any, scale: Any, zero_point: Any, dtype: DType = UINT8) -> Any:
    """The nearest integers, with halves going to the even one. The arguments broadcast."""
    limits, zero_point = np.iinfo(dtype), zero_point.astype(INT32)
    low, high = ((end - zero_point).astype(FLOAT32) for end in (limits.min, limits.max))
    return (np.rint(_within(x / scale, low, high)).astype(INT32) + zero_point).astype(dtype)


def dequantized(q: Any, scale: Any, zero_point: Any) -> Any:
    """The floats that the integers stand for. The arguments broadcast."""
    floats = q.astype(FLOAT32)
    return (floats if zero_point is None else floats - zero_point) * scale


class _Linear(Operator):
    axis: int = 1
    block_size: int = 0

    def check(self, x: Spec, scale: Spec, zero_point: Spec | None) -> None:
        require(self.block_size >= 0, "block_size must not be negative.")
        for role, numbers in ("The scale", scale), ("The zero point", zero_point):
            if numbers is None or numbers.size == 1:
                continue
            axis = checked_axis(self.axis, x.ndim)
            if self.block_size:
                blocks = -(-x.shape[axis] // self.block_size)
                expect_shape(role, numbers, with_size(x.shape, axis, blocks))
            elif numbers.ndim > 1:
                pairs = zip(numbers.shape[::-1], x.shape[::-1])
                fits = numbers.ndim <= x.ndim and all(own in (1, size) for own, size in pairs)
                require(fits, f"{role} is {numbers}, which does not broadcast to {x}.")
            else:
                expect_shape(f"{role}, for axis {axis} of {x},", numbers, (x.shape[axis],))

    def spread(self, numbers: Array | None, x: Array) -> Any:
        """A scale or a zero point as floats that broadcast with x."""
        if numbers is None:
            return np.float32(0)
        numbers = numbers.astype(FLOAT32)
        if numbers.size == 1:
            return numbers.reshape(())
        axis = self.axis % x.ndim
        if self.block_size:
            whole_blocks = np.repeat(numbers, self.block_size, axis)
            return whole_blocks[(*[slice(None)] * axis, slice(x.shape[axis]))]
        along_axis = with_size((1,) * x.ndim, axis, numbers.size)
        return numbers if numbers.ndim > 1 else numbers.reshape(along_axis)

    def sliced_with_result(self, axis: int, x: Spec, *numbers: Spec) -> list[int]:
        return [0] if all(each.size == 1 for each in numbers) else []

    gradient = no_gradient


class QuantizeLinear(_Linear):
    """x / scale, rounded to the nearest or else the even integer, plus the zero point.

    The result has the zero point's type of 8 or 16 bits, which is uint8 if there is none, and stops
    at that type's ends. The scale and the zero point hold one value, or a vector along `axis`, or
    one value for each `block_size` elements along it, or else they broadcast. No gradient flows.
    """

    def infer(self, x: Spec, scale: Spec, zero_point: Spec | None = None) -> Spec:
        self.check(x, scale, zero_point)
        dtype = UINT8 if zero_point is None else zero_point.dtype
        fits = dtype.kind in "iu" and dtype.itemsize <= 2
        require(fits, f"The zero point must be an integer of 8 or 16 bits, but is {dtype}.")
        return Spec(x.shape, dtype)

    def run(self, x: Reals, scale: Reals, zero_point: Array | None = None) -> Result:
        dtype = UINT8 if zero_point is None else zero_point.dtype
        return quantized(x, self.spread(scale, x), self.spread(zero_point, x), dtype)


class DequantizeLinear(_Linear):
    """(x - zero_point) * scale in float32, for integers x. It undoes QuantizeLinear."""

    def infer(self, x: Spec, scale: Spec, zero_point: Spec | None = None) -> Spec:
        self.check(x, scale, zero_point)
        require(x.dtype.kind in "iu", f"x must hold integers, but is {x}.")
        fits = zero_point is None or zero_point.dtype == x.dtype
        require(fits, f"The zero point must be {x.dtype}, like x, but is {zero_point}.")
        return Spec(x.shape, FLOAT32)

    def run(self, x: Array, scale: Reals, zero_point: Array | None = None) -> Result:
        zero = None if zero_point is None else self.spread(zero_point, x)
        return dequantized(x, self.spread(scale, x), zero)


class DynamicQuantizeLinear(Operator):
    """x in uint8, with the scale and the zero point that just cover its values and zero."""

    outputs = "y scale zero_point"
    gradient = no_gradient

    def infer(self, x: Spec) -> Specs:
        return Spec(x.shape, UINT8), Spec((), FLOAT32), Spec((), UINT8)

    def run(self, x: Reals) -> Arrays:
        # Going by rows lets threads share the work, in the kernel that computes x.
        rows = np.atleast_1d(x).astype(FLOAT32)
        low = rows.min(-1, initial=0).min(initial=0)
        high = rows.max(-1, initial=0).max(initial=0)
        scale = np.where(high == low, 1, (high - low) / 255)
        zero_point = saturated(np.rint(-low / scale), UINT8)
        return quantized(x, scale, zero_point), scale, zero_point
