"""MatMul and BatchMatMul, as a pointwise convolution with a group for each pair of matrices.

Nothing is repeated for broadcasting. An axis that only one factor has counts as more of its rows
or columns, and one that the result lacks, as in a gradient, counts as more terms of each sum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.expressions.indexing import joined
from blobgraph.compiler.expressions.nests import Access
from blobgraph.compiler.trace import Node
from blobgraph.graph.spec import Shape, dense_strides
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.nn.convolution import Products, takes_product
from blobgraph.ops.math.products import BatchMatMul, BatchMatMulGradient, MatMul
from blobgraph.ops.nn.convolution import Convolution
from blobgraph.ops.nn.windows import along_a_line


class _Axis(NamedTuple):
    name: str
    size: int


_Axes: TypeAlias = Sequence[_Axis]


class _Tensor(NamedTuple):
    """A dense tensor. Axes of size one are left out."""

    buffer: Buffer
    axes: _Axes

    def along(self, axes: _Axes) -> Access:
        """The way through it with its axes in this order."""
        strides = dict(zip(self.axes, dense_strides(tuple(axis.size for axis in self.axes))))
        return Access(self.buffer, joined((axis.size, strides[axis]) for axis in reversed(axes)))


def _size(axes: _Axes) -> int:
    return math.prod(axis.size for axis in axes)


def _arranged(b: Builder, tensor: _Tensor, axes: _Axes) -> Buffer:
    if tensor.axes == axes:
        return tensor.buffer
    copy = _Tensor(b.scratch(_size(axes), tensor.buffer.dtype), axes)
    b.copy_elements(tensor.along(axes), copy.along(axes))
    return copy.buffer


def _multiply(b: Builder, left: _Tensor, right: _Tensor, result: _Tensor) -> str:
    """Sum the products over the axes that the result lacks."""
    rows = [axis for axis in result.axes if axis not in right.axes]
    columns = [axis for axis in result.axes if axis not in left.axes]
    batch = [axis for axis in result.axes if axis not in rows + columns]
    depth = [axis for axis in left.axes if axis not in result.axes]
    if result.axes != batch + rows + columns:
        if result.axes == batch + columns + rows:
            return _multiply(b, right, left, result)
        product = _Tensor(
            b.scratch(_size(result.axes), result.buffer.dtype), batch + rows + columns
        )
        route = _multiply(b, left, right, product)
        b.copy_elements(product.along(result.axes), result.along(result.axes))
        return route

    def products(*sides: _Axes) -> Products:
        outputs, inputs, pixels = map(_size, sides)
        conv = Convolution(1, _size(batch), inputs, outputs, along_a_line(pixels))
        return Products(b, conv, "NCHW", is_dense=True)

    if batch + depth + columns != right.axes == batch + columns + depth:
        first = _arranged(b, left, batch + rows + depth)
        return products(rows, columns, depth).weight_gradient(right.buffer, first, result.buffer)
    second = _arranged(b, right, batch + depth + columns)
    if batch + rows + depth != left.axes == batch + depth + rows:
        return products(depth, rows, columns).input_gradient(left.buffer, second, result.buffer)
    first = _arranged(b, left, batch + rows + depth)
    return products(rows, depth, columns).forward(second, first, result.buffer)


def _sides(op: MatMul | BatchMatMul | BatchMatMulGradient) -> list[tuple[str, str]]:
    """The names of the last two axes of both factors, and of their product."""
    left, right = ("rows", "depth"), ("depth", "columns")
    return [
        left[::-1] if op.trans_a else left,
        right[::-1] if op.trans_b else right,
        ("rows", "columns"),
    ]


def _axes(shape: Shape, sides: tuple[str, str]) -> _Axes:
    """Those of a stack of matrices. Batch axes are numbered from the last, as they broadcast."""
    names = [*map(str, reversed(range(len(shape) - 2))), *sides]
    return [_Axis(name, size) for name, size in zip(names, shape) if size > 1]


def _stack_axes(node: Node[BatchMatMul] | Node[BatchMatMulGradient]) -> list[_Axes]:
    """The axes of both factors, and of their product."""
    op, factors = node.op, [value.spec for value in node.inputs[:2]]
    shapes = *op.stack_shapes(*factors), op.product_shape(*factors)
    return list(map(_axes, shapes, _sides(op)))


def _forward(b: Builder, node: Node[MatMul] | Node[BatchMatMul], axes: Sequence[_Axes]) -> str:
    buffers = *map(b.read, node.inputs[:2]), b.write(node.outputs[0])
    return _multiply(b, *map(_Tensor, buffers, axes))


@on_gpu(MatMul, when=takes_product, has_library=True)
def mat_mul(b: Builder, node: Node[MatMul]) -> str:
    op, (left, right, *like) = node.op, (value.spec for value in node.inputs)
    sizes = dict(
        zip(("rows", "depth", "columns"), op.sizes(left, right, like[0] if like else None))
    )
    return _forward(b, node, [_axes((sizes[i], sizes[j]), (i, j)) for i, j in _sides(op)])


@on_gpu(BatchMatMul, when=takes_product, has_library=True)
def batch_mat_mul(b: Builder, node: Node[BatchMatMul]) -> str:
    return _forward(b, node, _stack_axes(node))


@on_gpu(BatchMatMulGradient, when=takes_product, has_library=True)
def batch_mat_mul_gradient(b: Builder, node: Node[BatchMatMulGradient]) -> str:
    left, right, dy = map(_Tensor, map(b.read, node.inputs), _stack_axes(node))
    routes = [
        _multiply(b, *factors, _Tensor(b.write(gradient), like.axes))
        for gradient, like, factors in zip(node.outputs, (left, right), ((dy, right), (left, dy)))
        if gradient.is_needed
    ]
    return ", ".join(dict.fromkeys(routes))
