"""MatMul and BatchMatMul, on operands as they lie."""

import math
from typing import Any, NamedTuple

from blobgraph.backends.cpu.jit import Kernel, Task, kernel, routine
from blobgraph.backends.cpu.pointers import F32, BlockEpilogue, finish_block, is_given, nothing
from blobgraph.backends.cpu.target import TILE_ROWS
from blobgraph.backends.cpu.tasks import ceil_div, portion, share, stepping, task_count
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.spec import FLOAT32, Shape, dense_strides
from blobgraph.ops.cpu.epilogue import write_with_epilogue
from blobgraph.ops.cpu.math.formats import WEIGHT_FORMATS, Format
from blobgraph.ops.cpu.math.microkernel import (
    NO_EPILOGUE,
    PANEL,
    Epilogue,
    Left,
    adding,
    cycles_to_multiply,
    multiplier,
    multiply,
    shifted,
)
from blobgraph.ops.cpu.math.packing import Matrix, as_right, narrowed, pack, packed_size, panels_at
from blobgraph.ops.cpu.math.stacks import (
    Matrices,
    Stack,
    Strided,
    corner,
    loop_table,
    offset_in,
    read_matrices,
    rows_of,
    write_matrices,
    write_transposed,
)
from blobgraph.ops.cpu.scratch import ThreadScratch, scratch_of, thread_scratch
from blobgraph.ops.epilogue import other_operand
from blobgraph.ops.math.arithmetic import Add
from blobgraph.ops.math.products import BatchMatMul, BatchMatMulGradient, MatMul
from blobgraph.sizes import broadcast_shapes, choose, largest, smallest

_BLOCK_DEPTH, _BLOCK_COLUMNS = 512, 128  # of a right operand that is packed on the way
_LEAST_ROWS = 4 * TILE_ROWS  # for a task, since each goes through the right operand again


def block_size(depth: int, columns: int) -> int:
    """The floats of scratch memory that `multiply_strided` needs."""
    return packed_size(smallest(depth, _BLOCK_DEPTH), smallest(columns, _BLOCK_COLUMNS))


@routine
def multiply_strided(
    rows: int,
    columns: int,
    depth: int,
    a: Strided,
    b: Strided,
    c: F32,
    c_row: int,
    adds: int,
    scratch: F32,
) -> int:
    """c = a · b, or c += a · b if it `adds`. It packs a block of b at a time."""
    terms = ceil_div(depth, ceil_div(depth, _BLOCK_DEPTH))
    for j in range(0, columns, _BLOCK_COLUMNS):
        width = min(_BLOCK_COLUMNS, columns - j)
        for k in stepping(0, depth, terms):
            count, left = min(terms, depth - k), Left(*corner(a, 0, k))
            right = as_right(corner(b, k, j), rows, count, width, scratch)
            so_far = adding(c + j if k or adds else nothing())
            multiply(rows, width, count, left, right, c + j, c_row, so_far)
    return 0


class Sizes(NamedTuple):
    results: int
    summed: int
    """How many consecutive products add up to each result."""
    rows: int
    depth: int
    columns: int
    row_parts: int
    column_parts: int


def _multiplier_of_stacks(numbers: Format) -> Kernel:
    """The kernel for a prepacked right operand in this format."""
    multiply, per_word = multiplier(numbers), numbers.per_word

    @kernel
    def _multiply_each(
        task: Task,
        a: Stack,
        b: Stack,
        c: Stack,
        sizes: Sizes,
        epilogue: Epilogue,
        blocks: ThreadScratch,
        generated: BlockEpilogue,
    ) -> None:
        """Without `blocks`, b is prepacked. Only then is there an epilogue."""
        results, summed, rows, depth, columns, row_parts, column_parts = sizes
        start, end = share(task, results * row_parts * column_parts, 1)
        for piece in range(start, end):
            result, part = divmod(piece, row_parts * column_parts)
            top, bottom = portion(part // column_parts, row_parts, rows, TILE_ROWS)
            first, last = portion(part % column_parts, column_parts, columns, PANEL)
            height, width, c_row = bottom - top, last - first, c.first.row
            at = offset_in(c.loops, result * summed) + top * c_row + first
            target = c.first.data + at
            for term in range(summed):
                n = result * summed + term
                left, right = rows_of(a, n, top), rows_of(b, n, 0)
                if is_given(blocks.start):
                    right, block = corner(right, 0, first), scratch_of(blocks, task)
                    multiply_strided(height, width, depth, left, right, target, c_row, term, block)
                else:
                    panels = panels_at(right.data, depth, first, per_word)
                    own = shifted(epilogue, first, at)
                    multiply(height, width, depth, Left(*left), panels, target, c_row, own)
            finish_block(generated, target, c_row, top, bottom, first, last)

    return _multiply_each


_MULTIPLY_EACH = {dtype: _multiplier_of_stacks(each) for dtype, each in WEIGHT_FORMATS.items()}


class _Loop(NamedTuple):
    """An axis of c = a · b, and the stride of each along it."""

    extent: int
    a: int
    b: int
    c: int

    def continued_by(self, outer: "_Loop") -> "_Loop | None":
        """The two as one loop, if the outer one just goes on through memory."""
        if self.extent == 1:
            return outer
        goes_on = outer[1:] == tuple(self.extent * stride for stride in self[1:])
        return self._replace(extent=self.extent * outer.extent) if goes_on else None


def _loops(left: Matrices, right: Matrices, target: Matrices) -> tuple[_Loop, _Loop, list[_Loop]]:
    """The rows, the depth and the batch. The first two take over what they can of the batch."""
    shape = broadcast_shapes(left.shape[:-2], right.shape[:-2])
    a, b, c = (matrices.strides_in(len(shape) + 2) for matrices in (left, right, target))
    rows, depth = _Loop(left.shape[-2], a[-2], 0, c[-2]), _Loop(left.shape[-1], a[-1], b[-2], 0)
    batch = []
    for loop in reversed([_Loop(*axis) for axis in zip(shape, a, b, c) if axis[0] > 1]):
        if not loop.c and (longer := depth.continued_by(loop)):
            depth = longer
        elif loop.c and not loop.b and (longer := rows.continued_by(loop)):
            rows = longer
        else:
            batch.append(loop)
    return rows, depth, sorted(batch, key=lambda loop: loop.c != 0)


def _launch(
    b: Builder, left: Matrices, right: Matrices, target: Matrices, epilogue: Any = None
) -> None:
    """target = left · right, summed over the axes of the batch that the target lacks.

    With an `epilogue`, the right operand is a prepacked one.
    """
    if target.strides[-1] != 1:
        left, right, target = right.transposed(), left.transposed(), target.transposed()
    (rows, depth, batch), columns = _loops(left, right, target), target.shape[-1]
    results = math.prod(loop.extent for loop in batch if loop.c)
    summed = math.prod(loop.extent for loop in batch) // results
    strips, panels = ceil_div(rows.extent, _LEAST_ROWS), ceil_div(columns, PANEL)
    cycles = cycles_to_multiply(rows.extent + TILE_ROWS, largest(columns, PANEL), depth.extent)
    tasks = task_count(results * summed * cycles, results * strips * panels)
    # Threads divide the larger operand, and all read the smaller one.
    column_parts = choose(rows.extent > columns, 1, smallest(ceil_div(tasks, results), panels))
    row_parts = smallest(ceil_div(tasks, results * column_parts), strips)
    parts = row_parts * column_parts  # a task for each, or some would get twice the others' work
    tables = (loop_table(b, ((loop.extent, loop[at]) for loop in batch)) for at in (1, 2, 3))
    b.launch(
        _MULTIPLY_EACH[right.buffer.dtype.name],
        choose(parts > 1, results * parts, smallest(tasks, results)),
        (left.buffer, rows.a, depth.a, next(tables)),
        (right.buffer.reinterpreted(FLOAT32), depth.b, right.strides[-1], next(tables)),
        (target.buffer, rows.c, 1, next(tables)),
        Sizes(results, summed, rows.extent, depth.extent, columns, row_parts, column_parts),
        epilogue or NO_EPILOGUE,
        (None, 0) if epilogue else thread_scratch(b, block_size(depth.extent, columns)),
        None,
    )
    if results == 1 and rows.c == columns:
        b.offer_epilogue(target.buffer, rows.extent, columns)


def _prepack(b: Builder, weights: Value, batch: Shape, matrix: Matrix) -> Matrices:
    with b.prepacking(weights):
        packed = narrowed(b, pack(b, b.read(weights), matrix, math.prod(batch)), weights)
    words = packed_size(matrix.depth, matrix.columns) // WEIGHT_FORMATS[packed.dtype.name].per_word
    strides = dense_strides((*batch, words))[:-1]
    return Matrices(packed, (*batch, matrix.depth, matrix.columns), (*strides, 0, 0))


def _fuse_bias(b: Builder, value: Value, columns: int) -> tuple[Value, Buffer | None]:
    """Fuse an Add of a number for each column. Returns the value to write, and the numbers."""
    reader = b.sole_reader(value)
    if reader and type(reader.op) is Add and reader.outputs[0].shape == value.shape:
        bias, shape = other_operand(reader, value)
        if shape[-1:] == value.shape[-1:] == (bias.size,) == (columns,):
            return b.fuse(reader), b.read(bias)
    return value, None


def _lower(b: Builder, node: Node[Any], a_shape: Shape, b_shape: Shape) -> None:
    """The shapes are those of the operands as stacks of matrices, before they are transposed."""
    (a, w, *_), (y,), op = node.inputs, node.outputs, node.op
    left, batch = read_matrices(b, a, a_shape).transposed(op.trans_a), b_shape[:-2]
    (rows, depth), columns = left.shape[-2:], b_shape[-2 if op.trans_b else -1]
    shape = *broadcast_shapes(a_shape[:-2], batch), rows, columns
    # Padded to whole panels, a batch of narrow matrices would take many times its memory.
    if not w.is_read_only or (math.prod(batch) > 1 and columns < PANEL):
        right = read_matrices(b, w, b_shape).transposed(op.trans_b)
        _launch(b, left, right, write_matrices(b, y, shape))
        return
    right = _prepack(b, w, batch, Matrix(depth, columns, op.trans_b))
    if y.shape == shape and (target := write_transposed(b, y, [-1])):
        _launch(b, left, right, target, NO_EPILOGUE)
    else:
        y, bias = _fuse_bias(b, y, columns)
        buffer, epilogue = write_with_epilogue(b, y, Layout.PLAIN, bias)
        _launch(b, left, right, Matrices.dense(buffer, shape), epilogue)


@tuned("cpu", MatMul)
def mat_mul(b: Builder, node: Node[MatMul]) -> None:
    left, right, *like = (value.spec for value in node.inputs)
    rows, depth, columns = node.op.sizes(left, right, like[0] if like else None)
    a_shape = (depth, rows) if node.op.trans_a else (rows, depth)
    _lower(b, node, a_shape, (columns, depth) if node.op.trans_b else (depth, columns))


@tuned("cpu", BatchMatMul)
def batch_mat_mul(b: Builder, node: Node[BatchMatMul]) -> None:
    _lower(b, node, *node.op.stack_shapes(*(value.spec for value in node.inputs)))


@tuned("cpu", BatchMatMulGradient)
def batch_mat_mul_gradient(b: Builder, node: Node[BatchMatMulGradient]) -> None:
    (a, w, dy), (da, dw), op = node.inputs, node.outputs, node.op
    a_shape, w_shape = op.stack_shapes(a.spec, w.spec)
    gradient = read_matrices(b, dy, op.product_shape(a.spec, w.spec))
    if dw.is_needed:
        left = read_matrices(b, a, a_shape).transposed(not op.trans_a)
        _launch(b, left, gradient, write_matrices(b, dw, w_shape).transposed(op.trans_b))
    if da.is_needed:  # last, so that it can take an epilogue
        right = read_matrices(b, w, w_shape).transposed(not op.trans_b)
        _launch(b, gradient, right, write_matrices(b, da, a_shape).transposed(op.trans_a))
