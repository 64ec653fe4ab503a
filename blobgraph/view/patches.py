"""Images, filters and activations side by side, in matplotlib's current figure."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from blobgraph.errors import import_extra, require
from blobgraph.graph.spec import Array

Background = Callable[[Array], Any]


def ChannelFirst(arr: Array) -> Array:
    """HWC as CHW, or NHWC as NCHW."""
    return np.moveaxis(arr, -1, -3)


def ChannelLast(arr: Array) -> Array:
    """CHW as HWC, or NCHW as NHWC."""
    return np.moveaxis(arr, -3, -1)


def _pyplot() -> Any:
    return import_extra("matplotlib.pyplot", "plots", "Showing images")


def _colours(image: Array, cmap: Any) -> Any:
    return "gray" if cmap is None and image.ndim == 2 else cmap


class PatchVisualizer:
    """Shows patches, `gap` pixels apart. Each is H x W, H x W x 1 or 3, or a flattened square.

    The methods return the image that they show.
    """

    def __init__(self, gap: int = 1) -> None:
        self.gap = gap

    def ShowSingle(self, patch: Array, cmap: Any = None) -> Array:
        image = np.reshape(patch, self._image_shape(np.asarray(patch)))
        _pyplot().imshow(image, cmap=_colours(image, cmap))
        return image

    def ShowMultiple(
        self,
        patches: Array,
        ncols: int | None = None,
        cmap: Any = None,
        bg_func: Background = np.mean,
    ) -> Array:
        """The patches in a grid, on a ground whose value is `bg_func(patches)`."""
        patches = np.asarray(patches)
        require(patches.ndim > 1 and len(patches), f"There are no patches in {patches.shape}.")
        shape = self._image_shape(patches[0])
        columns = ncols or math.ceil(math.sqrt(len(patches)))
        rows = math.ceil(len(patches) / columns)
        height, width = shape[0] + self.gap, shape[1] + self.gap
        size = (rows * height - self.gap, columns * width - self.gap, *shape[2:])
        image = np.full(size, bg_func(patches), np.float64)
        for index, patch in enumerate(patches):
            top, left = index // columns * height, index % columns * width
            image[top : top + shape[0], left : left + shape[1]] = patch.reshape(shape)
        _pyplot().imshow(image, cmap=_colours(image, cmap), interpolation="nearest")
        _pyplot().axis("off")
        return image

    def ShowImages(self, patches: Array, *args: Any, **kwargs: Any) -> Array:
        """`ShowMultiple`, with the values stretched to lie between 0 and 1."""
        raised = np.asarray(patches, np.float64) - np.min(patches)
        return self.ShowMultiple(raised / (raised.max() or 1), *args, **kwargs)

    def ShowChannels(self, patch: Array, cmap: Any = None, bg_func: Background = np.mean) -> Array:
        """Each channel of one H x W x C patch as a grey image."""
        require(np.ndim(patch) == 3, f"One image has three dimensions, not {np.shape(patch)}.")
        return self.ShowMultiple(ChannelFirst(patch), cmap=cmap, bg_func=bg_func)

    def get_patch_shape(self, patch: Array) -> tuple[int, ...]:
        """The shape of a flattened square, grey or in colour."""
        side, colour_side = math.isqrt(patch.size), math.isqrt(patch.size // 3)
        if side**2 == patch.size:
            return side, side
        require(3 * colour_side**2 == patch.size, f"{patch.size} values make no square image.")
        return colour_side, colour_side, 3

    def _image_shape(self, patch: Array) -> tuple[int, ...]:
        if patch.ndim == 1:
            return self.get_patch_shape(patch)
        require(
            patch.ndim > 1 and patch.shape[2:] in [(), (1,), (3,)],
            f"A patch of the shape {patch.shape} is neither grey nor in colour. "
            "Check the order of its axes, or use ShowChannels.",
        )
        return tuple(patch.shape if patch.shape[2:] == (3,) else patch.shape[:2])


def _shortcut(method: Callable[..., Array], arrange: Callable[[Array], Array]) -> Any:
    def show(patch: Array, *args: Any, **kwargs: Any) -> None:
        method(PatchVisualizer(), arrange(patch), *args, **kwargs)

    show.__name__, show.__doc__ = method.__name__, method.__doc__
    return staticmethod(show)


class NHWC:
    """The methods of `PatchVisualizer`, as functions that return nothing."""

    ShowSingle = _shortcut(PatchVisualizer.ShowSingle, np.asarray)
    ShowMultiple = _shortcut(PatchVisualizer.ShowMultiple, np.asarray)
    ShowImages = _shortcut(PatchVisualizer.ShowImages, np.asarray)
    ShowChannels = _shortcut(PatchVisualizer.ShowChannels, np.asarray)


class NCHW:
    """The same as `NHWC`, for images whose channels come first."""

    ShowSingle = _shortcut(PatchVisualizer.ShowSingle, ChannelLast)
    ShowMultiple = _shortcut(PatchVisualizer.ShowMultiple, ChannelLast)
    ShowImages = _shortcut(PatchVisualizer.ShowImages, ChannelLast)
    ShowChannels = _shortcut(PatchVisualizer.ShowChannels, ChannelLast)
