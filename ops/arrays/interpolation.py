"""Resizing along any axes, and sampling at any points."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.operator import Arrays, Operator, Specs
from blobgraph.graph.schema import Floats, Numbers, Reals
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.arrays.settings import Configured, contents, distinct_axes
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.proto.dtypes import is_float
from blobgraph.sizes import sizing

_REACH = {"nearest": 1, "linear": 1, "cubic": 2}


def _weights(mode: str, offsets: Array, a: float = -0.75) -> tuple[Array, Array]:
    """What the cells at these offsets from a point count for, and the slope of that."""
    d, sign = np.abs(offsets), np.sign(offsets)
    if mode == "linear":
        return np.maximum(1 - d, 0), np.where(offsets > 0, -1, 1)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
    slopes = (3 * (a + 2) * d - 2 * (a + 3)) * d, a * ((3 * d - 10) * d + 8)
    return np.select([d <= 1, d < 2], [near, far]), sign * np.select([d <= 1, d < 2], slopes)


class _Axis(NamedTuple):
    axis: int
    size: int
    scale: float
    start: float
    end: float


class _Resizing(Operator):
    mode: Literal["nearest", "linear", "cubic"] = "nearest"
    coordinate_transformation_mode: Literal[
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ] = "half_pixel"
    nearest_mode: Literal[
        "round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "floor_unless_shrinking"
    ] = "round_prefer_floor"
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch"
    axes: tuple[int, ...] = ()
    antialias: bool = False
    exclude_outside: bool = False
    cubic_coeff_a: float = -0.75
    extrapolation_value: float = 0.0

    def plan(self, shape: Shape, target: Shape, roi: Shape = ()) -> tuple[_Axis, ...]:
        axes = distinct_axes(self.axes, len(shape)) or tuple(range(len(shape)))
        old, count = [shape[axis] for axis in axes], len(axes)
        crops = self.coordinate_transformation_mode == "tf_crop_and_resize"
        roi = roi if crops else (0,) * count + (1,) * count
        require(len(target) == count, f"It needs {count} scales or sizes, not {len(target)}.")
        require(len(roi) == 2 * count, f"The region needs {2 * count} numbers, not {len(roi)}.")
        is_finite = (isinstance(n, int | float) and math.isfinite(n) for n in (*target, *roi))
        require(all(is_finite), "The scales, the sizes and the region must be finite numbers.")
        require(all(n > 0 or n == size for n, size in zip(target, old)), "It would leave nothing.")
        if any(isinstance(number, float) for number in target):
            # In doubles, 6 over the float32 that stands for 1.2 would fall short of pixel 5.
            scales: list[Any] = list(map(np.float32 if self.mode == "nearest" else float, target))
            sizes = [int(np.float32(size) * np.float32(n)) for size, n in zip(old, scales)]
        else:
            scales, sizes = (
                [n / size if size else 1.0 for n, size in zip(target, old)],
                list(target),
            )
            if self.keep_aspect_ratio_policy != "stretch":
                scale = (min if self.keep_aspect_ratio_policy == "not_larger" else max)(scales)
                scales, sizes = [scale] * count, [int(scale * size + 0.5) for size in old]
        require(all(size or not n for size, n in zip(old, sizes)), "An empty axis cannot grow.")
        return tuple(map(_Axis, axes, sizes, scales, roi, roi[count:]))

    def points(self, old: int, to: _Axis) -> Result:
        """Where in x each position of the result lies."""
        at, length = np.arange(to.size, dtype=type(to.scale)), old * to.scale
        spread = at * (old - 1) / max(to.size - 1, 1)
        centred = (at + 0.5) / to.scale - 0.5
        first = to.start if to.size > 1 else (to.start + to.end) / 2
        return {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + old / 2 * (1 - to.size / length),
            "pytorch_half_pixel": centred if to.size > 1 else 0 * at,
            "align_corners": spread,
            "asymmetric": at / to.scale,
            "tf_half_pixel_for_nn": centred + 0.5,
            "tf_crop_and_resize": first * (old - 1) + (to.end - to.start) * spread,
        }[self.coordinate_transformation_mode]

    def taps(self, old: int, to: _Axis) -> tuple[Array, Array, Array]:
        """For each position: the cells that it mixes, their weights, and whether it lies in x."""
        points = self.points(old, to).astype(float).round(9)[:, None]  # so that a tie is one
        crops = self.coordinate_transformation_mode == "tf_crop_and_resize"
        is_inside = ((points >= 0) & (points <= old - 1) | (not crops))[:, 0]
        if self.mode == "nearest":
            shift = 0.5 * self.nearest_mode.startswith("round")
            is_ceil = self.nearest_mode in ("ceil", "round_prefer_floor")
            is_ceil |= self.nearest_mode == "floor_unless_shrinking" and bool(to.scale < 1)
            cells = np.ceil(points - shift) if is_ceil else np.floor(points + shift)
            weights = np.ones_like(cells)
        else:
            shrink = min(to.scale, 1) if self.antialias else 1
            reach = math.ceil(_REACH[self.mode] / shrink)
            cells = np.floor(points) + np.arange(1 - reach, reach + 1)
            weights = _weights(self.mode, (cells - points) * shrink, self.cubic_coeff_a)[0]
            weights *= (cells >= 0) & (cells < old) | (not self.exclude_outside)
            weights = np.nan_to_num(weights / weights.sum(1, keepdims=True))
        return cells.clip(0, old - 1).astype(np.intp), weights * is_inside[:, None], is_inside

    def passes(self, x: Array, *settings: Array | None) -> Iterator[tuple[Any, ...]]:
        """For each axis that changes: it, and its taps."""
        for to in self.plan(x.shape, *contents(*settings)):
            old = x.shape[to.axis]
            if to.size != old or (old and (self.points(old, to) != np.arange(old)).any()):
                yield to.axis, *self.taps(old, to)


def _along(vector: Array, axis: int, x: Array) -> Array:
    return vector.reshape(-1, *[1] * (x.ndim - axis - 1))


class Resize(_Resizing, Configured):
    """x resized along `axes`, by default all, as by ONNX's operator of this name.

    `target` holds the scales if it is floats, and else the sizes. `roi` is for cropping.
    """

    def shape_for(self, x: Shaped, *settings: Any, **_: Any) -> Shape:
        axes = distinct_axes(self.axes, x.ndim) or range(x.ndim)
        target, new = settings[0], dict(zip(axes, self._sizes(x.shape, *settings)))
        if self.keep_aspect_ratio_policy == "stretch":  # these keep what is fixed from varying
            new |= {a: n for a, n in zip(axes, target) if isinstance(n, int)}
            new |= {a: x.shape[a] for a, n in zip(axes, target) if isinstance(n, float) and n == 1}
        return tuple(new.get(axis, size) for axis, size in enumerate(x.shape))

    @sizing
    def _sizes(self, shape: Shape, *settings: Shape) -> Shape:
        return tuple(to.size for to in self.plan(shape, *settings))

    def run(self, x: Numbers, target: Array, roi: Reals | None = None) -> Result:
        self.checked_shape(x, target, roi)
        y: Result = x
        is_kept = np.array(True)
        for axis, cells, weights, is_inside in self.passes(x, target, roi):
            parts = [y.take(column, axis) for column in cells.T]
            factors = (_along(w, axis, x) for w in weights.T.astype(np.result_type(x, np.float32)))
            y = parts[0] if self.mode == "nearest" else sum(map(np.multiply, parts, factors))
            is_kept = is_kept & _along(is_inside, axis, x)
        y = y if is_kept.all() else np.where(is_kept, y, self.extrapolation_value)
        if not is_float(x.dtype) and y.dtype != x.dtype:
            y = np.rint(y).clip(np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return y.astype(x.dtype, copy=False)

    gradient = via("ResizeGradient", "dy x.shape target roi -> dx")


class ResizeGradient(_Resizing):
    def infer(self, dy: Spec, x: Spec, *settings: Spec) -> Spec:
        return x

    def run(self, dy: Floats, x: Floats, target: Array, roi: Reals | None = None) -> Result:
        sizes = {to.axis: to.size for to in self.plan(x.shape, *contents(target, roi))}
        expect_shape("dy", dy, tuple(sizes.get(at, size) for at, size in enumerate(x.shape)))
        for axis, cells, weights, _ in self.passes(x, target, roi):
            matrix = np.zeros((len(cells), x.shape[axis]), dy.dtype)
            np.add.at(matrix, (np.arange(len(cells))[:, None], cells), weights)
            dy = np.moveaxis(np.moveaxis(dy, axis, -1) @ matrix, -1, axis)
        return dy


class _Tap(NamedTuple):
    """Along one axis, for each point: a cell, its weight, and how that moves with the grid."""

    cell: Array
    weight: Array
    slope: Array


class _Sampling(Operator):
    mode: Literal["nearest", "linear", "cubic"] = "linear"
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros"
    align_corners: bool = False

    def result(self, x: Spec, grid: Spec) -> Spec:
        expect_rank("x", x, 3)
        expect_shape("The grid", grid, (x.shape[0], *grid.shape[1:-1][: x.ndim - 2], x.ndim - 2))
        require(grid.ndim == x.ndim and all(x.shape[2:]), "The grid does not fit x.")
        return x.with_shape(*x.shape[:2], *grid.shape[1:-1])

    def _padded(self, points: Array, size: int) -> tuple[Array, Any]:
        """The points, brought into the image as `padding_mode` says, and the slope of that."""
        slope: Any = 1
        if self.padding_mode == "reflection":
            low, width = (0, max(size - 1, 1)) if self.align_corners else (-0.5, size)
            phase = (points - low) % (2 * width)
            points, slope = low + width - abs(phase - width), np.sign(width - phase)
        if self.padding_mode == "zeros":
            return points, slope
        return points.clip(0, size - 1), slope * ((points > 0) & (points < size - 1))

    def _taps(self, coordinates: Array, size: int) -> Iterator[_Tap]:
        slope: Any = (size - self.align_corners) / 2
        points = np.nan_to_num(coordinates.astype(np.float64)) * slope + (size - 1) / 2
        if self.mode != "cubic":
            points, turn = self._padded(points, size)
            slope = slope * turn
        reach = _REACH[self.mode]
        for step in [0] if self.mode == "nearest" else range(1 - reach, reach + 1):
            if self.mode == "nearest":
                cell, weight, rise = np.rint(points), np.ones_like(points), 0 * points
            else:
                cell = np.floor(points) + step
                weight, rise = _weights(self.mode, cell - points)
            cell = self._padded(cell, size)[0]
            is_inside = (cell >= 0) & (cell < size)
            place = np.where(is_inside, cell, 0).astype(np.intp)
            yield _Tap(place, weight * is_inside, -rise * slope * is_inside)

    def corners(self, x: Array, grid: Array) -> Iterator[tuple[tuple[Any, ...], tuple[_Tap, ...]]]:
        """For each cell around the points: an index into x, and a tap for each axis."""
        batch = _along(np.arange(len(x)), 0, grid[..., 0])
        axes = [self._taps(grid[..., -1 - at], size) for at, size in enumerate(x.shape[2:])]
        for taps in itertools.product(*axes):
            yield (batch, slice(None), *(tap.cell for tap in taps)), taps


class GridSample(_Sampling):
    """x sampled at the points of a grid [batch, ..., coordinates], as by ONNX's operator.

    The coordinates run from -1 to 1, and that of the last axis of x comes first.
    """

    def infer(self, x: Spec, grid: Spec) -> Spec:
        return self.result(x, grid)

    def run(self, x: Floats, grid: Reals) -> Result:
        terms = (
            x[index] * np.prod([tap.weight for tap in taps], 0)[..., None].astype(x.dtype)
            for index, taps in self.corners(x, grid)
        )
        return np.moveaxis(sum(terms, next(terms)), -1, 1)

    gradient = via("GridSampleGradient", "dy x grid -> dx dgrid")


class GridSampleGradient(_Sampling):
    outputs = "dx dgrid"

    def infer(self, dy: Spec, x: Spec, grid: Spec) -> Specs:
        expect_shape("dy", dy, self.result(x, grid).shape)
        return x, grid

    def run(self, dy: Floats, x: Floats, grid: Reals) -> Arrays:
        dx, dgrid, dy = np.zeros_like(x), np.zeros_like(grid), np.moveaxis(dy, 1, -1)
        for index, taps in self.corners(x, grid):
            weights, effect = [tap.weight for tap in taps], (dy * x[index]).sum(-1)
            np.add.at(dx, index, dy * np.prod(weights, 0)[..., None])
            for at, tap in enumerate(taps):
                dgrid[..., -1 - at] += np.prod(
                    [effect, tap.slope, *weights[:at], *weights[at + 1 :]], 0
                )
        return dx, dgrid
