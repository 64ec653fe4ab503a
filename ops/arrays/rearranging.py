"""Operators that only copy a tensor's elements and add filler, and their one gradient."""

from typing import Any, Literal

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.compiler.expressions.functions import arange
from blobgraph.errors import require
from blobgraph.graph.operator import Operator, find_operator
from blobgraph.graph.schema import Floats, Indices
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.locks import cached_property
from blobgraph.ops.arrays.settings import Configured, contents, distinct_axes
from blobgraph.ops.common import checked_axis, expect_rank, expect_shape, expect_size
from blobgraph.ops.nn.windows import Window, Windowed
from blobgraph.proto.caffe2_pb2 import OperatorDef


def by_rearranging(op: Operator, g: Backward) -> None:
    """The gradient rule of an operator whose result has only elements of x, and zeros."""
    x, *settings = (g.input(at, shape_only=not at) for at in range(len(op.input_names)))
    inputs = [g.output_gradient(), x, *settings]
    g.add("RearrangementGradient", inputs, [g.input_gradient(0)], of=op.definition.type)


class RearrangementGradient(Operator):
    """The gradient of the operator `of`, which only copies elements of x.

    It runs that operator on the elements' positions, which shows where each has gone.
    """

    of: str

    @cached_property
    def _forward(self) -> Operator:
        kind = find_operator(self.of)
        require(kind.gradient is by_rearranging, f"{self.of} does more than copy elements.")
        inputs, arguments = self.input_names[1:], self.definition.arg
        return kind(OperatorDef(type=self.of, input=inputs, output=[""], arg=arguments))

    def infer(self, dy: Spec, x: Spec, *settings: Spec) -> Spec:
        self._forward.output_specs([x, *settings])
        return dy.with_shape(*x.shape)

    def run(self, dy: Floats, x: Array, *settings: Array) -> Result:
        sources = self._forward.run(np.arange(1, x.size + 1).reshape(x.shape), *settings)
        expect_shape("dy", dy, sources.shape)
        return np.bincount(sources.ravel(), dy.ravel(), x.size + 1)[1:].reshape(x.shape)


class Pad(Configured):
    """x with `pads` added: first those before each of the `axes`, by default all, then those after.

    Negative ones crop. `mode` fills with zeros, a mirror image, the edge, or the opposite side.
    """

    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant"

    def margins(self, x: Shaped, pads: Shape, axes: Shape = ()) -> list[tuple[int, int]]:
        axes = distinct_axes(axes, x.ndim) or tuple(range(x.ndim))
        require(len(pads) == 2 * len(axes), f"It needs {2 * len(axes)} pads, not {len(pads)}.")
        given = dict(zip(axes, zip(pads, pads[len(axes) :])))
        margins = [given.get(axis, (0, 0)) for axis in range(x.ndim)]
        for size, (before, after) in zip(x.shape, margins):
            left = size + min(before, 0) + min(after, 0)
            has_source = self.mode == "constant" or left > 0 or max(before, after) <= 0
            require(
                size + before + after >= 0 and has_source,
                f"The pads {list(pads)} leave nothing of x.",
            )
        return margins

    def shape_for(self, x: Shaped, *settings: Any, **_: Any) -> Shape:
        return tuple(size + sum(pair) for size, pair in zip(x.shape, self.margins(x, *settings)))

    def run(self, x: Array, pads: Indices, axes: Indices | None = None) -> Result:
        shape = self.checked_shape(x, pads, axes)
        margins = self.margins(x, *contents(pads, axes))
        kept = [slice(-min(a, 0), size + min(b, 0)) for size, (a, b) in zip(x.shape, margins)]
        if any(part.start >= part.stop for part in kept):
            return np.zeros(shape, x.dtype)
        added = [(max(before, 0), max(after, 0)) for before, after in margins]
        return np.pad(x[(*kept,)], added, self.mode) if x.ndim else x

    gradient = by_rearranging


class Triangle(Operator):
    """The `upper` or lower triangle of each matrix, from the diagonal `k`; and zeros elsewhere."""

    upper: bool = True

    def infer(self, x: Spec, k: Spec) -> Spec:
        expect_rank("x", x, 2)
        expect_size("k", k, 1)
        return x

    def run(self, x: Array, k: Indices) -> Result:
        diagonals = arange(x.shape[-1]) - arange(x.shape[-2])[:, None]
        is_kept = diagonals >= k.reshape(()) if self.upper else diagonals <= k.reshape(())
        return np.where(is_kept, x, np.zeros((), x.dtype))

    gradient = via("Triangle", "dy k -> dx")


class Compress(Operator):
    """The slices of x along `axis` whose flags are true. Missing flags count as false."""

    axis: int = 0

    def run(self, x: Array, flags: Array) -> Result:
        axis = checked_axis(self.axis, x.ndim)
        expect_rank("The flags", flags, 1, 1)
        require(not flags[x.shape[axis] :].any(), f"Axis {axis} is shorter than the flags.")
        return x.take(np.flatnonzero(flags), axis)

    gradient = by_rearranging


class ReverseSequences(Operator):
    """x, with the first `lengths[i]` steps of sequence i reversed along `time_axis`.

    The sequences lie along the other one of the first two axes.
    """

    time_axis: int = 0

    def infer(self, x: Spec, lengths: Spec) -> Spec:
        expect_rank("x", x, 2)
        require(self.time_axis in (0, 1), "time_axis must be 0 or 1.")
        expect_shape("The lengths", lengths, (x.shape[1 - self.time_axis],))
        return x

    def run(self, x: Array, lengths: Indices) -> Result:
        x = x.swapaxes(0, self.time_axis)
        require(((lengths >= 0) & (lengths <= len(x))).all(), f"Lengths must be 0 to {len(x)}.")
        steps = np.arange(len(x))[:, None]
        sources = np.where(steps < lengths, lengths - 1 - steps, steps)
        return x[sources, np.arange(len(lengths))].swapaxes(0, self.time_axis)

    gradient = via("ReverseSequences", "dy lengths -> dx")


class Windows(Windowed):
    """What each window of x holds, along an added last axis. The padding is zero."""

    def window(self, x: Shaped) -> Window:
        expect_rank("x", x, 3)
        image = self.split_shape(x)[2]
        return self.window_over(image, self.per_axis("kernel", image))

    def infer(self, x: Spec) -> Spec:
        window = self.window(x)
        shape = self.join_shape(*self.split_shape(x)[:2], window.positions)
        return x.with_shape(*shape, window.cells)

    def run(self, x: Array) -> Result:
        window = self.window(x)
        padded = window.padded(self.channels_last(x))
        return np.stack([self.in_order(padded[tap]) for tap in window.taps()], x.ndim)

    gradient = by_rearranging
