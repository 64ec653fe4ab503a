"""Cutting a block out of a tensor."""

from typing import ClassVar

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape, listed


class _Slicing(Operator):
    starts: tuple[int, ...] = ()
    ends: tuple[int, ...] = ()

    def block(self, x: Shaped, *bounds: Shaped) -> tuple[slice, ...] | None:
        """One slice for each axis; or None while the bounds are not known."""
        require(len(bounds) != 1, "Give both the starts and the ends, as inputs or as arguments.")
        for bound in bounds:
            expect_rank("The starts and the ends", bound, 1, 1)
        starts, ends = map(listed, bounds) if bounds else (self.starts, self.ends)
        if starts is None or ends is None:
            return None
        require(
            len(starts) == len(ends) <= x.ndim,
            f"There are {len(starts)} starts and {len(ends)} ends for {x.ndim} dimensions.",
        )
        whole = [slice(0, size) for size in x.shape[len(starts) :]]
        return (*map(_span, range(x.ndim), x.shape, starts, ends), *whole)

    def only_slice(self, x: Spec) -> tuple[int, int] | None:
        """The axis and the index, if its arguments cut just one axis, down to one slice."""
        cuts = [
            (at, *pair) for at, pair in enumerate(zip(self.starts, self.ends)) if pair != (0, -1)
        ]
        if len(cuts) != 1:
            return None
        ((axis, start, end),) = cuts
        index = start + (start < 0)
        is_one = end == start + 1 and start != -1 and -x.shape[axis] <= index < x.shape[axis]
        return (axis - x.ndim, index) if is_one else None


def _span(axis: int, size: int, start: int, end: int) -> slice:
    if size == 0:
        return slice(0, 0)
    first, last = (min(bound + size + 1 if bound < 0 else bound, size) for bound in (start, end))
    require(
        0 <= first <= last,
        f"Axis {axis}, of the size {size}, has no slice from {start} to {end}. "
        "Note that -1 stands for its very end.",
    )
    return slice(first, last)


def _shape_of(block: tuple[slice, ...]) -> Shape:
    return tuple(span.stop - span.start for span in block)


class Slice(_Slicing):
    """x from `starts` up to `ends` along its first axes. Two more inputs may give these instead.

    A negative bound counts from one past the end, so that an end of -1 takes all that is left.
    """

    given_by_inputs: ClassVar = {"starts": 1, "ends": 2}

    def infer(self, x: Spec, *bounds: Spec) -> Spec | None:
        block = self.block(x, *bounds)
        return None if block is None else x.with_shape(*_shape_of(block))

    def picked_slice(self, x: Spec, *bounds: Spec) -> tuple[int, int] | None:
        return None if bounds else self.only_slice(x)

    def run(self, x: Array, starts: Indices | None = None, ends: Indices | None = None) -> Result:
        return x[self.block(x, *(bound for bound in (starts, ends) if bound is not None))]

    gradient = via("SliceGradient", "x.shape starts ends dy -> dx")


class SliceGradient(_Slicing):
    """Its inputs end with dy; the starts and the ends may precede it."""

    def infer(self, x: Spec, *rest: Spec) -> Spec:
        *bounds, dy = rest
        require(all(bound.dtype.kind == "i" for bound in bounds), "The bounds must be integers.")
        self.block(x, *bounds)
        return dy.with_shape(*x.shape)

    def filled_slice(self, x: Spec, *rest: Spec) -> tuple[int, int] | None:
        part = self.only_slice(x) if len(rest) == 1 else None
        fits = part and rest[0].shape == _shape_of(self.block(x) or ())
        return part if fits else None

    def run(self, x: Array, a: Array, b: Array | None = None, c: Array | None = None) -> Result:
        *bounds, dy = (array for array in (a, b, c) if array is not None)
        block = self.block(x, *bounds)
        assert block is not None
        expect_shape("dy", dy, _shape_of(block))
        margins = [(span.start, size - span.stop) for span, size in zip(block, x.shape)]
        return np.pad(dy, margins) if margins else dy
