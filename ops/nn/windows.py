"""The geometry of a window that slides over an image: what convolution and pooling share."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Array, Shape, Shaped, Spec
from blobgraph.ops.common import Order, expect_rank, overruled

VALID, SAME, CAFFE_POOLING = 1, 2, 3  # the values of `legacy_pad`
MAX_GEOMETRY = 1 << 20


class Window(NamedTuple):
    """Each field has one entry for each spatial axis."""

    image: Shape
    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape
    """Before the image. What follows it is implied by `positions`."""
    positions: Shape

    def padded(self, x: Array, fill: Any = 0) -> Array:
        """A channels-last image within all the padding that the window reaches."""
        before = [max(pad, 0) for pad in self.pads]
        after = [n - size - pad for n, size, pad in zip(self._canvas_shape(), self.image, before)]
        return np.pad(x, [(0, 0), *zip(before, after), (0, 0)], constant_values=fill)

    def _canvas_shape(self) -> Shape:
        return tuple(
            max(
                max(pad, 0) + size, (count - 1) * stride + (kernel - 1) * dilation + 1 - min(pad, 0)
            )
            for size, kernel, stride, dilation, pad, count in zip(*self)
        )

    def unpadded(self, canvas: Array) -> Array:
        inside = (slice(max(p, 0), max(p, 0) + size) for p, size in zip(self.pads, self.image))
        return canvas[(slice(None), *inside)]

    def taps(self) -> Iterator[tuple[slice, ...]]:
        """For each cell of the kernel, the index of what it meets in a padded image."""
        per_axis = [
            [
                slice(first, first + (count - 1) * stride + 1, stride)
                for first in range(-min(pad, 0), kernel * dilation - min(pad, 0), dilation)
            ]
            for _, kernel, stride, dilation, pad, count in zip(*self)
        ]
        return itertools.product([slice(None)], *per_axis)

    def placed(self, tap: tuple[slice, ...], values: Array) -> Array:
        """The reverse of `padded(x)[tap]`: a padded image of zeros, with the values at the tap."""
        for axis, (at, size) in enumerate(zip(tap[1:], self._canvas_shape()), 1):
            before, after = values.shape[:axis], values.shape[axis + 1 :]
            gaps = [(0, (at.step - 1) * (other == axis + 1)) for other in range(values.ndim + 1)]
            spaced = np.pad(np.expand_dims(values, axis + 1), gaps)
            spaced = spaced.reshape(*before, values.shape[axis] * at.step, *after)
            margins = [(0, 0)] * values.ndim
            margins[axis] = at.start, size - at.stop
            values = np.pad(spaced[(*[slice(None)] * axis, slice(at.stop - at.start))], margins)
        return values

    @property
    def cells(self) -> int:
        return math.prod(self.kernel)


def along_a_line(pixels: int) -> Window:
    """The window that makes a convolution a plain product, with a pixel for each row."""
    return Window((pixels,), (1,), (1,), (1,), (0,), (pixels,))


class Ordered(Operator, abstract=True):
    """An operator on images whose channels come first or last, as `order` says."""

    order: Order = "NCHW"

    def split_shape(self, x: Shaped, role: str = "x") -> tuple[int, int, Shape]:
        """The batch size, the number of channels and the spatial sizes."""
        expect_rank(role, x, 2)
        if self.order == "NCHW":
            return x.shape[0], x.shape[1], x.shape[2:]
        return x.shape[0], x.shape[-1], x.shape[1:-1]

    def join_shape(self, batch: int, channels: int, spatial: Shape) -> Shape:
        return (batch, channels, *spatial) if self.order == "NCHW" else (batch, *spatial, channels)

    def image_axes(self, rank: int = 4) -> Shape:
        return tuple(range(2, rank) if self.order == "NCHW" else range(1, rank - 1))

    def channels_last(self, x: Array) -> Array:
        return np.moveaxis(x, 1, -1) if self.order == "NCHW" else x

    def in_order(self, channels_last: Array) -> Array:
        return np.moveaxis(channels_last, -1, 1) if self.order == "NCHW" else channels_last


class Windowed(Ordered, abstract=True):
    """The window is given by `kernel`, `stride`, `pad` and `dilation` for all axes alike, by their
    `_h` and `_w` forms (`pad_t`, `pad_l`, `pad_b`, `pad_r`), or by lists such as `kernels`.
    `legacy_pad` is 1 for no padding, 2 for an output of size / stride, 3 for Caffe's pooling.
    `same_pad` and `round_up` do what ONNX's `auto_pad` and `ceil_mode` do.
    """

    kernel: int | None = None
    kernel_h: int | None = None
    kernel_w: int | None = None
    kernels: tuple[int, ...] = ()
    stride: int | None = None
    stride_h: int | None = None
    stride_w: int | None = None
    strides: tuple[int, ...] = ()
    dilation: int | None = None
    dilation_h: int | None = None
    dilation_w: int | None = None
    dilations: tuple[int, ...] = ()
    pad: int | None = None
    pad_t: int | None = None
    pad_l: int | None = None
    pad_b: int | None = None
    pad_r: int | None = None
    pads: tuple[int, ...] = ()
    legacy_pad: int = 0
    same_pad: Literal["NOTSET", "SAME_UPPER", "SAME_LOWER"] = "NOTSET"
    round_up: bool = False

    sides_come_first: ClassVar[bool] = False
    """True if `kernel_h` and its like take precedence over `kernel` and `kernels`."""

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints = super().unheeded(arguments, inputs)
        for name in () if cls.sides_come_first else arguments.keys() - complaints.keys():
            setting, _, side = name.rpartition("_")
            winner = next((key for key in (f"{setting}s", setting) if key in arguments), None)
            if (
                len(side) == 1
                and winner
                and np.any(np.not_equal(arguments[winner], arguments[name]))
            ):
                complaints[name] = overruled(name, winner)
        for name in "kernel", "stride", "dilation", "pad":
            if {name, f"{name}s"} <= arguments.keys() and np.any(
                np.not_equal(arguments[name], arguments[f"{name}s"])
            ):
                complaints[name] = f'"{name}" and "{name}s" differ. Give only one of the two.'
        return complaints

    def per_axis(self, name: str, defaults: Shape, least: int = 1, sides: str = "hw") -> Shape:
        """One of the geometry's settings, from whichever of its three spellings was used."""
        common, named = getattr(self, name), [getattr(self, f"{name}_{side}") for side in sides]
        values: Shape = getattr(self, name + "s")
        if not values and common is not None:
            values = (common,) * len(defaults)
        elif not values and any(value is not None for value in named):
            values = tuple(d if v is None else v for v, d in zip(named, itertools.cycle(defaults)))
        values = values or defaults
        require(
            len(values) == len(defaults),
            f"`{name}` has {len(values)} entries, but this input needs {len(defaults)}.",
        )
        require(
            all(least <= value <= MAX_GEOMETRY for value in values),
            f"`{name}` must lie from {least} to {MAX_GEOMETRY}, but is {list(values)}.",
        )
        return values

    def padding(self, rank: int) -> tuple[Shape, Shape]:
        pads = self.per_axis("pad", (0,) * 2 * rank, least=0, sides="tlbr")
        return pads[:rank], pads[rank:]

    def window_over(self, image: Shape, kernel: Shape) -> Window:
        ones = (1,) * len(image)
        strides, dilations = self.per_axis("stride", ones), self.per_axis("dilation", ones)
        before, after = self.padding(len(image))
        require(0 <= self.legacy_pad <= CAFFE_POOLING, "legacy_pad must be 0, 1, 2 or 3.")
        require(
            self.legacy_pad not in (VALID, SAME) or not any(before + after),
            f"legacy_pad={self.legacy_pad} sets the padding itself; leave `pad` out.",
        )
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations)]
        axes = [self._slide(*axis) for axis in zip(image, spans, strides, before, after)]
        pads, positions = (tuple(axis[field] for axis in axes) for field in range(2))
        require(
            all(count > 0 for count in positions),
            f"The window {spans} is larger than the padded image {list(image)}.",
        )
        return Window(image, kernel, strides, dilations, pads, positions)

    def _slide(self, size: int, span: int, stride: int, before: int, after: int) -> tuple[int, int]:
        """The padding before the image, and the number of positions, along one axis."""
        if self.same_pad != "NOTSET":
            count = -(-size // stride)
            missing = max((count - 1) * stride + span - size, 0)
            return (missing + (self.same_pad == "SAME_LOWER")) // 2, count
        if self.round_up:
            count = -(-(size + before + after - span) // stride) + 1
            return before, count - 1 if (count - 1) * stride >= size + before else count
        if self.legacy_pad == SAME:
            count = -(-size // stride)
            return math.trunc(((count - 1) * stride + span - size) / 2), count
        if self.legacy_pad == CAFFE_POOLING:
            count = -(-(size + 2 * before - span) // stride) + 1
            return before, count - (before > 0 and (count - 1) * stride >= size + before)
        return before, (size + before + after - span) // stride + 1

    def image_spec(self, like: Spec, batch: int, channels: int, spatial: Shape) -> Spec:
        return like.with_shape(*self.join_shape(batch, channels, spatial))
