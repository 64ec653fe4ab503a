"""A layer's filters, or what it made of one sample, as a grid of pictures."""

import math
from typing import Any, Literal

import numpy as np

from blobgraph.errors import import_extra, require
from blobgraph.graph.reference import BlobName, blob_name
from blobgraph.graph.spec import Array, Int8Tensor
from blobgraph.proto.dtypes import kind_of
from blobgraph.runtime.current import current
from blobgraph.view.tables import printable

Order = Literal["NCHW", "NHWC"]


def show_filters(
    weights: BlobName | Array, *, most: int = 64, order: Order = "NCHW", ax: Any = None
) -> None:
    """Plot a convolution's weights, from a blob or an array, with the middle of the scale at zero.

    Filters of three channels show in colour, and deeper ones as a row of their first channels.
    """
    title, filters = _fetched(weights, order, most)
    count, depth = filters.shape[:2]
    limit = np.abs(filters[np.isfinite(filters)]).max(initial=0) or 1
    if depth in (1, 3):
        tiles, columns, shown = filters[:most], None, min(count, most)
    else:
        columns = min(depth, 2 * math.isqrt(most), most)
        shown = min(count, most // columns)
        tiles = filters[:shown, :columns].reshape(-1, 1, *filters.shape[2:])
    _plot(tiles / limit / 2 + 0.5, columns, "RdBu_r", f"{title}{shown} of {count} filters", ax)


def show_feature_maps(
    blob: BlobName | Array,
    sample: int = 0,
    *,
    most: int = 64,
    order: Order = "NCHW",
    ax: Any = None,
) -> None:
    """Plot each channel of one sample in a batch, from a blob or an array, on a common scale."""
    title, batch = _fetched(blob, order, most)
    require(-len(batch) <= sample < len(batch), f"A batch of {len(batch)} has no sample {sample}.")
    maps = batch[sample, :most, None]
    finite = maps[np.isfinite(maps)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    caption = f"{title}{len(maps)} of {batch.shape[1]} maps, from {low:.3g} to {high:.3g}"
    _plot((maps - low) / (high - low or 1), None, "viridis", caption, ax)


def _fetched(source: BlobName | Array, order: Order, most: int) -> tuple[str, Array]:
    """The start of a title, and the values with their channels first."""
    require(order in ("NCHW", "NHWC"), f'The order is "NCHW" or "NHWC", not {order!r}.')
    require(most > 0, f"most={most} must be positive.")
    name = printable(blob_name(source)) if isinstance(source, BlobName) else ""
    given = current().FetchBlob(source) if isinstance(source, BlobName) else source
    values = given.real_values() if isinstance(given, Int8Tensor) else np.asarray(given)
    require(
        values.ndim == 4 and values.size and kind_of(values.dtype) in "fiub",
        f"{name or 'The array'} must hold numbers in four dimensions, but is "
        f"{values.dtype}{list(values.shape)}.",
    )
    values = values if order == "NCHW" else np.moveaxis(values, -1, 1)
    return f"{name}: " * bool(name), values.astype(np.float32)


def _plot(tiles: Array, columns: int | None, colours: str, title: str, ax: Any) -> None:
    """Tiles are [count, 1 or 3, height, width], from 0 to 1. Gaps and NaNs stay transparent."""
    pyplot = import_extra("matplotlib.pyplot", "plots", "Plotting")
    count, depth, height, width = tiles.shape
    columns = columns or min(count, math.ceil(math.sqrt(2 * count)))
    rows, gap = -(-count // columns), max(1, width // 16)
    grid = np.zeros((rows * (height + gap) - gap, columns * (width + gap) - gap, 4))
    for index, tile in enumerate(tiles):
        top, left = index // columns * (height + gap), index % columns * (width + gap)
        pixels = grid[top : top + height, left : left + width]
        shades = np.nan_to_num(tile).clip(0, 1)
        pixels[..., :3] = (
            np.moveaxis(shades, 0, -1)
            if depth == 3
            else pyplot.get_cmap(colours)(shades[0])[..., :3]
        )
        pixels[..., 3] = np.isfinite(tile).all(axis=0)
    if ax is None:
        _, ax = pyplot.subplots(figsize=(7, min(7 * grid.shape[0] / grid.shape[1], 9) + 0.4))
    ax.imshow(grid, interpolation="nearest")
    ax.set_title(title, fontsize=10, parse_math=False)
    ax.axis("off")
