"""Joining tensors along an axis, and cutting them apart."""

import itertools
import math
from typing import ClassVar

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.compiler.expressions.symbols import listed
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Alike, Indices
from blobgraph.graph.spec import INT32, Array, Shape, Shaped, Spec
from blobgraph.ops.common import Order, checked_axis, expect_shape, with_size
from blobgraph.ops.sparse.lengths import checked_total


class _AlongAxis(Operator):
    follows_sizes = True
    axis: int | None = None
    order: Order = "NCHW"
    add_axis: bool = False

    def axis_in(self, rank: int) -> int:
        """The axis in the joined tensor, which has this many dimensions."""
        return checked_axis(self.order.index("C") if self.axis is None else self.axis, rank)


class Concat(_AlongAxis):
    """The inputs joined along `axis`, by default that of the channels; and their sizes along it.

    With `add_axis`, they are stacked along a new axis.
    """

    outputs = "y sizes"

    def part_shapes(self, *parts: Shaped) -> tuple[int, list[Shape]]:
        """The axis, and the parts' shapes with that axis in them."""
        axis = self.axis_in(parts[0].ndim + self.add_axis)
        return axis, [(*p.shape[:axis], *[1] * self.add_axis, *p.shape[axis:]) for p in parts]

    def infer(self, *parts: Spec) -> Specs:
        axis, shapes = self.part_shapes(*parts)
        for name, shape in zip(self.input_names, shapes):
            require(
                len(shape) == len(shapes[0])
                and with_size(shape, axis) == with_size(shapes[0], axis),
                f'The shapes of "{self.input_names[0]}" and "{name}" '
                + ("must be equal." if self.add_axis else f"may differ only in axis {axis}."),
            )
        sizes = tuple(shape[axis] for shape in shapes)
        joined = parts[0].with_shape(*with_size(shapes[0], axis, sum(sizes)))
        return joined, Spec.holding(sizes, INT32)

    def run(self, x: Alike, *more: Alike) -> Arrays:
        axis, shapes = self.part_shapes(x, *more)
        parts = [part.reshape(shape) for part, shape in zip((x, *more), shapes)]
        return np.concatenate(parts, axis), listed(tuple(shape[axis] for shape in shapes), INT32)

    gradient = via("Split", "dy sizes -> dx dmore")


class ConcatSlices(Operator, internal=True):
    """Joins the indices, or the values, of sparse gradients. The last input is the first's indices.

    Where the indices' shapes differ in more than their first axis, they become one vector.
    """

    outputs = "y sizes"

    def part_shapes(self, *inputs: Shaped) -> list[Shape]:
        *parts, indices = inputs
        row = parts[0].shape[indices.ndim :]
        picks = [part.shape[: part.ndim - len(row)] for part in parts]
        expect_shape("The first part", parts[0], indices.shape + row)
        for part, shape in zip(parts, picks):
            expect_shape("Each part", part, shape + row)
        are_alike = all(shape and shape[1:] == picks[0][1:] for shape in picks)
        return [(*(shape if are_alike else [math.prod(shape)]), *row) for shape in picks]

    def infer(self, *inputs: Spec) -> Specs:
        shapes = self.part_shapes(*inputs)
        sizes = tuple(shape[0] for shape in shapes)
        dtype = np.result_type(*(part.dtype for part in inputs[:-1]))
        return Spec((sum(sizes), *shapes[0][1:]), dtype), Spec.holding(sizes, INT32)

    def run(self, *inputs: Array) -> Arrays:
        shapes, dtype = self.part_shapes(*inputs), np.result_type(*(x.dtype for x in inputs[:-1]))
        parts = [part.reshape(shape).astype(dtype) for part, shape in zip(inputs, shapes)]
        return np.concatenate(parts, 0), listed(tuple(shape[0] for shape in shapes), INT32)

    def gradient(self, g: Backward) -> None:
        pieces = [g.temporary(f"{name}_grad_rows") for name in self.input_names[:-1]]
        g.add("Split", [g.output_gradient(), g.output(1)], pieces, axis=0)
        for index, piece in enumerate(pieces):
            g.add("ResizeLike", [piece, g.input(index, shape_only=True)], [g.input_gradient(index)])


class Split(_AlongAxis):
    """x cut along `axis` into the sizes that `split` or a second input gives, or else evenly.

    With `add_axis`, each part has the size one, and that axis is dropped.
    """

    outputs = "part more*"
    given_by_inputs: ClassVar = {"split": 1}
    split: tuple[int, ...] = ()

    def part_sizes(self, x: Shaped, given: Shape | None) -> Shape:
        count, length = len(self.output_names), x.shape[self.axis_in(x.ndim)]
        sizes = given or self.split or (length // count,) * count
        require(
            len(sizes) == count and sum(sizes) == length and all(size >= 0 for size in sizes),
            f"An axis of {length} cannot be cut into {count} parts of the sizes {list(sizes)}.",
        )
        require(not self.add_axis or set(sizes) == {1}, "With add_axis, all sizes must be one.")
        return sizes

    def infer(self, x: Spec, sizes: Spec | None = None) -> Specs:
        expect_shape("The sizes", sizes, (len(self.output_names),))
        if sizes is not None and sizes.known is None:
            return None
        axis = self.axis_in(x.ndim)
        return [
            x.with_shape(*with_size(x.shape, axis, *([] if self.add_axis else [size])))
            for size in self.part_sizes(x, None if sizes is None else sizes.known)
        ]

    def run(self, x: Array, sizes: Indices | None = None) -> Arrays:
        axis, given = self.axis_in(x.ndim), None if sizes is None else tuple(sizes.tolist())
        parts = np.split(x, list(itertools.accumulate(self.part_sizes(x, given)))[:-1], axis)
        return [part.squeeze(axis) for part in parts] if self.add_axis else parts

    def gradient(self, g: Backward) -> None:
        parts = [g.output_gradient(index) for index in range(len(self.output_names))]
        sizes = g.temporary(f"_{self.input_names[0]}_grad_dims")
        g.add("Concat", parts, [g.input_gradient(0), sizes])


class SplitByLengths(Split):
    """Split, in which the lengths are shared out evenly, and each part is as large as their sum.

    With `use_scaling_lengths`, the sums may be a fixed fraction of the parts' sizes.
    """

    use_scaling_lengths: bool = False

    def infer(self, x: Spec, sizes: Spec | None = None) -> None:
        self.axis_in(x.ndim)
        count = len(self.output_names)
        require(
            sizes is not None and sizes.size % count == 0,
            f"It needs a second input, with equally many lengths for each of {count} outputs.",
        )

    def run(self, x: Array, sizes: Indices | None = None) -> Arrays:
        assert sizes is not None
        total, count = checked_total(sizes.ravel()), len(self.output_names)
        scale = x.shape[self.axis_in(x.ndim)] // max(total, 1) if self.use_scaling_lengths else 1
        return super().run(x, sizes.reshape(count, -1).sum(axis=1) * scale)


class DepthConcat(Concat):
    """Concat, as the oldest nets call it."""


class DepthSplit(Split):
    """Split, as the oldest nets call it."""
