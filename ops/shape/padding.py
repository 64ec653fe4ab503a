"""Padding an image, and moving its pixels into the batch and back."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats, Numbers
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import overruled
from blobgraph.ops.nn.resampling import Planar, scattered
from blobgraph.ops.nn.windows import MAX_GEOMETRY


class _Padded(Planar):
    pad: int = 0
    pad_t: int | None = None
    pad_l: int | None = None
    pad_b: int | None = None
    pad_r: int | None = None
    pads: tuple[int, ...] = ()

    @classmethod
    def unheeded(cls, arguments: Mapping[str, Any], inputs: int) -> dict[str, str]:
        complaints = super().unheeded(arguments, inputs)
        for name, pad in zip(("pad_t", "pad_l", "pad_b", "pad_r"), arguments.get("pads", ())):
            if arguments.get(name, pad) != pad:
                complaints[name] = overruled(name, "pads")
        return complaints

    def margins(self) -> list[tuple[int, int]]:
        """For the height and the width, the padding before and after."""
        sides = self.pad_t, self.pad_l, self.pad_b, self.pad_r
        pads = self.pads or [self.pad if side is None else side for side in sides]
        require(len(pads) == 4, "`pads` must list the top, the left, the bottom and the right.")
        require(max(map(abs, pads)) <= MAX_GEOMETRY, f"The padding is at most {MAX_GEOMETRY}.")
        return list(zip(pads[:2], pads[2:]))

    def grown(self, size: Shape, sign: int = 1) -> Shape:
        """The size with the padding added, or with a sign of -1 taken away."""
        new = tuple(n + sign * sum(margin) for n, margin in zip(size, self.margins()))
        require(min(new) >= 0, f"With this padding, the size {list(size)} would be {list(new)}.")
        return new

    def framed(self, x: Array, sign: int = 1, fill: float = 0) -> Array:
        """x within constant padding, where a negative one crops."""
        kept, widths = [slice(None)] * 4, [(0, 0)] * 4
        sizes = self.grown(self.image_size(x), sign)
        for axis, size, (before, _) in zip(self.image_axes(), sizes, self.margins()):
            start, place = max(-sign * before, 0), min(max(sign * before, 0), size)
            count = max(min(x.shape[axis] - start, size - place), 0)
            kept[axis], widths[axis] = slice(start, start + count), (place, size - place - count)
        return np.pad(x[tuple(kept)], widths, constant_values=fill)


class _PaddedInMode(_Padded):
    mode: Literal["constant", "reflect", "edge"] = "constant"
    value: float = 0.0

    def sources(self, size: int, before: int, after: int) -> Array:
        """For each line of the padded image along one axis, the line that it copies."""
        require(size, f'An empty image cannot be padded in the mode "{self.mode}".')
        places = np.arange(-before, size + after)
        if self.mode == "edge" or size == 1:
            return np.clip(places, 0, size - 1)
        return size - 1 - np.abs(places % (2 * size - 2) - (size - 1))


class PadImage(_PaddedInMode):
    """x padded by `pad` on all sides, by `pad_t`, `pad_l`, `pad_b` and `pad_r`, or by `pads`.

    `mode` fills the padding with `value`, a mirror image or the edge. Negative padding crops.
    """

    def infer(self, x: Spec) -> Spec:
        return self.with_size(x, self.grown(self.image_size(x)))

    def run(self, x: Floats) -> Result:
        if self.mode == "constant":
            return self.framed(x, fill=self.value)
        for axis, margin in zip(self.image_axes(), self.margins()):
            x = x.take(self.sources(x.shape[axis], *margin), axis)
        return x

    gradient = via("PadImageGradient", "dy -> dx")


class PadImageGradient(_PaddedInMode):
    def infer(self, dy: Spec) -> Spec:
        return self.with_size(dy, self.grown(self.image_size(dy), -1))

    def run(self, dy: Floats) -> Result:
        if self.mode == "constant":
            return self.framed(dy, -1)
        for axis, margin in zip(self.image_axes(), self.margins()):
            size = dy.shape[axis] - sum(margin)
            dy = scattered(dy, self.sources(size, *margin), size, axis)
        return dy


class _Blocked(_Padded):
    block_size: int = 2

    def sizes(self, x: Shaped) -> tuple[int, int, Shape]:
        require(self.block_size > 0, f"block_size={self.block_size} must be positive.")
        return *self.split_shape(x)[:2], self.image_size(x)


class SpaceToBatch(_Blocked):
    """x padded with zeros as by PadImage, then dealt into `block_size`² smaller images: one for
    each place within a block of pixels. In the new batch, that place counts before the sample.
    """

    def infer(self, x: Spec) -> Spec:
        batch, channels, image = self.sizes(x)
        block, padded = self.block_size, self.grown(image)
        require(
            all(size % block == 0 for size in padded),
            f"block_size={block} must divide the padded size {list(padded)}.",
        )
        blocks = tuple(size // block for size in padded)
        return x.with_shape(*self.join_shape(batch * block**2, channels, blocks))

    def run(self, x: Numbers) -> Result:
        batch, channels, (height, width) = self.sizes(self.infer(Spec.of(x)))
        block, padded = self.block_size, self.channels_last(self.framed(x))
        tiles = padded.reshape(len(x), height, block, width, block, channels)
        dealt = tiles.transpose(2, 4, 0, 1, 3, 5)
        return self.in_order(dealt.reshape(batch, height, width, channels))

    gradient = via("BatchToSpace", "dy -> dx")


class BatchToSpace(_Blocked):
    """The reverse of SpaceToBatch: it puts the images together, and crops the padding."""

    def infer(self, x: Spec) -> Spec:
        batch, channels, blocks = self.sizes(x)
        block = self.block_size
        require(batch % block**2 == 0, f"block_size² = {block**2} must divide the batch, {batch}.")
        image = self.grown(tuple(count * block for count in blocks), -1)
        return x.with_shape(*self.join_shape(batch // block**2, channels, image))

    def run(self, x: Numbers) -> Result:
        batch, channels, (height, width) = self.sizes(x)
        block, samples = self.block_size, batch // self.block_size**2
        dealt = self.channels_last(x).reshape(block, block, samples, height, width, channels)
        tiles = dealt.transpose(2, 3, 0, 4, 1, 5)
        padded = tiles.reshape(samples, height * block, width * block, channels)
        return self.framed(self.in_order(padded), -1)

    gradient = via("SpaceToBatch", "dy -> dx")
