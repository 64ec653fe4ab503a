"""Box overlaps and suppression: one box against a vector of others at a time."""

import math
from typing import Any, NamedTuple

import numpy as np

from blobgraph.backends.cpu.jit import Task, inline, kernel
from blobgraph.backends.cpu.pointers import F32, I64, Raw, is_given, read_index
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import share, task_count
from blobgraph.backends.cpu.vectors import (
    Vector,
    clamp,
    largest,
    load_some,
    splat,
    store_some,
    where,
)
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import INT64
from blobgraph.ops.cpu.sparse.rows import floats_and_indices
from blobgraph.ops.detection.overlaps import BoxOverlaps, SuppressBoxes

_AREA, _FIELDS = 4, 5


class Table(NamedTuple):
    """Boxes with a row for each coordinate, and one for their areas."""

    data: F32
    row: int


@inline
def _area(box: F32) -> Any:
    return (box[2] - box[0] + np.float32(1)) * (box[3] - box[1] + np.float32(1))


@inline
def _enter(table: Table, at: int, box: F32) -> None:
    for field in range(_AREA):
        table.data[field * table.row + at] = box[field]
    table.data[_AREA * table.row + at] = _area(box)


@inline
def _shared_side(box: F32, table: Table, at: int, count: int, axis: int) -> Vector:
    starts = load_some(table.data + (axis * table.row + at), count)
    ends = load_some(table.data + ((axis + 2) * table.row + at), count)
    endless = splat(math.inf)
    side = clamp(ends, 0 - endless, splat(box[axis + 2])) - clamp(starts, splat(box[axis]), endless)
    return clamp(side + 1, splat(0), endless)


@inline
def _overlaps(box: F32, table: Table, at: int, count: int) -> Vector:
    shared = _shared_side(box, table, at, count, 0) * _shared_side(box, table, at, count, 1)
    areas = load_some(table.data + (_AREA * table.row + at), count)
    return where(shared > 0, shared / (areas + _area(box) - shared), splat(0))


@kernel
def _check_finite(task: Task, values: F32, count: int) -> bool:
    is_finite = True
    for i in range(count):
        is_finite &= abs(values[i]) < math.inf
    return is_finite


def _checked(b: Builder, boxes: Value) -> Buffer:
    b.launch(_check_finite, 1, b.read(boxes), boxes.size)
    return b.read(boxes)


@kernel
def _tabulate(task: Task, boxes: F32, table: Table) -> None:
    for at in range(table.row):
        _enter(table, at, boxes + 4 * at)


@kernel
def _overlap_all(task: Task, boxes: F32, count: int, table: Table, y: F32) -> None:
    start, end = share(task, count, 1)
    for i in range(start, end):
        for j in range(0, table.row, WIDTH):
            left = table.row - j
            store_some(y + (i * table.row + j), _overlaps(boxes + 4 * i, table, j, left), left)


@tuned("cpu", BoxOverlaps)
def box_overlaps(b: Builder, node: Node[BoxOverlaps]) -> None:
    (first, second), (rows, columns) = (_checked(b, v) for v in node.inputs), node.outputs[0].shape
    table = b.scratch(_FIELDS * columns), columns
    b.launch(_tabulate, 1, second, table)
    tasks = task_count(rows * (20 + columns), rows)
    b.launch(_overlap_all, tasks, first, rows, table, b.write(node.outputs[0]))


class Kept(NamedTuple):
    boxes: Table
    groups: I64
    lanes: F32
    """Room for one vector."""


@inline
def _is_suppressed(box: F32, group: int, kept: Kept, count: int, threshold: float) -> bool:
    for at in range(0, count, WIDTH):
        overlaps = _overlaps(box, kept.boxes, at, count - at)
        if largest(overlaps) >= threshold:
            store_some(kept.lanes, overlaps, WIDTH)
            for lane in range(min(WIDTH, count - at)):
                if kept.lanes[lane] >= threshold and kept.groups[at + lane] == group:
                    return True
    return False


@kernel
def _suppress(
    task: Task,
    boxes: F32,
    groups: Raw,
    itemsize: int,
    total: int,
    threshold: float,
    kept: Kept,
    is_kept: Raw,
) -> None:
    count = 0
    for i in range(total):
        box, group = boxes + 4 * i, read_index(groups, itemsize, i) if is_given(groups) else 0
        has_room = count < kept.boxes.row
        is_kept[i] = has_room and not _is_suppressed(box, group, kept, count, threshold)
        if is_kept[i]:
            _enter(kept.boxes, count, box)
            kept.groups[count] = group
            count += 1


@tuned("cpu", SuppressBoxes, when=floats_and_indices(1))
def suppress_boxes(b: Builder, node: Node[SuppressBoxes]) -> None:
    op, (boxes, *given), (is_kept,) = node.op, node.inputs, node.outputs
    groups = (b.read(given[0]), given[0].spec.dtype.itemsize) if given else (None, 0)
    most = min(op.limit, is_kept.size) if op.limit > 0 else is_kept.size
    kept = b.scratch(_FIELDS * most), most, b.scratch(most, INT64), b.scratch(WIDTH)
    threshold = float(np.float32(op.threshold))
    b.launch(
        _suppress, 1, _checked(b, boxes), groups, is_kept.size, threshold, kept, b.write(is_kept)
    )
