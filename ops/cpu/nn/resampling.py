"""UpsampleNearest and its gradient, on channels-last maps."""

from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import load_some, splat, store_some
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32, tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.epilogue import write_with_epilogue
from blobgraph.ops.cpu.math.microkernel import Epilogue
from blobgraph.ops.cpu.nn.channels import apply_epilogue
from blobgraph.ops.nn.resampling import UpsampleNearest, UpsampleNearestGradient


class Small(NamedTuple):
    """The map before it is enlarged. Its rows are those of all images."""

    rows: int
    columns: int
    channels: int
    scale: int


@kernel
def _enlarge(task: Task, small: Small, x: F32, y: F32, epilogue: Epilogue) -> None:
    rows, columns, channels, scale = small
    start, end = share(task, rows * scale, 1)
    for row in range(start, end):
        for column in range(columns * scale):
            source = x + (row // scale * columns + column // scale) * channels
            pixel = (row * columns * scale + column) * channels
            for c in range(0, channels, WIDTH):
                at, n = pixel + c, channels - c
                store_some(y + at, apply_epilogue(load_some(source + c, n), epilogue, at, n), n)


@kernel
def _sum_blocks(task: Task, small: Small, dy: F32, dx: F32) -> None:
    rows, columns, channels, scale = small
    start, end = share(task, rows * columns, 1)
    for pixel in range(start, end):
        block = dy + (pixel // columns * columns * scale + pixel % columns) * scale * channels
        for c in range(0, channels, WIDTH):
            total, n = splat(0), channels - c
            for i in range(scale):
                for j in range(scale):
                    total += load_some(block + ((i * columns * scale + j) * channels + c), n)
            store_some(dx + (pixel * channels + c), total, n)


def _is_batch(node: Node[Any]) -> bool:
    return all_float32(node) and node.inputs[0].spec.ndim == 4


@tuned("cpu", UpsampleNearest, UpsampleNearestGradient, when=_is_batch)
def upsample(b: Builder, node: Node[UpsampleNearest | UpsampleNearestGradient]) -> None:
    (x, *dy), (result,), layout = node.inputs, node.outputs, Layout.CHANNELS_LAST
    images, channels, height, width = x.shape
    small = Small(images * height, width, channels, node.op.scale)
    tasks = task_count(x.size * small.scale**2 / 2, small.rows)
    if dy:
        b.launch(_sum_blocks, tasks, small, b.read(dy[0], layout), b.write(result, layout))
    else:
        b.launch(
            _enlarge, tasks, small, b.read(x, layout), write_with_epilogue(b, result, layout, None)
        )
