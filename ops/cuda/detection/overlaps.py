"""Box overlaps, and non-maximum suppression through a bit for each pair of boxes."""

from blobgraph.backends.cuda.source import WARP, Grid, Source, ceil_div, divisor
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import FLOAT32, INT32
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.sparse.templates import CudaTemplates
from blobgraph.ops.detection.overlaps import BoxOverlaps, SuppressBoxes
from blobgraph.ops.detection.padded_proposals import GeneratePaddedProposals
from blobgraph.ops.templates.proposals import Suppression, lower_proposals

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


def _suppress(b: Builder, s: Suppression, is_kept: Buffer) -> None:
    words = ceil_div(s.length, WARP)
    total = s.lists * s.length * words
    rivals = b.scratch(total, INT32)
    pairs = s.boxes, s.groups, s.is_usable, s.threshold, rivals, divisor(s.length), divisor(words)
    b.launch(_SOURCE["find_rivals"], Grid.over(total), pairs, total)
    lists = rivals, s.is_usable, s.most, is_kept, s.length, words
    b.launch(_SOURCE["keep_best"], Grid(s.lists), lists)


@on_gpu(SuppressBoxes, when=_has_few_enough)
def suppress_boxes(b: Builder, node: Node[SuppressBoxes]) -> None:
    op, (boxes, *groups), (is_kept,) = node.op, map(b.read, node.inputs), node.outputs
    one_list = Suppression(boxes, 1, is_kept.size, op.threshold, op.limit, *groups)
    _suppress(b, one_list, b.write(is_kept))


def _proposes_few_enough(node: Node[GeneratePaddedProposals]) -> bool:
    images, rows = node.inputs[0].shape[0], node.outputs[0].shape[0]
    return all_float32(node) and rows * (rows // images) <= (_MAX_WORDS * WARP) ** 2


@on_gpu(GeneratePaddedProposals, when=_proposes_few_enough)
def padded_proposals(b: Builder, node: Node[GeneratePaddedProposals]) -> None:
    lower_proposals(CudaTemplates(b), node, _suppress)
