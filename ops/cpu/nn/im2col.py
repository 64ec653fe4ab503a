"""Unfolding an image into rows of patches, and adding such rows back onto an image.

A patch holds its taps slice by slice and row by row, and for each tap the channels of one group.
Where the taps of a row lie side by side in the image, they are copied as one run.
"""

from blobgraph.backends.cpu.jit import inline, routine
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div
from blobgraph.backends.cpu.vectors import load, load_some, splat, store, store_some
from blobgraph.ops.cpu.math.packing import clear_run, copy_run, padded_row
from blobgraph.ops.cpu.nn.geometry import Geometry, offset_of, origin, split_line

_LONG_RUN = 4 * WIDTH


@inline
def patch_stride(floats: int) -> int:
    """The distance between patches, which leaves room for the last run's last vector."""
    return padded_row(floats + WIDTH - 1)


@inline
def _taps_in_a_run(g: Geometry, channels: int) -> int:
    return g.x.kernel if channels == g.channels and g.x.dilation == 1 else 1


@inline
def _part_inside(g: Geometry, channels: int, taps: int, column: int) -> tuple[int, int]:
    """The floats of a run, starting at this column, that lie within the image."""
    first = min(max(-column, 0), taps)
    return first * channels, max(min(g.x.size - column, taps), first) * channels


@inline
def _positions_inside(g: Geometry, taps: int, column: int, length: int) -> tuple[int, int]:
    """Of `length` runs, the first of which starts at this column, those that meet no padding."""
    if column >= 0 and column + (length - 1) * g.x.stride + taps <= g.x.size:
        return 0, length
    first = min(max(ceil_div(-column, g.x.stride), 0), length)
    return first, max(min((g.x.size - taps - column) // g.x.stride + 1, length), first)


@inline
def _copy_runs(source: F32, step: int, target: F32, row: int, count: int, floats: int) -> None:
    if floats >= _LONG_RUN:
        for i in range(count):
            copy_run(source + i * step, target + i * row, floats)
        return
    for j in range(0, floats, WIDTH):  # the longer loop goes inside
        for i in range(count):
            store(target + (i * row + j), load_some(source + (i * step + j), floats - j))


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
    first_row, first_x = divmod(first_run, runs_across)
    first_z, first_y = divmod(first_row, g.y.kernel)
    line, position = divmod(pixel, g.x.positions)
    sample, output_level, output_row = split_line(g, line)
    while count > 0:
        length, tap_y, tap_x = min(count, g.x.positions - position), first_y, first_x
        level = origin(g.z, output_level) + first_z * g.z.dilation
        for number in range(first_run, last_run):
            low, high = max(left - number * run, 0), min(right - number * run, run)
            row = origin(g.y, output_row) + tap_y * g.y.dilation
            column = origin(g.x, position) + tap_x * g.x.dilation
            source = x + offset_of(g, sample * g.z.size + level, row, column)
            target = patches + (number * run - left)
            is_inside = 0 <= row < g.y.size and 0 <= level < g.z.size
            start, end = _positions_inside(g, taps, column, length) if is_inside else (0, 0)
            inner = source + (start * step + low), step, target + (start * patch_row + low)
            _copy_runs(*inner, patch_row, end - start, high - low)
            for edge in range(length - (end - start)):
                i = edge if edge < start else edge + (end - start)
                first, last = _part_inside(g, channels, taps, column + i * g.x.stride)
                first, last = max(first, low), min(last, high) if is_inside else 0
                clear_run(target + (i * patch_row + low), high - low)
                copy_run(
                    source + (i * step + first), target + (i * patch_row + first), last - first
                )
            tap_y, tap_x = (tap_y, tap_x + 1) if tap_x + 1 < runs_across else (tap_y + 1, 0)
            if tap_y == g.y.kernel:
                level, tap_y = level + g.z.dilation, 0
        patches, count, position = patches + length * patch_row, count - length, 0
        output_row += 1
        if output_row == g.y.positions:
            output_level, output_row = output_level + 1, 0
        if output_level == g.z.positions:
            sample, output_level = sample + 1, 0
    return 0


@inline
def _add_runs(source: F32, row: int, target: F32, step: int, count: int, floats: int) -> None:
    if floats < WIDTH // 2:
        for j in range(floats):
            for i in range(count):
                target[i * step + j] += source[i * row + j]
        return
    for i in range(count):
        for j in range(0, floats, WIDTH):
            at, n = target + (i * step + j), floats - j
            store_some(at, load_some(at, n) + load(source + (i * row + j)), n)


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
    sample: F32,
) -> int:
    """Add the patches of `count` output pixels to one sample's lines from `top` to `bottom`.

    Its lines are the rows of all its slices.
    """
    output_line, position = divmod(pixel, g.x.positions)
    step = g.x.stride * g.channels
    while count > 0:
        length = min(count, g.x.positions - position)
        output_level, output_row = divmod(output_line, g.y.positions)
        for tap_z in range(g.z.kernel):
            level = origin(g.z, output_level) + tap_z * g.z.dilation
            first, last = max(top - level * g.y.size, 0), min(bottom - level * g.y.size, g.y.size)
            # Last tap first: a pixel then gets its terms in one order, however patches are split.
            for tap_x in range(g.x.kernel - 1, -1, -1):
                column = origin(g.x, position) + tap_x * g.x.dilation
                start, end = _positions_inside(g, 1, column, length)
                for tap_y in range(g.y.kernel):
                    row = origin(g.y, output_row) + tap_y * g.y.dilation
                    if first <= row < last:
                        tap = (tap_z * g.y.kernel + tap_y) * g.x.kernel + tap_x
                        source = patches + (start * patch_row + tap * channels)
                        target = sample + (offset_of(g, level, row, column) + start * step)
                        _add_runs(source, patch_row, target, step, end - start, channels)
        patches, count, position = patches + length * patch_row, count - length, 0
        output_line += 1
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
