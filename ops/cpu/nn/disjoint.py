"""The transpose of a convolution whose windows tile the image, as in a U-Net's upsampling.

Each pixel of the result comes from one tap, so products go straight to their places.
"""

from typing import Any

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import TILE_ROWS, WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, share, stepping, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import Epilogue, Left, multiply, shifted
from blobgraph.ops.cpu.math.packing import Matrix, pack, packed_size, panels_at
from blobgraph.ops.cpu.nn.direct import Filters, describe, direct_cycles
from blobgraph.ops.cpu.nn.geometry import Geometry, offset_of, output_lines
from blobgraph.ops.nn.convolution import Convolution

_MOST_TAP_FLOATS = 32 * 1024  # each line reads a tap's filters again, so they must stay cached
_PIXELS_AT_ONCE = 96


def pays_off(conv: Convolution) -> bool:
    """Whether the windows tile the image, and a product for each line is efficient."""
    tiles_the_image = all(
        kernel == stride and size == count * stride and not pad and 1 in (kernel, dilation)
        for size, kernel, stride, dilation, pad, count in zip(*conv.window)
    )
    fits = 2 * conv.inputs >= WIDTH and conv.inputs * conv.outputs <= _MOST_TAP_FLOATS
    return tiles_the_image and fits and conv.window.positions[-1] >= TILE_ROWS


@kernel
def _spread(
    task: Task, dy: F32, g: Geometry, packed: F32, f: Filters, dx: F32, epilogue: Epilogue
) -> None:
    taps, width = g.z.kernel * g.y.kernel * g.x.kernel, g.x.positions
    dy_row, dx_row = f.groups * f.outputs, g.x.stride * g.channels
    (start, end), at_once = share(task, output_lines(g), 1), ceil_div(_PIXELS_AT_ONCE, width)
    for first in stepping(start, end, at_once):
        for matrix in range(f.groups * taps):
            group, tap = divmod(matrix, taps)
            tap_row, tap_x = divmod(tap, g.x.kernel)
            tap_z, tap_y = divmod(tap_row, g.y.kernel)
            weights = panels_at(packed + matrix * packed_size(f.outputs, f.inputs), f.outputs, 0)
            for line in range(first, min(first + at_once, end)):
                image, row = divmod(line, g.y.positions)
                at = offset_of(g, image * g.z.stride + tap_z, row * g.y.stride + tap_y, tap_x)
                at += group * f.inputs
                rows = Left(dy + (line * width * dy_row + group * f.outputs), dy_row, 1)
                own_epilogue = shifted(epilogue, group * f.inputs, at)
                multiply(width, f.inputs, f.outputs, rows, weights, dx + at, dx_row, own_epilogue)


class Backward:
    """dx from dy."""

    name = "disjoint"

    def __init__(self, conv: Convolution) -> None:
        self.conv = conv
        self.geometry, self.filters = describe(conv)

    def prepare(self, b: Builder, w: Buffer, scale: Buffer | None) -> Buffer:
        """A matrix for each tap of each group."""
        f, taps = self.filters, self.conv.window.cells
        by_taps = b.scratch(f.groups * f.outputs * f.depth)
        b.transpose(w, by_taps, f.groups, f.outputs, f.depth)
        return pack(b, by_taps, Matrix(f.outputs, f.inputs, is_transposed=True), f.groups * taps)

    def apply(self, b: Builder, dy: Buffer, packed: Buffer, dx: Buffer, epilogue: Any) -> None:
        tasks = task_count(direct_cycles(self.conv), output_lines(self.geometry))
        b.launch(_spread, tasks, dy, self.geometry, packed, self.filters, dx, epilogue)
