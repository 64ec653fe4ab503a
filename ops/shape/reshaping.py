"""Operators that change a tensor's shape and leave its values in order."""

import math

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.compiler.expressions.symbols import listed
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import INT64, Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_size


class Reshape(Operator):
    """x in the shape that the argument `shape`, or a second input, gives; and x's former shape.

    A size of -1 is worked out from the others, and a size of 0 is copied from x.
    """

    outputs = "y old_shape"
    shape: tuple[int, ...] | None = None

    def infer(self, x: Spec, new_shape: Spec | None = None) -> Specs:
        require(
            (self.shape is None) != (new_shape is None),
            "Give the new shape either as the argument `shape` or as a second input.",
        )
        wanted = self.shape
        if new_shape is not None:
            expect_rank("The new shape", new_shape, 1, 1)
            wanted = new_shape.known
        if wanted is None:
            return None
        dtype = INT64 if new_shape is None else new_shape.dtype
        return x.with_shape(*_resolved(x, wanted)), Spec.holding(x.shape, dtype)

    def run(self, x: Array, new_shape: Indices | None = None) -> Arrays:
        wanted = np.array(self.shape, INT64) if new_shape is None else new_shape
        return x.reshape(_resolved(x, tuple(wanted.tolist()))), listed(x.shape, wanted.dtype)

    def gradient(self, g: Backward) -> None:
        outputs = [g.input_gradient(0), g.temporary(f"_{self.input_names[0]}_grad_dims")]
        g.add("Reshape", [g.output_gradient(), g.output(1)], outputs, inherit=False)


def _resolved(x: Shaped, wanted: Shape) -> Shape:
    shape = list(wanted)
    if x.size:  # an empty tensor's zeros are meant as they stand
        shape[: x.ndim] = [size or old for size, old in zip(shape, x.shape)]
    if shape.count(-1) == 1:
        shape[shape.index(-1)] = x.size // max(-math.prod(shape), 1)
    require(
        math.prod(shape) == x.size and all(size >= 0 for size in shape),
        f"The {x.size} values of the shape {list(x.shape)} do not fit the shape {list(wanted)}.",
    )
    return tuple(shape)


class Reshaping(Operator, abstract=True):
    """An operator that only needs to say, in `infer`, which shape its first input is to take."""

    def run(self, x: Array) -> Result:
        spec = self.infer(Spec.of(x))
        assert isinstance(spec, Spec)
        return x.reshape(spec.shape)


class Flatten(Reshaping):
    """x as a matrix, whose rows are made of the dimensions from `axis` onwards."""

    axis: int = 1

    def infer(self, x: Spec) -> Spec:
        require(abs(self.axis) <= x.ndim, f"axis={self.axis} is past the {x.ndim} dimensions.")
        return x.with_shape(math.prod(x.shape[: self.axis]), math.prod(x.shape[self.axis :]))

    gradient = via("ResizeLike", "dy x.shape -> dx")


class FlattenToVec(Reshaping):
    """x as a vector."""

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(x.size)

    gradient = via("ResizeLike", "dy x.shape -> dx")


class _UnitAxes(Reshaping):
    dims: tuple[int, ...]

    def unit_axes(self, rank: int) -> set[int]:
        """`dims`, checked against the rank of the tensor that has those axes."""
        require(
            self.dims and all(0 <= axis < rank for axis in self.dims),
            f"dims={list(self.dims)} must list one or more axes from 0 to {rank - 1}.",
        )
        return set(self.dims)


class ExpandDims(_UnitAxes):
    """x with axes of the size one added, so that they are the result's axes `dims`."""

    def infer(self, x: Spec) -> Spec:
        rank, sizes = x.ndim + len(set(self.dims)), iter(x.shape)
        added = self.unit_axes(rank)
        return x.with_shape(*(1 if axis in added else next(sizes) for axis in range(rank)))

    gradient = via("Squeeze", "dy -> dx")


class Squeeze(_UnitAxes):
    """x without the axes `dims`, which must have the size one."""

    def infer(self, x: Spec) -> Spec:
        dropped = self.unit_axes(x.ndim)
        for axis in sorted(dropped):
            require(x.shape[axis] == 1, f"Axis {axis} has the size {x.shape[axis]}, not one.")
        return x.with_shape(*(size for axis, size in enumerate(x.shape) if axis not in dropped))

    gradient = via("ExpandDims", "dy -> dx")


class ResizeLike(Operator):
    """x in the shape of `like`."""

    def infer(self, x: Spec, like: Spec) -> Spec:
        expect_size("x", x, like.size)
        return x.with_shape(*like.shape)

    def run(self, x: Array, like: Array) -> Result:
        return x.reshape(like.shape)

    gradient = via("ResizeLike", "dy x.shape -> dx")
