"""Max pooling of bytes."""

from blobgraph.backends.cpu.integers import larger, load_bytes, splat_integer, store_bytes
from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import Raw
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.ops.cpu.nn.geometry import Geometry, offset_of, output_lines
from blobgraph.ops.cpu.nn.pooling import Place, describe, place_at, start_of_line
from blobgraph.ops.cpu.quantized.zero_points import flip_of
from blobgraph.ops.nn.pooling import MaxPool


@inline
def _take_maxima(x: Raw, g: Geometry, place: Place, flip: int, y: Raw) -> None:
    """Of a vector of channels."""
    top = splat_integer(0)
    for k in range(place.depth):
        for i in range(place.height):
            for j in range(place.width):
                top = larger(top, load_bytes(x + offset_of(g, k, i, j)) ^ flip)
    store_bytes(y, top ^ flip)


@inline
def _take_maximum(x: Raw, g: Geometry, place: Place, flip: int, y: Raw) -> None:
    top = 0
    for k in range(place.depth):
        for i in range(place.height):
            for j in range(place.width):
                top = max(top, x[offset_of(g, k, i, j)] ^ flip)
    y[0] = top ^ flip


@kernel
def _max_pool(task: Task, x: Raw, g: Geometry, flip: int, y: Raw) -> None:
    start, end = share(task, output_lines(g), 1)
    for line in range(start, end):
        first = start_of_line(g, line)
        for column in range(g.x.positions):
            place = place_at(g, first, column)
            source, target = x + place.corner, y + place.output
            if g.channels < WIDTH:
                for c in range(g.channels):
                    _take_maximum(source + c, g, place, flip, target + c)
                continue
            for c in range(0, g.channels, WIDTH):
                at = min(c, g.channels - WIDTH)  # the last vector overlaps its neighbour
                _take_maxima(source + at, g, place, flip, target + at)


def _pools_bytes(node: Node[MaxPool]) -> bool:
    x = node.inputs[0].spec
    return x.dtype.itemsize == 1 and x.ndim <= 5


@tuned("cpu", MaxPool, when=_pools_bytes)
def pool_bytes(b: Builder, node: Node[MaxPool]) -> None:
    (x,), (y,), (g, layout, cycles) = node.inputs, node.outputs, describe(node)
    tasks = task_count(cycles, output_lines(g))
    b.launch(_max_pool, tasks, b.read(x, layout), g, flip_of(x), b.write(y, layout))
