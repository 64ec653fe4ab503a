"""The necks, which narrow the features and crop the template's. They hold ADJUST.KWARGS."""

from collections.abc import Sequence
from dataclasses import dataclass

from blobgraph.errors import require
from blobgraph.models import Features
from blobgraph.tracking.model.layers import SiameseLayers

CROPPED_BELOW = 20
"""A feature map with a smaller side than this is taken to be the template's, and is cropped."""


def check_channels(key: str, stated: int | Sequence[int] | None, levels: list[Features]) -> None:
    """Input widths follow from the layers before, so they need no stating, but must be right."""
    actual = [level.channels for level in levels]
    listed = [stated] if isinstance(stated, int) else list(stated or actual)
    require(listed == actual, f"{key} is {listed}, but the layers before it give {actual}.")


def center_crop(layers: SiameseLayers, x: Features, side: int) -> Features:
    start, center = ((x.side or 0) - side) // 2, x.blob
    for axis, name in (2, "rows"), (3, "center"):  # Caffe2 slices one axis at a time
        starts, ends = [0, 0, 0, 0], [-1, -1, -1, -1]
        starts[axis], ends[axis] = start, start + side
        center = layers.model.net.Slice(center, layers.output(name), starts=starts, ends=ends)
    return Features(center, x.channels, side)


class Neck:
    def add(self, layers: SiameseLayers, levels: list[Features]) -> list[Features]:
        raise NotImplementedError


def _adjust(layers: SiameseLayers, x: Features, channels: int, center_size: int) -> Features:
    require(channels > 0, f"ADJUST.KWARGS.out_channels must be positive, not {channels}.")
    y = layers.normalized_conv(x, "downsample", 0, channels, 1)
    if y.side is None or y.side >= CROPPED_BELOW:
        return y
    require(
        0 < center_size <= y.side,
        f"ADJUST.KWARGS.center_size is {center_size}, but the map has a side of {y.side}.",
    )
    return center_crop(layers, y, center_size)


@dataclass(frozen=True)
class AdjustLayer(Neck):
    in_channels: int | None = None
    out_channels: int = 256
    center_size: int = 7

    def add(self, layers: SiameseLayers, levels: list[Features]) -> list[Features]:
        require(len(levels) == 1, "AdjustLayer takes one level. Set ADJUST.TYPE to AdjustAllLayer.")
        check_channels("ADJUST.KWARGS.in_channels", self.in_channels, levels)
        return [_adjust(layers, levels[0], self.out_channels, self.center_size)]


@dataclass(frozen=True)
class AdjustAllLayer(Neck):
    in_channels: tuple[int, ...] | None = None
    out_channels: tuple[int, ...] | None = None
    center_size: int = 7

    def add(self, layers: SiameseLayers, levels: list[Features]) -> list[Features]:
        check_channels("ADJUST.KWARGS.in_channels", self.in_channels, levels)
        widths = self.out_channels or (256,) * len(levels)
        require(
            len(widths) == len(levels),
            f"ADJUST.KWARGS.out_channels lists {len(widths)} levels, but {len(levels)} are used.",
        )
        numbers = [""] if len(levels) == 1 else [str(2 + index) for index in range(len(levels))]
        return [
            _adjust(layers.within(f"downsample{number}"), x, width, self.center_size)
            for number, x, width in zip(numbers, levels, widths)
        ]


NECKS: dict[str, type[Neck]] = {"AdjustLayer": AdjustLayer, "AdjustAllLayer": AdjustAllLayer}
