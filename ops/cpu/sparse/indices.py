"""Kernels that check indices and lengths, and turn them into rows and groups."""

from typing import NamedTuple

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import I64, Raw, read_index
from blobgraph.ops.templates.interface import Axis


class Bounds(NamedTuple):
    lowest: int
    end: int
    wrap: int
    must_ascend: int


@kernel
def resolve(
    task: Task, indices: Raw, itemsize: int, along: Axis, bounds: Bounds, rows: I64
) -> bool:
    lowest, line = bounds.lowest, along.length * along.inner
    for at in range(along.outer):
        column = 0
        for i in range(at * line, (at + 1) * line):
            index = read_index(indices, itemsize, i)
            if index < lowest or index >= bounds.end:
                return False
            if bounds.must_ascend:
                lowest = index
            row = index + bounds.wrap if index < 0 else index
            rows[i] = -1 if row < 0 else (at * bounds.end + row) * along.inner + column
            column = column + 1 if column + 1 < along.inner else 0
    return True


@kernel
def scan(task: Task, lengths: Raw, itemsize: int, count: int, total: int, starts: I64) -> bool:
    starts[0] = 0
    for i in range(count):
        length = int(lengths[i] != 0) if itemsize == 1 else read_index(lengths, itemsize, i)
        if length < 0 or length > total - starts[i]:
            return False
        starts[i + 1] = starts[i] + length
    return starts[count] == total


@kernel
def find_owners(task: Task, starts: I64, groups: int, places: int, owners: I64) -> None:
    for group in range(groups):
        for member in range(starts[group], starts[group + 1]):
            rank = member - starts[group]
            owners[member] = group if not places else group * places + rank if rank < places else -1


@kernel
def counting_sort(task: Task, rows: I64, count: int, number: int, starts: I64, order: I64) -> None:
    """Finds where each group ends, and fills it backwards from there."""
    for group in range(number + 1):
        starts[group] = 0
    for i in range(count):
        starts[rows[i]] += 1
    for group in range(number):
        starts[group + 1] += starts[group]
    for i in range(count - 1, -1, -1):
        starts[rows[i]] -= 1
        order[starts[rows[i]]] = i
