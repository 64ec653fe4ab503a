"""SiamMask's heads, which give the target's outline as one cell of the score map sees it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from blobgraph.errors import require
from blobgraph.models import Features
from blobgraph.tracking.model.heads import DepthwiseBranch
from blobgraph.tracking.model.layers import SiameseLayers


@dataclass(frozen=True)
class MaskCorr:
    """MASK.KWARGS. `out_channels` is the number of pixels in the coarse mask."""

    in_channels: int | None = None
    hidden: int = 256
    out_channels: int = 63 * 63
    kernel_size: int = 3
    hidden_kernel_size: int = 5  # has no effect in pysot either

    def __post_init__(self) -> None:
        is_square = (
            self.out_channels > 0 and math.isqrt(self.out_channels) ** 2 == self.out_channels
        )
        require(is_square, f"out_channels must be a square number, not {self.out_channels}.")
        require(self.kernel_size > 0, "kernel_size must be positive.")

    def branch(self, layers: SiameseLayers) -> DepthwiseBranch:
        return DepthwiseBranch(layers.within("mask_head"), self.hidden, self.kernel_size)


class Window(NamedTuple):
    """The part of a backbone level that belongs to a cell, and the widths that refine it."""

    pad: int
    stride: int
    side: int
    hidden: int
    channels: int


REFINE_WINDOWS = Window(16, 4, 61, 16, 4), Window(8, 2, 31, 64, 16), Window(4, 1, 15, 128, 32)
"""For the backbone's levels 0, 1 and 2."""
REFINED_SIDE = 127


def _two_convs(layers: SiameseLayers, x: Features, name: str, *widths: int) -> Features:
    for at, width in zip((0, 2), widths):
        x = layers.relu(layers.conv(x, f"{name}.{at}", width, 3, bias=True, pad=1))
    return x


def refine(layers: SiameseLayers, cell: Features, windows: list[Features]) -> Features:
    """The mask's logits, from the cell's correlation vector and its three windows."""
    net, coarsest = layers.model.net, REFINE_WINDOWS[-1]
    side, channels = coarsest.side, coarsest.channels
    filters = layers.uniform_filters("deconv", (cell.channels, channels, side, side), channels)
    blob = net.ConvTranspose(
        [cell.blob, *filters], layers.output("deconv"), kernel=side, stride=side
    )
    x = Features(blob, channels, side)
    finer = Window(0, 0, REFINED_SIDE, 0, 1), *REFINE_WINDOWS
    for step, level in enumerate((2, 1, 0)):
        window, target = REFINE_WINDOWS[level], finer[level]
        own = _two_convs(layers, x, f"h{level}", window.channels, window.channels)
        lateral = _two_convs(layers, windows[level], f"v{level}", window.hidden, window.channels)
        x = layers.add(own, lateral, f"sum{step}")
        # Just over the ratio, so that rounding down gives the wanted size and the same sources.
        scale = target.side / window.side * (1 + 1e-6)
        name = layers.output(f"resized{step}")
        blob = net.ResizeNearest(x.blob, name, height_scale=scale, width_scale=scale)
        x = Features(blob, x.channels, target.side)
        x = layers.conv(x, f"post{step}", target.channels, 3, bias=True, pad=1)
    return x
