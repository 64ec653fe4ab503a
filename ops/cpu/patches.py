"""Unfolding an image into rows of patches, and adding such rows back onto an image.

A patch holds its taps row by row, and for each tap the channels of one group. Where the taps of a
row lie side by side in the image, they are moved as one run.
"""

from blobgraph.ops.cpu.geometry import Geometry, offset_of, origin
from blobgraph.ops.cpu.packing import clear_run, copy_run
from blobgraph.runtime.cpu.compiler import inline, routine
from blobgraph.runtime.cpu.pointers import F32, is_given
from blobgraph.runtime.cpu.target import WIDTH
from blobgraph.runtime.cpu.tasks import ceil_div, stepping
from blobgraph.runtime.cpu.vectors import load, load_some, splat, store, store_some


@inline
def _taps_in_a_run(g: Geometry, channels: int) -> int:
    return g.x.kernel if channels == g.channels and g.x.dilation == 1 else 1


@inline
def _part_inside(g: Geometry, channels: int, taps: int, column: int) -> tuple[int, int]:
    """The floats of a run, starting at this column, that lie within the image."""
    first = min(max(-column, 0), taps)
    return first * channels, max(min(g.x.size - column, taps), first) * channels


@routine
def unfold(
    x: F32,
    g: Geometry,
    channels: int,
    pixel: int,
    count: int,
    left: int,
    right: int,
    patches: F32,
    patch_row: int,
) -> int:
    """Write the columns from `left` to `right` of the patches of `count` output pixels."""
    taps = _taps_in_a_run(g, channels)
    run, runs_across, step = taps * channels, g.x.kernel // taps, g.x.stride * g.channels
    first_run, last_run = left // run, ceil_div(right, run)
    line, position = divmod(pixel, g.x.positions)
    image, output_row = divmod(line, g.y.positions)
    while count > 0:
        length = min(count, g.x.positions - position)
        tap_y, tap_x = divmod(first_run, runs_across)
        for start in stepping(first_run * run, last_run * run, run):
            low, high = max(left - start, 0), min(right - start, run)
            row = origin(g.y, output_row) + tap_y * g.y.dilation
            column = origin(g.x, position) + tap_x * g.x.dilation
            source, target = x + offset_of(g, image, row, column), patches + (start - left)
            is_inside = 0 <= row < g.y.size
            for _ in range(length):
                if is_inside and 0 <= column <= g.x.size - taps:
                    copy_run(source + low, target + low, high - low)
                else:
                    clear_run(target + low, high - low)
                    first, last = _part_inside(g, channels, taps, column)
                    first, last = max(first, low), min(last, high) if is_inside else 0
                    copy_run(source + first, target + first, last - first)
                source, target, column = source + step, target + patch_row, column + g.x.stride
            tap_y, tap_x = (tap_y, tap_x + 1) if tap_x + 1 < runs_across else (tap_y + 1, 0)
        patches, count, position = patches + length * patch_row, count - length, 0
        output_row += 1
        if output_row == g.y.positions:
            image, output_row = image + 1, 0
    return 0


@inline
def _add_run(source: F32, target: F32, count: int) -> None:
    whole = count // WIDTH * WIDTH
    for i in range(0, whole, WIDTH):
        store(target + i, load(target + i) + load(source + i))
    for i in range(whole, count):  # overlapping partial vectors would stall on each other
        target[i] += source[i]


@routine
def fold(
    patches: F32,
    patch_row: int,
    g: Geometry,
    channels: int,
    pixel: int,
    count: int,
    top: int,
    bottom: int,
    image: F32,
) -> int:
    """Add the patches of `count` output pixels to one image's rows from `top` to `bottom`."""
    taps = _taps_in_a_run(g, channels)
    output_row, position = divmod(pixel, g.x.positions)
    for _ in range(count):
        for tap_x in range(g.x.kernel // taps):
            column = origin(g.x, position) + tap_x * g.x.dilation
            first, last = _part_inside(g, channels, taps, column)
            for tap_y in range(g.y.kernel):
                row = origin(g.y, output_row) + tap_y * g.y.dilation
                if top <= row < bottom:
                    source = patches + ((tap_y * g.x.kernel + tap_x) * channels + first)
                    _add_run(source, image + (offset_of(g, 0, row, column) + first), last - first)
        patches, position = patches + patch_row, position + 1
        if position == g.x.positions:
            output_row, position = output_row + 1, 0
    return 0


@inline
def start_image(image: F32, pixels: int, channels: int, shift: F32) -> None:
    """Set each pixel to `shift`, or to zero, ready for adding to."""
    if not is_given(shift):
        for i in range(0, pixels * channels, WIDTH):
            store_some(image + i, splat(0), pixels * channels - i)
        return
    for pixel in range(pixels):
        for c in range(0, channels, WIDTH):
            values = load_some(shift + c, channels - c)
            store_some(image + (pixel * channels + c), values, channels - c)
