"""RoIAlign and its gradient."""

from typing import Any

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import INT32
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.sparse.templates import CudaTemplates
from blobgraph.ops.detection.roi_pooling import MAX_COORDINATE, MAX_SAMPLING_RATIO
from blobgraph.ops.templates.roi_align import ALIGNING, alignments, maps_of

_SLAB = 256  # channels that a warp works on
_SOURCE = Source(__file__, "roi_pooling.cu", SLAB=_SLAB, MAX_COORDINATE=MAX_COORDINATE)


def _has_map(node: Node[Any]) -> bool:
    is_usual = all_float32(node) and node.op.sampling_ratio <= MAX_SAMPLING_RATIO
    return is_usual and all(x.size > 0 for x in maps_of(node))


@on_gpu(*ALIGNING, when=_has_map, takes_empty=True)
def roi_align(b: Builder, node: Node[Any]) -> None:
    op = node.op
    for a in alignments(CudaTemplates(b), node):
        (images, channels, height, width), (count, columns) = a.maps, a.rois.shape
        regions = b.scratch(count, INT32), b.scratch(4 * count), count
        placing = b.read(a.rois), columns, a.is_wanted, a.scale, op.aligned, images
        b.launch(_SOURCE["place_regions"], Grid.over(count), placing, regions)
        alignment = height, width, op.pooled_h, op.pooled_w, channels, max(op.sampling_ratio, 0)
        places = node.outputs[0].size // channels
        grid = Grid(ceil_div(places * ceil_div(channels, _SLAB) * WARP, MAX_THREADS))
        kernel = _SOURCE["roi_align_gradient" if a.is_gradient else "roi_align"]
        b.launch(kernel, grid, alignment, regions, a.source, a.target, places)
