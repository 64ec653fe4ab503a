"""RoIAlign from one map or from a pyramid, given a device's kernels for one map."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from blobgraph.backends.interface import Buffer, Layout, View
from blobgraph.compiler.trace import Node, Value
from blobgraph.ops.detection.pyramid_pooling import PyramidRoIAlign, PyramidRoIAlignGradient
from blobgraph.ops.detection.roi_pooling import RoIAlign, RoIAlignGradient
from blobgraph.ops.templates.interface import Maps, Templates

ALIGNING = RoIAlign, RoIAlignGradient, PyramidRoIAlign, PyramidRoIAlignGradient


class Alignment(NamedTuple):
    """The work on one map. Both ends have their channels last."""

    maps: Maps
    rois: Value
    scale: float
    is_wanted: Buffer | None
    """A RoI for which this is false is passed over, whatever it holds."""
    is_gradient: bool
    source: Buffer
    target: Buffer


def maps_of(node: Node[Any]) -> list[Value]:
    return list(node.inputs[1:] if isinstance(node.op, PyramidRoIAlign) else node.inputs[:1])


def alignments(t: Templates, node: Node[Any]) -> Iterator[Alignment]:
    """It does by itself what needs no RoI, since a pyramid's level or a head may have none."""
    b, op, (result,) = t.b, node.op, node.outputs
    is_gradient = isinstance(op, RoIAlignGradient | PyramidRoIAlignGradient)
    if isinstance(op, PyramidRoIAlign):
        rois, levels = node.inputs[0], list[Any](op.levels)
    else:
        rois, levels = node.inputs[1], [getattr(op, "level", None)]
    layout = Layout.CHANNELS_LAST if op.order == "NCHW" else Layout.PLAIN
    target = b.write(result, layout)
    if not result.size:  # an output gets a tensor only if some step names its storage
        b.copy(target, target, 0)
    elif not rois.size or isinstance(op, PyramidRoIAlign):
        b.clear(target, result.size)
    for level, x in zip(levels, maps_of(node) if rois.size else ()):
        is_wanted, scale = None, op.spatial_scale
        if level is not None:
            columns = (View(b.read(rois) + column, (5,)) for column in range(5))
            is_wanted = t.compute(partial(op.belongs_to, level), rois.shape[:1], *columns)
            scale /= 2**level
        maps = Maps(*(x.shape[op.order.index(axis)] for axis in "NCHW"))
        source = b.read(node.inputs[2] if is_gradient else x, layout)
        yield Alignment(maps, rois, scale, is_wanted, is_gradient, source, target)
