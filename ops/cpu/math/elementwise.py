"""Kernels that treat each element alike, in whichever layout their inputs already have."""

from collections.abc import Callable
from typing import Any

from blobgraph.backends.cpu.jit import Kernel, Task, inline
from blobgraph.backends.cpu.pointers import F32
from blobgraph.backends.cpu.target import WIDTH
from blobgraph.backends.cpu.tasks import CACHE_LINE, elementwise_tasks, share
from blobgraph.backends.cpu.vectors import Vector, clamp, load_some, splat, store_some, where
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import tuned
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator
from blobgraph.ops.cpu.math.transcendentals import exp, tanh
from blobgraph.ops.epilogue import UNBOUNDED, bounds_of, fuse_bounds, has_one_shape
from blobgraph.ops.math import arithmetic
from blobgraph.ops.nn import activations


def pointwise(formula: Callable[[Vector, Vector, Vector, Vector], Vector]) -> Kernel:
    """A kernel from a formula of two elements and two constants."""
    apply = inline(formula)

    def each(task: Task, a: F32, b: F32, p: float, q: float, y: F32, count: int) -> None:
        start, end = share(task, count, CACHE_LINE)
        for i in range(start, end, WIDTH):
            result = apply(load_some(a + i, end - i), load_some(b + i, end - i), splat(p), splat(q))
            store_some(y + i, result, end - i)

    each.__module__, each.__name__ = formula.__module__, formula.__name__
    return Kernel(each)


@pointwise
def _clamp(x: Vector, _: Vector, low: Vector, high: Vector) -> Vector:
    return clamp(x, low, high)


@pointwise
def _clip_gradient(y: Vector, dy: Vector, low: Vector, high: Vector) -> Vector:
    return where((y > low) & (y < high), dy, splat(0))


@pointwise
def _relu_gradient(y: Vector, dy: Vector, p: Vector, q: Vector) -> Vector:
    return where(y > 0, dy, splat(0))


@pointwise
def _sigmoid(x: Vector, _: Vector, p: Vector, q: Vector) -> Vector:
    return 1 / (1 + exp(0 - x))


@pointwise
def _sigmoid_gradient(y: Vector, dy: Vector, p: Vector, q: Vector) -> Vector:
    return dy * y * (1 - y)


@pointwise
def _tanh(x: Vector, _: Vector, p: Vector, q: Vector) -> Vector:
    return tanh(x)


@pointwise
def _tanh_gradient(y: Vector, dy: Vector, p: Vector, q: Vector) -> Vector:
    return dy * (1 - y * y)


@pointwise
def _scale(x: Vector, _: Vector, factor: Vector, q: Vector) -> Vector:
    return x * factor


@pointwise
def _add(a: Vector, b: Vector, low: Vector, high: Vector) -> Vector:
    return clamp(a + b, low, high)


@pointwise
def _subtract(a: Vector, b: Vector, p: Vector, q: Vector) -> Vector:
    return a - b


@pointwise
def _multiply(a: Vector, b: Vector, p: Vector, q: Vector) -> Vector:
    return a * b


@pointwise
def _divide(a: Vector, b: Vector, p: Vector, q: Vector) -> Vector:
    return a / b


_FORMULAS: dict[type[Operator], tuple[Kernel, Callable[[Any], Any]]] = {
    activations.Relu: (_clamp, bounds_of),
    activations.ReluGradient: (_relu_gradient, lambda op: (0, 0)),
    activations.Clip: (_clamp, bounds_of),
    activations.ClipGradient: (_clip_gradient, lambda op: (op.min, op.max)),
    activations.Sigmoid: (_sigmoid, lambda op: (0, 0)),
    activations.SigmoidGradient: (_sigmoid_gradient, lambda op: (0, 0)),
    activations.Tanh: (_tanh, lambda op: (0, 0)),
    activations.TanhGradient: (_tanh_gradient, lambda op: (0, 0)),
    arithmetic.Scale: (_scale, lambda op: (op.scale, 0)),
    arithmetic.Negative: (_scale, lambda op: (-1, 0)),
    arithmetic.Sqr: (_multiply, lambda op: (0, 0)),
    arithmetic.Sub: (_subtract, lambda op: (0, 0)),
    arithmetic.Mul: (_multiply, lambda op: (0, 0)),
    arithmetic.Div: (_divide, lambda op: (0, 0)),
}


@tuned("cpu", *_FORMULAS, when=has_one_shape)
def elementwise(b: Builder, node: Node[Operator]) -> None:
    formula, constants = next(_FORMULAS[t] for t in type(node.op).__mro__ if t in _FORMULAS)
    (result,), layout = node.outputs, b.layout_among(*node.inputs)
    first, last = b.read(node.inputs[0], layout), b.read(node.inputs[-1], layout)
    y = b.write(result, layout, over=first if node.inputs[0].name == result.name else last)
    tasks = elementwise_tasks(result.size)
    b.launch(formula, tasks, first, last, constants(node.op), y, result.size)


@tuned("cpu", arithmetic.Sum, arithmetic.Add, when=has_one_shape)
def add(b: Builder, node: Node[Operator]) -> None:
    layout = b.layout_among(*node.inputs)
    if len(node.inputs) == 1:
        b.update(node.inputs[0], node.outputs[0], layout)
        return
    result, bounds = fuse_bounds(b, node.outputs[0])
    total, *terms = (b.read(value, layout) for value in node.inputs)
    y, tasks = b.write(result, layout, over=total), elementwise_tasks(result.size)
    for count, term in enumerate(terms, 1):
        limits = bounds if count == len(terms) else UNBOUNDED
        b.launch(_add, tasks, total, term, limits, y, result.size)
        total = y


@tuned("cpu", arithmetic.AddGradient, when=has_one_shape)
def add_gradient(b: Builder, node: Node[Operator]) -> None:
    for gradient in node.outputs:
        if gradient.is_needed:
            b.update(node.inputs[0], gradient, b.layout_among(node.inputs[0]))
