"""The CPU's templates: which kernel each one launches, and in how many tasks."""

from functools import partial

from blobgraph.backends.cpu import thread_pool
from blobgraph.backends.cpu.tasks import elementwise_tasks, task_count
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Value
from blobgraph.ops.cpu.detection import binning
from blobgraph.ops.cpu.sparse import moves, ranking, segments
from blobgraph.ops.cpu.sparse.indices import counting_sort, find_owners, resolve, scan
from blobgraph.ops.cpu.sparse.rows import row_cycles
from blobgraph.ops.cpu.sparse.updates import update_rows
from blobgraph.ops.templates.interface import (
    Axis,
    Bins,
    Bounds,
    Factors,
    Groups,
    Maps,
    Reduction,
    Rows,
    Templates,
    Update,
)
from blobgraph.ops.templates.registry import provide_templates
from blobgraph.sizes import largest


def _row_tasks(visited: int, width: int, pieces: int) -> int:
    return task_count(visited if width == 1 else row_cycles(visited, width), pieces)


def _channel_tasks(maps: Maps, bins: Bins) -> int:
    return task_count(30 * bins.regions * maps.channels, maps.channels)


class CpuTemplates(Templates):
    def reducible(self, table: Value, rows: Rows) -> tuple[Buffer, Axis, Rows]:
        return self.b.read(table), Axis.of(table), rows

    def resolve(self, indices: Buffer, along: Axis, bounds: Bounds, rows: Buffer) -> None:
        self.b.launch(resolve, 1, indices, indices.dtype.itemsize, along, bounds, rows)

    def scan(self, lengths: Buffer, count: int, total: int, starts: Buffer) -> None:
        self.b.launch(scan, 1, lengths, lengths.dtype.itemsize, count, total, starts)

    def owners(self, groups: Groups, places: int = 0) -> Rows:
        owners = self.integers(groups.total)
        self.b.launch(find_owners, 1, groups.starts, groups.number, places, owners)
        return Rows(owners, groups.total)

    def group(self, rows: Rows, number: int) -> Groups:
        starts, order = self.integers(number + 1), self.integers(rows.length)
        self.b.launch(counting_sort, 1, rows, number, starts, order)
        return Groups(number, starts, order, rows.length)

    def clear(self, y: Buffer, count: int) -> None:
        self.b.launch(moves.fill_with_zeros, elementwise_tasks(count), y, count)

    def gather(self, x: Buffer, axis: Axis, rows: Rows, y: Buffer) -> None:
        count = axis.outer * rows.length
        in_bytes = axis._replace(inner=axis.inner * x.dtype.itemsize)
        self.b.launch(moves.gather, _row_tasks(count, axis.inner, count), x, in_bytes, rows, y)

    def assign(self, x: Buffer, width: int, rows: Rows, y: Buffer) -> None:
        self.b.launch(moves.assign, 1, x, width * x.dtype.itemsize, rows, y)

    def reduce(
        self,
        x: Buffer,
        axis: Axis,
        groups: Groups,
        y: Buffer,
        how: Reduction = Reduction.SUM,
        weights: Buffer | None = None,
    ) -> None:
        visited = axis.outer * largest(groups.total, groups.number)
        tasks = _row_tasks(visited, axis.inner, axis.outer * groups.number)
        self.b.launch(segments.REDUCE[x.dtype.name], tasks, x, axis, groups, weights, how, y)

    def spread(self, dy: Buffer, width: int, owners: Rows, factors: Factors, dx: Buffer) -> None:
        tasks = _row_tasks(owners.length, width, owners.length)
        self.b.launch(segments.spread, tasks, dy, width, owners, factors, dx)

    def dots(self, x: Buffer, rows: Rows, other: Buffer, its: Rows, width: int, y: Buffer) -> None:
        tasks = _row_tasks(rows.length, width, rows.length)
        self.b.launch(segments.dots, tasks, x, rows.numbers, other, its, width, y)

    def top(self, x: Buffer, axis: Axis, sign: int, k: int, indices: Buffer) -> None:
        lines = axis.outer * axis.inner
        tasks = task_count(lines * (axis.length + 50 * k), lines)
        self.b.launch(ranking.top, tasks, x, axis, sign, k, indices)

    def take(
        self, x: Buffer, axis: Axis, k: int, indices: Buffer, values: Buffer, flat: Buffer | None
    ) -> None:
        tasks = task_count(4 * axis.outer * k * axis.inner, axis.outer * k)
        self.b.launch(ranking.take, tasks, x, axis, k, indices, values, flat)

    def update(self, rows: Rows, width: int, *updates: Update) -> None:
        tasks = task_count(2 * row_cycles(rows.length, width), thread_pool.SIZE)
        for update in updates:
            self.b.launch(update_rows, tasks, rows, width, update)

    def bin_maxima(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer, cells: Buffer) -> None:
        count = bins.regions * bins.down * bins.across
        self.b.launch(
            binning.maxima, task_count(count * maps.channels, count), x, maps, bins, y, cells
        )

    def bin_means(self, x: Buffer, maps: Maps, bins: Bins, y: Buffer) -> None:
        self.b.launch(binning.means, _channel_tasks(maps, bins), x, maps, bins, y)

    def spread_bin_means(self, dy: Buffer, maps: Maps, bins: Bins, dx: Buffer) -> None:
        self.b.launch(binning.spread_means, _channel_tasks(maps, bins), dy, maps, bins, dx)


provide_templates(CpuTemplates, partial(tuned, "cpu"))
