"""RoIAlign and its gradient. They also take zero RoIs, as a pyramid's level may have none."""

from typing import Any

from blobgraph.backends.cuda.source import MAX_THREADS, WARP, Grid, Source, ceil_div
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import INT32
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.detection.roi_pooling import (
    MAX_COORDINATE,
    MAX_SAMPLING_RATIO,
    RoIAlign,
    RoIAlignGradient,
)

_SLAB = 256  # channels that a warp works on
_SOURCE = Source(__file__, "roi_pooling.cu", SLAB=_SLAB, MAX_COORDINATE=MAX_COORDINATE)


def _has_map(node: Node[Any]) -> bool:
    is_usual = all_float32(node) and node.op.sampling_ratio <= MAX_SAMPLING_RATIO
    return is_usual and node.inputs[0].size > 0


def _launch(b: Builder, name: str, node: Node[RoIAlign | RoIAlignGradient], source: Value) -> None:
    op, (x, rois, *_), (target,) = node.op, node.inputs, node.outputs
    layout = Layout.CHANNELS_LAST if op.order == "NCHW" else Layout.PLAIN
    batch, height, width, channels = (x.shape[op.order.index(axis)] for axis in "NHWC")
    count, columns = rois.shape
    regions = b.scratch(count, INT32), b.scratch(4 * count), count
    placing = b.read(rois), columns, op.spatial_scale, op.aligned, batch
    b.launch(_SOURCE["place_regions"], Grid.over(count), placing, regions)
    alignment = height, width, op.pooled_h, op.pooled_w, channels, max(op.sampling_ratio, 0)
    places, tensors = target.size // channels, (b.read(source, layout), b.write(target, layout))
    grid = Grid(ceil_div(places * ceil_div(channels, _SLAB) * WARP, MAX_THREADS))
    b.launch(_SOURCE[name], grid, alignment, regions, tensors, places)


@on_gpu(RoIAlign, when=_has_map, takes_empty=True)
def roi_align(b: Builder, node: Node[RoIAlign]) -> None:
    x, rois = node.inputs
    if rois.size:
        _launch(b, "roi_align", node, x)
    else:  # an output gets a tensor only if some step names its storage
        y = b.write(node.outputs[0])
        b.copy(y, y, 0)


@on_gpu(RoIAlignGradient, when=_has_map, takes_empty=True)
def roi_align_gradient(b: Builder, node: Node[RoIAlignGradient]) -> None:
    (x, rois, dy), (dx,) = node.inputs, node.outputs
    if rois.size:
        _launch(b, "roi_align_gradient", node, dy)
    else:
        b.clear(b.write(dx, b.layout_among(x)), dx.size)
