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
from blobgraph.ops.cpu.sparse.templates import CpuTemplates
from blobgraph.ops.detection.overlaps import BoxOverlaps, SuppressBoxes
from blobgraph.ops.detection.padded_proposals import GeneratePaddedProposals
from blobgraph.ops.templates.proposals import Suppression, lower_proposals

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
    lists: int,
    length: int,
    groups: Raw,
    itemsize: int,
    is_usable: Raw,
    threshold: float,
    room: Kept,
    is_kept: Raw,
) -> None:
    (start, end), most = share(task, lists, 1), room.boxes.row
    for number in range(start, end):
        table = Table(room.boxes.data + number * _FIELDS * most, most)
        kept, count = Kept(table, room.groups + number * most, room.lanes + number * WIDTH), 0
        for i in range(number * length, (number + 1) * length):
            box, group = boxes + 4 * i, read_index(groups, itemsize, i) if is_given(groups) else 0
            may_stay = count < most and (not is_given(is_usable) or is_usable[i] != 0)
            is_kept[i] = may_stay and not _is_suppressed(box, group, kept, count, threshold)
            if is_kept[i]:
                _enter(kept.boxes, count, box)
                kept.groups[count] = group
                count += 1


def _launch_suppress(b: Builder, s: Suppression, is_kept: Buffer) -> None:
    groups, rows = (s.groups, s.groups.dtype.itemsize if s.groups else 0), s.lists * s.most
    room = b.scratch(_FIELDS * rows), s.most, b.scratch(rows, INT64), b.scratch(s.lists * WIDTH)
    tasks, threshold = task_count(rows * s.length, s.lists), float(np.float32(s.threshold))
    given = s.boxes, s.lists, s.length, groups, s.is_usable
    b.launch(_suppress, tasks, given, threshold, room, is_kept)


@tuned("cpu", SuppressBoxes, when=floats_and_indices(1))
def suppress_boxes(b: Builder, node: Node[SuppressBoxes]) -> None:
    op, (boxes, *groups), (is_kept,) = node.op, node.inputs, node.outputs
    one_list = Suppression(_checked(b, boxes), 1, is_kept.size, op.threshold, op.limit)
    grouped = one_list._replace(groups=b.read(groups[0]) if groups else None)
    _launch_suppress(b, grouped, b.write(is_kept))


@tuned("cpu", GeneratePaddedProposals)
def padded_proposals(b: Builder, node: Node[GeneratePaddedProposals]) -> None:
    lower_proposals(CpuTemplates(b), node, _launch_suppress)
