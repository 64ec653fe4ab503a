"""Adding, dropping and cutting axes."""

from typing import Any

import numpy as np

from blobgraph.autograd import via
from blobgraph.compiler.expressions.symbols import span
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Indices
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.arrays.settings import Configured, contents, distinct_axes
from blobgraph.ops.common import expect_shape, with_size


class _Reshaping(Configured):
    follows_sizes = True

    def run(self, x: Array, axes: Indices | None = None) -> Result:
        return x.reshape(self.checked_shape(x, axes))

    gradient = via("ResizeLike", "dy x.shape -> dx")


class AddAxes(_Reshaping):
    """x with axes of the size one added, so that they are the result's `axes`."""

    def shape_for(self, x: Shaped, axes: Shape = (), *_: Any, **__: Any) -> Shape:
        rank, sizes = x.ndim + len(axes), iter(x.shape)
        added = distinct_axes(axes, rank)
        return tuple(1 if axis in added else next(sizes) for axis in range(rank))


class DropAxes(_Reshaping):
    """x without these `axes`, which have the size one; by default, without all of that size."""

    def shape_for(self, x: Shaped, axes: Shape = (), *_: Any, **__: Any) -> Shape:
        if len(self.input_names) == 1:
            return tuple(size for size in x.shape if size != 1)
        dropped = distinct_axes(axes, x.ndim)
        for axis in dropped:
            require(x.shape[axis] == 1, f"Axis {axis} has the size {x.shape[axis]}, not one.")
        return tuple(size for axis, size in enumerate(x.shape) if axis not in dropped)


def _slices(x: Shaped, *settings: Shape) -> tuple[slice, ...]:
    starts, ends, axes, steps = (*settings, (), ())[:4]
    axes, steps = axes or tuple(range(len(starts))), steps or (1,) * len(starts)
    require(
        len(starts) == len(ends) == len(axes) == len(steps) and all(steps),
        "It needs as many ends, axes and steps as starts, and no step may be zero.",
    )
    slices = [slice(None)] * x.ndim
    for axis, start, end, step in zip(distinct_axes(axes, x.ndim), starts, ends, steps):
        is_before = step < 0 and start < -x.shape[axis]
        slices[axis] = slice(0 if is_before else start, end, step)
    return tuple(slices)


class StridedSlice(Configured):
    """x[start:end:step] along each of the `axes`, by default the first ones.

    As in Python, negative bounds count from the end, and those past an end stop there.
    """

    follows_sizes = True

    def shape_for(self, x: Shaped, *settings: Any, **_: Any) -> Shape:
        return tuple(span(part, size)[1] for part, size in zip(_slices(x, *settings), x.shape))

    def run(
        self,
        x: Array,
        starts: Indices,
        ends: Indices,
        axes: Indices | None = None,
        steps: Indices | None = None,
    ) -> Result:
        return x[_slices(x, *contents(starts, ends, axes, steps))]

    gradient = via("StridedSliceGradient", "dy x.shape starts ends axes steps -> dx")


class StridedSliceGradient(Operator):
    def infer(self, dy: Spec, x: Spec, *settings: Spec) -> Spec | None:
        return None if any(each.known is None for each in settings) else dy.with_shape(*x.shape)

    def run(
        self, dy: Array, x: Array, starts: Indices, ends: Indices, *axes_and_steps: Indices
    ) -> Result:
        slices = _slices(x, *contents(starts, ends, *axes_and_steps))
        spans = [span(part, size) for part, size in zip(slices, x.shape)]
        expect_shape("dy", dy, tuple(count for _, count, _ in spans))
        if not dy.size:
            return np.zeros(x.shape, dy.dtype)
        for axis, (start, count, step) in enumerate(spans):
            if step < 0:
                dy, start, step = np.flip(dy, axis), start + (count - 1) * step, -step
            if step > 1 and count > 1:
                dy = _spaced(dy, axis, step)
            margins = [(0, 0)] * dy.ndim
            margins[axis] = start, x.shape[axis] - start - dy.shape[axis]
            dy = np.pad(dy, margins)
        return dy


def _spaced(x: Array, axis: int, step: int) -> Result:
    """With zeros between its slices along the axis, so that those lie a step apart."""
    count, margins = x.shape[axis], [(0, 0)] * (x.ndim + 1)
    margins[axis + 1] = 0, step - 1
    padded = np.pad(x.reshape(with_size(x.shape, axis, count, 1)), margins)
    joined = padded.reshape(with_size(x.shape, axis, count * step))
    return joined[(*[slice(None)] * axis, slice((count - 1) * step + 1))]
