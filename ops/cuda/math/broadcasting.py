"""Arithmetic and comparisons between tensors whose shapes broadcast, and the gradients."""

from typing import Any

from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Shape
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.cuda.indices import MAX_AXES, as_stored
from blobgraph.ops.cuda.math.casts import convert
from blobgraph.ops.cuda.math.formulas import Formula, Operand, broadcast
from blobgraph.ops.cuda.math.sums import sum_to
from blobgraph.ops.epilogue import fuse_bounds
from blobgraph.ops.math import arithmetic, logic
from blobgraph.ops.math.broadcasting import Binary, BinaryGradient, Broadcasting, SumReduceLike

_ARITHMETIC: dict[type[Operator], Formula] = {
    arithmetic.Add: Formula("WEIGHTED_SUM"),
    arithmetic.Sub: Formula("WEIGHTED_SUM", q=-1),
    arithmetic.Mul: Formula("PRODUCT"),
    arithmetic.Div: Formula("QUOTIENT"),
}
_COMPARISONS: dict[type[Operator], str] = {
    logic.LT: "LESS",
    logic.LE: "LESS_OR_EQUAL",
    logic.GT: "LESS",
    logic.GE: "LESS_OR_EQUAL",
    logic.EQ: "EQUAL",
    logic.NE: "UNEQUAL",
}


def fits_axes(node: Node[Any]) -> bool:
    return all_float32(node) and all(value.spec.ndim <= MAX_AXES for value in node.inputs)


class _Operands:
    """Layouts for broadcasting: operands of the result's shape share one; the rest are plain."""

    def __init__(self, b: Builder, op: Broadcasting, first: Value, second: Value) -> None:
        self._b, self.whole = b, op.result_shape(first.spec, second.spec)
        aligned = first.shape, op.aligned_shape(first.spec, second.spec)
        self.shapes = [(1,) * (len(self.whole) - len(shape)) + shape for shape in aligned]
        # One that varies along a single axis lies alike in both layouts.
        is_free = all(
            value.shape == self.whole or max(shape, default=1) == value.size
            for value, shape in zip((first, second), self.shapes)
        )
        wholes = [value for value in (first, second) if value.shape == self.whole]
        self.layout = b.layout_among(*wholes) if is_free else Layout.PLAIN

    def stored(self, shape: Shape) -> Shape:
        return tuple(as_stored(shape, self.layout))

    def layout_of(self, value: Value) -> Layout:
        return self.layout if value.shape == self.whole else Layout.PLAIN

    def read(self, value: Value, shape: Shape) -> Operand:
        return Operand(self._b.read(value, self.layout_of(value)), self.stored(shape))

    def write(self, value: Value, shape: Shape) -> Operand:
        return Operand(self._b.write(value, self.layout_of(value)), self.stored(shape))

    def scratch(self, count: int) -> Operand:
        return Operand(self._b.scratch(count), self.stored(self.whole))


@on_gpu(*_ARITHMETIC, when=fits_axes)
def binary(b: Builder, node: Node[Binary]) -> None:
    operands = _Operands(b, node.op, *node.inputs)
    first, second = map(operands.read, node.inputs, operands.shapes)
    y, bounds = fuse_bounds(b, node.outputs[0])
    wholes = [value for value in node.inputs if value.shape == y.shape]
    target = write_over(b, y, *wholes, layout=operands.layout) if wholes else b.write(y)
    formula = next(f for kind, f in _ARITHMETIC.items() if isinstance(node.op, kind))
    result = Operand(target, operands.stored(y.shape))
    broadcast(b, formula._replace(bounds=bounds), result, first, second)


@on_gpu(*_COMPARISONS, when=fits_axes)
def compare(b: Builder, node: Node[Binary]) -> None:
    operands, (y,) = _Operands(b, node.op, *node.inputs), node.outputs
    operands.layout = Layout.PLAIN
    first, second = map(operands.read, node.inputs, operands.shapes)
    if isinstance(node.op, logic.GT | logic.GE):
        first, second = second, first
    name = next(name for kind, name in _COMPARISONS.items() if isinstance(node.op, kind))
    truths = operands.scratch(y.size)
    broadcast(b, Formula(name), truths, first, second)
    convert(b, truths.buffer, b.write(y), y.size)


@on_gpu(arithmetic.AddGradient, arithmetic.SubGradient, when=fits_axes)
def sum_gradient(b: Builder, node: Node[BinaryGradient]) -> None:
    (dc, *inputs), is_difference = node.inputs, isinstance(node.op, arithmetic.SubGradient)
    operands = _Operands(b, node.op, *inputs)
    source = operands.read(dc, dc.shape)
    for gradient, shape, sign in zip(node.outputs, operands.shapes, (1, 1 - 2 * is_difference)):
        if gradient.is_needed and gradient.shape == dc.shape and sign == 1:
            b.update(dc, gradient, operands.layout)
        elif gradient.is_needed:
            sum_to(b, source, operands.write(gradient, shape), sign)


@on_gpu(arithmetic.MulGradient, when=fits_axes)
def product_gradient(b: Builder, node: Node[arithmetic.MulGradient]) -> None:
    dc, *inputs = node.inputs
    operands = _Operands(b, node.op, *inputs)
    source, others = operands.read(dc, dc.shape), list(zip(inputs, operands.shapes))[::-1]
    for gradient, shape, other in zip(node.outputs, operands.shapes, others):
        if not gradient.is_needed:
            continue
        factor, target = operands.read(*other), operands.write(gradient, shape)
        if gradient.size == dc.size:
            broadcast(b, Formula("PRODUCT"), target, source, factor)
        elif factor.shape == source.shape:
            sum_to(b, source, target, times=factor.buffer)
        else:
            terms = operands.scratch(dc.size)
            broadcast(b, Formula("PRODUCT"), terms, source, factor)
            sum_to(b, terms, target)


@on_gpu(arithmetic.DivGradient, when=fits_axes)
def quotient_gradient(b: Builder, node: Node[arithmetic.DivGradient]) -> None:
    (dc, dividend, divisor, c), (da, db) = node.inputs, node.outputs
    operands = _Operands(b, node.op, dividend, divisor)
    sources = operands.read(dc, dc.shape), operands.read(divisor, operands.shapes[1])
    is_direct = da.size == dc.size
    terms = operands.write(da, dc.shape) if is_direct else operands.scratch(dc.size)
    broadcast(b, Formula("QUOTIENT"), terms, *sources)
    if da.is_needed and not is_direct:
        sum_to(b, terms, operands.write(da, operands.shapes[0]))
    if db.is_needed:
        quotients = operands.read(c, c.shape).buffer
        sum_to(b, terms, operands.write(db, operands.shapes[1]), -1, times=quotients)


@on_gpu(SumReduceLike)
def sum_like(b: Builder, node: Node[SumReduceLike]) -> None:
    (x, like), (y,) = node.inputs, node.outputs
    shape = node.op.lined_up(x.spec, like.spec) or (1,) * x.spec.ndim
    sum_to(b, Operand(b.read(x), x.shape), Operand(b.write(y), shape))
