"""Convolution of images with few channels, such as a net's first layer, by few filters.

Unfolding such short patches would take longer than multiplying them. So the taps are read from
padded copies of the image's rows, in which those of one row of a patch lie side by side.
"""

from typing import Any

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, BlockEpilogue, finish_block, is_given
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import Vector, load, load_some, splat, store_some
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.ops.cpu.math.microkernel import PANEL, Epilogue
from blobgraph.ops.cpu.math.packing import clear_run, copy_run
from blobgraph.ops.cpu.nn import direct
from blobgraph.ops.cpu.nn.channels import apply_epilogue
from blobgraph.ops.cpu.nn.geometry import Geometry, offset_of, origin, output_lines, output_pixels
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.nn.convolution import Convolution

_BLOCK = 8  # pixels, whose sums stay in registers
_MOST_INPUTS, _MOST_OUTPUTS = 4, PANEL

_Sums = tuple[Vector, Vector, Vector, Vector, Vector, Vector, Vector, Vector]


def applies(conv: Convolution) -> bool:
    window = conv.window
    is_plain = conv.groups == 1 and len(window.kernel) == 2 and window.dilations[1] == 1
    is_small = conv.inputs <= _MOST_INPUTS and conv.outputs <= _MOST_OUTPUTS
    return is_plain and is_small and window.cells > 1 and window.positions[1] >= 2 * _BLOCK


@inline
def _multiply_add(s: _Sums, x: F32, step: int, w: Vector) -> _Sums:
    return (
        s[0] + splat(x[0]) * w,
        s[1] + splat(x[step]) * w,
        s[2] + splat(x[2 * step]) * w,
        s[3] + splat(x[3 * step]) * w,
        s[4] + splat(x[4 * step]) * w,
        s[5] + splat(x[5 * step]) * w,
        s[6] + splat(x[6 * step]) * w,
        s[7] + splat(x[7 * step]) * w,
    )


@inline
def _copy_rows(x: F32, g: Geometry, line: int, rows: F32, pitch: int) -> None:
    """The rows that this line of the output sees. The padding at their ends stays zero."""
    image, position = divmod(line, g.y.positions)
    for tap in range(g.y.kernel):
        row, target = origin(g.y, position) + tap * g.y.dilation, rows + tap * pitch
        if 0 <= row < g.y.size:
            source = x + offset_of(g, image, row, 0)
            copy_run(source, target + g.x.pad * g.channels, g.x.size * g.channels)
        else:
            clear_run(target, pitch)


@kernel
def _convolve(
    task: Task,
    x: F32,
    g: Geometry,
    packed: F32,
    outputs: int,
    y: F32,
    y_row: int,
    epilogue: Epilogue,
    scratch: ThreadScratch,
    pitch: int,
    generated: BlockEpilogue,
) -> None:
    rows, width = scratch_of(scratch, task), g.x.positions
    step, run = g.x.stride * g.channels, g.x.kernel * g.channels
    clear_run(rows, g.y.kernel * pitch)
    start, end = share(task, output_lines(g), 1)
    for line in range(start, end):
        _copy_rows(x, g, line, rows, pitch)
        top = line * width
        for c in range(0, outputs, WIDTH):
            lanes = outputs - c
            shift = load_some(epilogue.shift + c, lanes) if is_given(epilogue.shift) else splat(0)
            for column in range(0, width, _BLOCK):
                sums, w = (shift, shift, shift, shift, shift, shift, shift, shift), packed + c
                for tap in range(g.y.kernel):
                    source = rows + (tap * pitch + column * step)
                    for i in range(run):
                        sums, w = _multiply_add(sums, source + i, step, load(w)), w + PANEL
                at, left = (top + column) * y_row + c, width - column
                for value in sums:
                    if left > 0:
                        store_some(y + at, apply_epilogue(value, epilogue, at, lanes), lanes)
                    at, left = at + y_row, left - 1
        finish_block(generated, y + top * y_row, y_row, top, top + width, 0, outputs)


class Forward(direct.Forward):
    """y from x. The filters are packed as for a product, and fill at most one panel."""

    name = "shallow"

    def apply(
        self, b: Builder, x: Buffer, packed: Buffer, y: Buffer, epilogue: Any, pitch: int = 0
    ) -> None:
        g, outputs = self.geometry, self.filters.outputs
        reach = (g.x.positions + _BLOCK) * g.x.stride + g.x.kernel  # the last block is read whole
        row = (g.x.pad + reach) * g.channels + WIDTH
        tasks = task_count(direct.direct_cycles(self.conv), output_lines(g))
        target, rows = (y, pitch or outputs), thread_scratch(b, g.y.kernel * row)
        b.launch(_convolve, tasks, x, g, packed, outputs, *target, epilogue, rows, row, None)
        if target[1] == outputs:
            b.offer_epilogue(y, output_pixels(g), outputs)
