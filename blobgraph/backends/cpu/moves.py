"""The kernels that the runtime itself needs: copying and transposing."""

from blobgraph.backends.cpu.device import HOST
from blobgraph.backends.cpu.jit import Task, kernel, routine
from blobgraph.backends.cpu.pointers import F32, Raw, copy_bytes
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import ceil_div, elementwise_tasks, portion, share, task_count
from blobgraph.backends.cpu.vectors import transpose_square
from blobgraph.backends.interface import Buffer, Launch
from blobgraph.sizes import largest

_STRIP = 64  # rows that are transposed together, so that both sides use whole cache lines


@kernel
def _copy(task: Task, source: Raw, target: Raw, nbytes: int) -> None:
    start, end = share(task, nbytes, 64)
    copy_bytes(source + start, target + start, end - start)


def copy_launch(source: Buffer, target: Buffer, nbytes: int) -> Launch:
    return Launch(HOST, _copy, elementwise_tasks(nbytes // 4), (source, target, nbytes))


@routine
def transpose(
    source: F32, source_row: int, target: F32, target_row: int, rows: int, columns: int
) -> int:
    """target[j, i] = source[i, j], given the distance between the rows of each."""
    if rows < WIDTH or columns < WIDTH:
        for i in range(rows):
            for j in range(columns):
                target[j * target_row + i] = source[i * source_row + j]
        return 0
    for strip in range(0, rows, _STRIP):
        for column in range(0, columns, WIDTH):
            j = min(column, columns - WIDTH)  # a ragged last square overlaps its neighbour
            for row in range(strip, min(strip + _STRIP, rows), WIDTH):
                i = min(row, rows - WIDTH)
                square = source + (i * source_row + j)
                transpose_square(square, source_row, target + (j * target_row + i), target_row)
    return 0


@kernel
def _transpose_each(
    task: Task, source: F32, target: F32, batch: int, rows: int, columns: int, parts: int
) -> None:
    """Each matrix is cut into `parts` along its longer side."""
    start, end = share(task, batch * parts, 1)
    for piece in range(start, end):
        matrix = piece // parts * rows * columns
        first, last = portion(piece % parts, parts, max(rows, columns), _STRIP)
        i, j = (first, 0) if rows >= columns else (0, first)
        height, width = (last - first, columns) if rows >= columns else (rows, last - first)
        corner = source + (matrix + i * columns + j)
        transpose(corner, columns, target + (matrix + j * rows + i), rows, height, width)


def transpose_launch(source: Buffer, target: Buffer, batch: int, rows: int, columns: int) -> Launch:
    tasks = task_count(batch * rows * columns, batch * (largest(rows, columns) // _STRIP + 1))
    arguments = source, target, batch, rows, columns, ceil_div(tasks, batch)
    return Launch(HOST, _transpose_each, tasks, arguments)
