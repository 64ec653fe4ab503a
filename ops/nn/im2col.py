"""Unfolding an image's windows into channels, and folding them back."""

import numpy as np

from blobgraph.autograd import via
from blobgraph.errors import require
from blobgraph.graph.schema import Floats
from blobgraph.graph.spec import Array, Result, Shape, Shaped, Spec
from blobgraph.ops.common import expect_rank, expect_shape
from blobgraph.ops.nn.windows import MAX_GEOMETRY, Window, Windowed


class _Patching(Windowed):
    sides_come_first = True

    def per_axis(self, name: str, defaults: Shape, least: int = 1, sides: str = "hw") -> Shape:
        named = [getattr(self, f"{name}_{side}") for side in sides]
        general = super().per_axis(name, defaults, least, sides)
        values = tuple(g if own is None else own for own, g in zip(named, general))
        is_sane = all(least <= value <= MAX_GEOMETRY for value in values)
        require(is_sane, f"`{name}` is out of range: {list(values)}.")
        return values

    def window(self, image: Shaped) -> Window:
        expect_rank("The image", image, 4, 4)
        sized = self.kernel is not None or self.kernels or (self.kernel_h and self.kernel_w)
        require(sized, "It needs `kernel`.")
        return self.window_over(self.split_shape(image)[2], self.per_axis("kernel", (1, 1)))

    def columns(self, image: Spec) -> Spec:
        (batch, channels, _), window = self.split_shape(image), self.window(image)
        return self.image_spec(image, batch, channels * window.cells, window.positions)

    def cell_axis(self) -> int:
        """Where the kernel's cells lie beside the channels, in a channels-last array."""
        return -1 if self.order == "NCHW" else -2


class Im2Col(_Patching):
    """For each position of a window as in Conv, all that it covers, as channels.

    They are ordered like a filter of Conv: [channels, *kernel], or [*kernel, channels] in NHWC.
    """

    def infer(self, x: Spec) -> Spec:
        return self.columns(x)

    def run(self, x: Floats) -> Result:
        window = self.window(x)
        padded = window.padded(self.channels_last(x))
        cells = np.stack([padded[tap] for tap in window.taps()], self.cell_axis())
        return self.in_order(cells.reshape(*cells.shape[:3], padded.shape[-1] * window.cells))

    gradient = via("Col2Im", "dy x.shape -> dx")


class Col2Im(_Patching):
    """The columns that Im2Col makes of an image shaped as `like`, added back into such an image."""

    def infer(self, x: Spec, like: Spec) -> Spec:
        expect_shape("For this image and window, the columns", x, self.columns(like).shape)
        return x.with_shape(*like.shape)

    def run(self, x: Floats, like: Array) -> Result:
        window, columns = self.window(like), self.channels_last(x)
        padded = window.padded(np.zeros(self.channels_last(like).shape, x.dtype))
        sizes = [padded.shape[-1]] * 2
        sizes[self.cell_axis()] = window.cells
        cells = np.moveaxis(columns.reshape(*columns.shape[:3], *sizes), self.cell_axis(), 0)
        for tap, cell in zip(window.taps(), cells):
            padded[tap] += cell
        return self.in_order(window.unpadded(padded))

    gradient = via("Im2Col", "dy -> dx")
