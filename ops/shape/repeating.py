"""Repeating a tensor along its axes."""

from typing import ClassVar

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import Error, require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import checked_axis, expect_rank, expect_shape, expect_size, listed
from blobgraph.ops.math.broadcasting import sum_to
from blobgraph.ops.math.sums import wide_sum


def _expanded(x: Shaped, wanted: Shape) -> Spec:
    rank = max(x.ndim, len(wanted))
    shape = []
    for old, new in zip(*((1,) * (rank - len(sizes)) + sizes for sizes in (x.shape, wanted))):
        if new < -1 or (old != 1 and new not in (-1, 1, old)):
            raise Error(f"The shape {list(x.shape)} does not broadcast with {list(wanted)}.")
        shape.append(old if new in (-1, 1) else new)
    return Spec(tuple(shape), x.dtype)


class Expand(Operator):
    """x broadcast with the shape that the second input lists, in which -1 keeps x's size."""

    def infer(self, x: Spec, shape: Spec) -> Spec | None:
        expect_rank("The shape", shape, 1, 1)
        return None if shape.known is None else _expanded(x, shape.known)

    def run(self, x: Array, shape: Indices) -> Result:
        y = _expanded(x, tuple(shape.tolist()))
        y.check_limits()
        return np.broadcast_to(x, y.shape)

    gradient = via("ExpandGradient", "dy x.shape -> dx")


class ExpandGradient(Operator):
    def infer(self, dy: Spec, x: Spec) -> Spec:
        require(_expanded(x, dy.shape).shape == dy.shape, "dy must have a shape that x expands to.")
        return x

    def run(self, dy: Numbers, x: Numbers) -> Result:
        return sum_to(dy, x.shape)


class _Tiling(Operator):
    tiles: int | None = None
    axis: int | None = None

    def settings(self, x: Shaped, *given: Shaped | None) -> tuple[int, int] | None:
        """The number of tiles and the axis; or None while an input's value is not known."""
        values = []
        for name, tensor in zip(("tiles", "axis"), given):
            expect_size(f"The input {name}", tensor, 1)
            value = (getattr(self, name),) if tensor is None else listed(tensor)
            require(value != (None,), f"Give `{name}` as an argument or as an input.")
            values.append(value)
        if values[0] is None or values[1] is None:
            return None
        (tiles,), (axis,) = values[0], values[1]
        require(tiles >= 0, f"tiles={tiles} must not be negative.")
        return tiles, checked_axis(axis, x.ndim)


def _resized(x: Shaped, axis: int, *sizes: int) -> Spec:
    return Spec((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]), x.dtype)


class Tile(_Tiling):
    """`tiles` copies of x, joined along `axis`. Two more inputs may give these instead."""

    given_by_inputs: ClassVar = {"tiles": 1, "axis": 2}

    def infer(self, x: Spec, tiles: Spec | None = None, axis: Spec | None = None) -> Spec | None:
        if (settings := self.settings(x, tiles, axis)) is None:
            return None
        count, at = settings
        return _resized(x, at, count * x.shape[at])

    def run(self, x: Array, tiles: Indices | None = None, axis: Indices | None = None) -> Result:
        settings = self.settings(x, tiles, axis)
        assert settings
        count, at = settings
        y = _resized(x, at, count * x.shape[at])
        y.check_limits()
        return np.expand_dims(x, at).repeat(count, at).reshape(y.shape)

    gradient = via("TileGradient", "dy tiles axis -> dx")


class TileGradient(_Tiling):
    def one_tile(self, dy: Shaped, count: int, axis: int) -> int:
        require(
            count and dy.shape[axis] % count == 0,
            f"Axis {axis} of dy, of the size {dy.shape[axis]}, is not made of {count} tiles.",
        )
        return dy.shape[axis] // count

    def infer(self, dy: Spec, tiles: Spec | None = None, axis: Spec | None = None) -> Spec | None:
        if (settings := self.settings(dy, tiles, axis)) is None:
            return None
        return _resized(dy, settings[1], self.one_tile(dy, *settings))

    def run(self, dy: Numbers, tiles: Indices | None = None, axis: Indices | None = None) -> Result:
        settings = self.settings(dy, tiles, axis)
        assert settings
        count, at = settings
        stacked = dy.reshape(_resized(dy, at, count, self.one_tile(dy, count, at)).shape)
        return wide_sum(stacked, at).astype(dy.dtype)


class NumpyTile(Operator):
    """x repeated along each axis as often as the second input says for it."""

    def tiled(self, x: Shaped, repeats: Shape) -> Spec:
        require(min(repeats, default=0) >= 0, f"The repeats {list(repeats)} must not be negative.")
        return Spec(tuple(size * count for size, count in zip(x.shape, repeats)), x.dtype)

    def infer(self, x: Spec, repeats: Spec) -> Spec | None:
        expect_shape("The repeats, with one for each axis,", repeats, (x.ndim,))
        return None if repeats.known is None else self.tiled(x, repeats.known)

    def run(self, x: Array, repeats: Indices) -> Result:
        self.tiled(x, tuple(repeats.tolist())).check_limits()
        return np.tile(x, repeats.tolist())
