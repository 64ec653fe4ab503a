"""Box overlaps, and non-maximum suppression through a bit for each pair of boxes."""

from blobgraph.backends.cuda.source import WARP, Grid, Source, ceil_div, divisor
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.detection.overlaps import BoxOverlaps, SuppressBoxes

_MAX_WORDS = 2048  # with as many boxes as these have bits, the pairs take 512 MiB
_SOURCE = Source(__file__, "divisor.cuh", "overlaps.cu", MAX_WORDS=_MAX_WORDS)


@on_gpu(BoxOverlaps)
def box_overlaps(b: Builder, node: Node[BoxOverlaps]) -> None:
    boxes, (y,) = tuple(map(b.read, node.inputs)), node.outputs
    grid = Grid.over(y.size)
    b.launch(_SOURCE["box_overlaps"], grid, boxes, b.write(y), divisor(y.shape[1]), y.size)


def _has_few_enough(node: Node[SuppressBoxes]) -> bool:
    dtypes = [value.spec.dtype for value in node.inputs]
    return dtypes in ([FLOAT32], [FLOAT32, INT32]) and node.outputs[0].size <= _MAX_WORDS * WARP


@on_gpu(SuppressBoxes, when=_has_few_enough)
def suppress_boxes(b: Builder, node: Node[SuppressBoxes]) -> None:
    op, (boxes, *groups), (is_kept,) = node.op, map(b.read, node.inputs), node.outputs
    count, words = is_kept.size, ceil_div(is_kept.size, WARP)
    rivals, limit = b.scratch(count * words, INT32), op.limit if 0 < op.limit < count else count
    pairs = boxes, groups[0] if groups else None, op.threshold, rivals, divisor(count), words
    b.launch(_SOURCE["find_rivals"], Grid.over(count * words), pairs)
    b.launch(_SOURCE["keep_best"], Grid(1), rivals, limit, b.write(is_kept), count, words)
