"""Images in which each row and column comes from one or two of the input's."""

from typing import TypeAlias

import numpy as np

from blobgraph.autograd import Backward, via
from blobgraph.errors import require
from blobgraph.graph.operator import Operator
from blobgraph.graph.schema import Floats, Reals
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape, expect_size
from blobgraph.ops.nn.windows import MAX_GEOMETRY, Ordered
from blobgraph.sizes import sizing

Blend: TypeAlias = list[tuple[Array, Array | None]]
"""Along one axis, each term of a result: the lines that it reads, and any weights for them."""


def scattered(dy: Array, sources: Array, size: int, axis: int) -> Array:
    """The gradient of `x.take(sources, axis)`, for an x of this size along the axis."""
    dx = np.zeros((*dy.shape[:axis], size, *dy.shape[axis + 1 :]), dy.dtype)
    lines = np.moveaxis(dx, axis, 0)
    for source, line in zip(sources, np.moveaxis(dy, axis, 0)):
        lines[source] += line
    return dx


class Planar(Ordered, abstract=True):
    """An operator on images with a height and a width."""

    def image_size(self, x: Shaped) -> Shape:
        expect_rank("The image", x, 4, 4)
        return self.split_shape(x)[2]

    def with_size(self, x: Shaped, size: Shape) -> Spec:
        return Spec(self.join_shape(*self.split_shape(x)[:2], size), x.dtype)


@sizing
def _scaled(size: int, factor: float) -> int:
    """The product is a float32, in which 10 times 0.7 is not below 7."""
    return int(np.float32(size) * np.float32(factor))


class _Resizing(Planar):
    height_scale: float = 1.0
    width_scale: float = 1.0

    def factors(self, scales: Array | None) -> Array:
        given = (self.height_scale, self.width_scale) if scales is None else scales.ravel()
        return np.array(given, np.float32)

    def result(self, x: Shaped, scales: Array | None) -> Spec:
        factors = self.factors(scales)
        require(
            ((factors > 0) & (factors <= MAX_GEOMETRY)).all(),
            f"The scales must be above 0 and at most {MAX_GEOMETRY}, but are {factors.tolist()}.",
        )
        y = self.with_size(x, tuple(map(_scaled, self.image_size(x), factors.tolist())))
        y.check_limits()
        return y

    def blend(self, old: int, new: int, factor: np.float32) -> Blend:
        raise NotImplementedError

    def blends(self, x: Array, scales: Array | None) -> list[Blend]:
        sizes = self.image_size(x), self.image_size(self.result(x, scales))
        return list(map(self.blend, *sizes, self.factors(scales)))


def _weighted(x: Array, weights: Array | None, axis: int) -> Result:
    if weights is None:
        return x
    return x * weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))


class _Nearest(_Resizing):
    def blend(self, old: int, new: int, factor: np.float32) -> Blend:
        sources = (np.arange(new, dtype=np.float32) / factor).astype(np.intp)
        return [(np.minimum(sources, old - 1), None)]


class _Bilinear(_Resizing):
    def blend(self, old: int, new: int, factor: np.float32) -> Blend:
        places = np.linspace(0, old - 1, new)
        before = places.astype(np.intp)
        past = places - before
        return [(before, 1 - past), (np.minimum(before + 1, old - 1), past)]


class _Forward(_Resizing):
    def infer(self, x: Spec, scales: Spec | None = None) -> Spec | None:
        self.image_size(x)
        expect_size("The scales, for height and width,", scales, 2)
        return self.result(x, None) if scales is None else None

    def run(self, x: Floats, scales: Reals | None = None) -> Result:
        for axis, blend in zip(self.image_axes(), self.blends(x, scales)):
            terms = [_weighted(x.take(sources, axis), weights, axis) for sources, weights in blend]
            x = sum(terms[1:], terms[0])
        return x

    def gradient(self, g: Backward) -> None:
        g.emit(f"{self.definition.type}Gradient", "dy x.shape scales -> dx")


class _Backward(_Resizing):
    def infer(self, dy: Spec, x: Spec, scales: Spec | None = None) -> Spec:
        self.image_size(x)
        expect_size("The scales, for height and width,", scales, 2)
        return x

    def run(self, dy: Floats, x: Floats, scales: Reals | None = None) -> Result:
        expect_shape("dy", dy, self.result(x, scales).shape)
        for axis, blend in zip(self.image_axes(), self.blends(x, scales)):
            terms = [scattered(_weighted(dy, w, axis), at, x.shape[axis], axis) for at, w in blend]
            dy = sum(terms[1:], terms[0])
        return dy


class ResizeNearest(_Nearest, _Forward):
    """x resized by `height_scale` and `width_scale`, or by a second input that holds these two.

    The new sizes are rounded down. Pixel i of the result is pixel i / scale of x, rounded down.
    """


class ResizeNearestGradient(_Nearest, _Backward):
    pass


class UpsampleBilinear(_Bilinear, _Forward):
    """x resized as by ResizeNearest, but with bilinear interpolation and the corners aligned."""


class UpsampleBilinearGradient(_Bilinear, _Backward):
    pass


class _Upsampling(Operator):
    scale: int = 2

    def enlarged(self, x: Spec) -> Spec:
        expect_rank("The map", x, 3, 4)
        require(self.scale > 0, f"scale={self.scale} must be positive.")
        return x.with_shape(*x.shape[:-2], *(size * self.scale for size in x.shape[-2:]))


class UpsampleNearest(_Upsampling):
    """x with each pixel repeated `scale` times along both of the last two axes."""

    def infer(self, x: Spec) -> Spec:
        return self.enlarged(x)

    def run(self, x: Floats) -> Result:
        return x.repeat(self.scale, -1).repeat(self.scale, -2)

    gradient = via("UpsampleNearestGradient", "x.shape dy -> dx")


class UpsampleNearestGradient(_Upsampling):
    def infer(self, x: Spec, dy: Spec) -> Spec:
        expect_shape("dy", dy, self.enlarged(x).shape)
        return x

    def run(self, x: Floats, dy: Floats) -> Result:
        *front, height, width = x.shape
        return dy.reshape(*front, height, self.scale, width, self.scale).sum(axis=-3).sum(axis=-1)
