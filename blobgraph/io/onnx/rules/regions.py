"""Pooling regions of a feature map, and reading keypoints off heat maps."""

from typing import Any

import numpy as np

from blobgraph.graph.spec import INT64
from blobgraph.io.onnx.registry import converts
from blobgraph.io.onnx.rules.layouts import channels_first, in_order
from blobgraph.io.onnx.terms import Operand, Size, Term, constant, count_to, joined

_FLAT, _FURTHEST_SHIFT = 1e-4, 1.5


def images_and_boxes(rois: Operand) -> tuple[Term, Term]:
    if rois.fixed(1) == (4,):
        return constant(np.zeros(1, INT64)).op("Expand", rois.sizes[:1]), rois
    return rois.at(1, 0).cast(INT64), rois.sliced(1, 1)


@converts("RoIAlign")
def roi_align(op: Any, x: Operand, rois: Operand) -> Term:
    images, boxes = images_and_boxes(rois)
    y = channels_first(op, x).op(
        "RoiAlign",
        boxes.cast(x.dtype),
        images,
        output_height=op.pooled_h,
        output_width=op.pooled_w,
        sampling_ratio=max(op.sampling_ratio, 0),
        spatial_scale=op.spatial_scale,
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
    )
    return in_order(op, y, 4)


@converts("RoIPool RoIPoolF")
def roi_pool(op: Any, x: Operand, rois: Operand) -> Term:
    rows = rois.op("Pad", [0, 5 - rois.fixed(1)[0], 0, 0]).cast(x.dtype)
    bins = {"pooled_shape": [op.pooled_h, op.pooled_w], "spatial_scale": op.spatial_scale}
    return in_order(op, channels_first(op, x).op("MaxRoiPool", rows, **bins), 4)


@converts("PSRoIPool")
def position_sensitive(op: Any, x: Operand, rois: Operand) -> Term:
    """Each bin's mean is a product with weights for its rows and for its columns."""
    (images, boxes), size = images_and_boxes(rois), op.group_size
    corners = boxes.op("Sign") * (boxes.op("Abs") + 0.5).op("Floor")
    batch, _, height, width = x.sizes

    def weights(side: int, length: Size) -> Term:
        start = corners.sliced(1, side, side + 1) * op.spatial_scale
        end = (corners.sliced(1, side + 2, side + 3) + 1) * op.spatial_scale
        step = (end - start).op("Max", 0.1) / size
        edges = (step * constant(np.arange(size + 1, dtype=rois.dtype)) + start).widened(2)
        cells = count_to(length).cast(rois.dtype)
        is_past_start = cells.op("GreaterOrEqual", edges.sliced(1, 0, -1).op("Floor"))
        inside = is_past_start.op("And", cells.op("Less", edges.sliced(1, 1))).cast(x.dtype)
        return inside / inside.reduced("Sum", [2], keepdims=True).op("Max", 1)

    own = images.widened(1).op("Equal", count_to(batch)).cast(x.dtype)
    across = own.widened(2, 3) * weights(0, width).widened(1)
    maps = x.reshaped(batch, op.output_dim, size, size, height, width)
    strips = maps.op("Einsum", across, equation="ndijhw,rnjw->rdijh")
    return (strips * weights(1, height).widened(1, 3)).reduced("Sum", [4])


@converts("HeatmapMaxKeypoint")
def keypoints(op: Any, heatmaps: Operand, boxes: Operand) -> Term:
    """The peak of a quadratic through each map's highest cell and the eight around it."""
    kinds, height, width = heatmaps.fixed(1, 2, 3)
    maps = heatmaps.reshaped(heatmaps.sizes[0], kinds, height * width)
    best = maps.op("ArgMax", axis=2)
    cells = np.pad(np.arange(height * width, dtype=INT64).reshape(height, width), 1, "reflect")

    def near(down: int, right: int) -> Term:
        moved = constant(cells[1 + down :, 1 + right :][:height, :width].ravel())
        return maps.op("GatherElements", moved.op("Gather", best), axis=2)

    top = near(0, 0)
    dx, dy = (near(0, 1) - near(0, -1)) / 2, (near(1, 0) - near(-1, 0)) / 2
    dxx, dyy = near(0, -1) - 2 * top + near(0, 1), near(-1, 0) - 2 * top + near(1, 0)
    dxy = (near(-1, -1) + near(1, 1) - near(-1, 1) - near(1, -1)) / 4
    determinant = dxx * dyy - dxy * dxy
    is_curved = determinant.op("Abs").op("GreaterOrEqual", _FLAT)
    x, y = (
        (n / determinant).where(is_curved, 0) for n in (dxy * dy - dyy * dx, dxy * dx - dxx * dy)
    )
    excess = (x.op("Abs").op("Max", y.op("Abs")) / _FURTHEST_SHIFT).op("Max", 1)
    x, y = x / excess, y / excess
    peaks = top + dx * x + dy * y + (dxx * x * x + dyy * y * y) / 2 + dxy * x * y

    def place(side: int, cell: Term, shift: Term, length: int) -> Term:
        start, end = (boxes.at(1, at).widened(1, 2) for at in (side, side + 2))
        return start + (cell.cast(top.dtype) + 0.5 + shift) * (end - start).op("Max", 1) / length

    chances = top.beside(0).op("Expand", top.op("Shape"))
    if op.should_output_softmax:
        chances = 1 / (maps - top).op("Exp").reduced("Sum", [2], keepdims=True)
    places = place(0, best.op("Mod", width), x, width), place(1, best // width, y, height)
    return joined([*places, peaks, chances], axis=2).transposed(0, 2, 1)
