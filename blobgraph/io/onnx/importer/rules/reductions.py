"""Reductions along axes, and what is made of them."""

from collections.abc import Callable

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import BOOL, INT64
from blobgraph.io.onnx.importer.nets import Operand
from blobgraph.io.onnx.importer.node import Node, imports
from blobgraph.io.onnx.importer.values import Value

_OPTIONS = "keepdims noop_with_empty_axes"
_FUNCTIONS = {"ReduceMax": "max", "ReduceMean": "mean", "ReduceMin": "min", "ReduceProd": "prod"}
_BEFORE = {"ReduceL1": "Abs", "ReduceL2": "Sqr", "ReduceSumSquare": "Sqr"}
_AFTER = {"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}


@imports(" ".join(["ReduceSum", *_FUNCTIONS, *_BEFORE, *_AFTER]))
def reduction(n: Node, x: Value, axes: Value | None = None) -> Operand:
    needs_doubles = n.type in _AFTER and not x.is_float  # the sum may overflow, unlike the result
    terms = n.cast(x, np.float64) if needs_doubles else x
    terms = n(_BEFORE[n.type], terms) if n.type in _BEFORE else terms
    function = _FUNCTIONS.get(n.type, "sum")
    y = n("ReduceAxes", terms, axes or n["axes"], function=function, **n.pick(_OPTIONS))
    if n.type not in _AFTER:
        is_scalar = not (axes or n["axes"] or n["keepdims"] or n["noop_with_empty_axes"])
        return n.of_rank(y, 0 if is_scalar else None)
    if needs_doubles:
        return n.cast(n(_AFTER[n.type], y), n.dtype)
    if n.type == "ReduceLogSum":
        return n("Log", y)
    is_zero = n("EQ", y, n.number(0))  # where the root's slope is infinite, the norm's is zero
    return n("Select", is_zero, n.number(0), n("Sqrt", n("Select", is_zero, n.number(1), y)))


@imports("ReduceLogSumExp")
def log_sum_exp(n: Node, x: Value, axes: Value | None = None) -> Operand:
    over, options = axes or n["axes"], n.pick(_OPTIONS)
    kind = x.dtype if x.is_float else np.dtype(np.float64)
    terms, most = n.cast(x, kind), np.finfo(kind).max
    peak = n("ReduceAxes", terms, over, function="max", **options | {"keepdims": 1})
    peak = n("StopGradient", n("Minimum", n("Maximum", peak, -most), most))
    total = n("ReduceAxes", n("Exp", n("Sub", terms, peak)), over, **options)
    return n.cast(Value(n("Add", n("Log", total), n("ResizeLike", peak, total)), kind), x.dtype)


def _rows(n: Node, x: Value, function: Callable[[Operand, int], Operand]) -> Operand:
    """Before opset 13, all the axes from `axis` onwards make up a row."""
    if n.version >= 13:
        return function(x, n["axis"])
    return n("ResizeLike", function(n("Flatten", x, axis=n["axis"]), 1), x)


@imports("Softmax")
def softmax(n: Node, x: Value) -> Operand | None:
    is_trailing = n.version < 13 or n["axis"] in (-1, (x.ndim or 0) - 1)
    return n("Softmax", x, axis=n["axis"]) if is_trailing else None


@imports("LogSoftmax")
def log_softmax(n: Node, x: Value) -> Operand:
    def along(x: Operand, axis: int) -> Operand:
        shifted = n("Sub", x, n("StopGradient", n("ReduceAxes", x, [axis], function="max")))
        return n("Sub", shifted, n("Log", n("ReduceAxes", n("Exp", shifted), [axis])))

    return _rows(n, x, along)


def _positions(n: Node, x: Operand, axis: int) -> Operand:
    """0, 1, ... along this axis, in a shape that broadcasts with x."""
    ones = n("ConstantFill", n("Shape", x), value=1)
    shape = n("ScatterRows", ones, [axis], n.size(x, axis))
    return n("Reshape", n("Range", n.size(x, axis)), shape)


@imports("Hardmax")
def hardmax(n: Node, x: Value) -> Operand:
    def along(x: Operand, axis: int) -> Operand:
        is_first = n("EQ", n("ArgMax", x, axis=axis), _positions(n, x, axis))
        return n.cast(Value(is_first, BOOL), n.dtype)

    return _rows(n, x, along)


@imports("OneHot")
def one_hot(n: Node, indices: Value, depth: Value, values: Value) -> Operand:
    axis, count = n["axis"], n.cast(n.setting(depth) or depth, INT64)
    places = n("AddAxes", n.cast(indices, INT64), [axis])
    places = n("Select", n("LT", places, 0), n("Add", places, n("Reshape", count, ())), places)
    ones = n("ConstantFill", n("Shape", places), value=1)
    classes = n("Reshape", n("Range", count), n("ScatterRows", ones, [axis], [-1]))
    return n("Select", n("EQ", places, classes), n("Gather", values, 1), n("Gather", values, 0))


@imports("ArgMax ArgMin")
def extreme_position(n: Node, x: Value) -> Operand:
    options = n.pick("axis keepdims")
    if not n["select_last_index"]:
        return n(n.type, x, **options)
    last = n("Sub", n("DropAxes", n.size(x, n["axis"])), 1)
    return n("Sub", last, n(n.type, n.flipped(x, n["axis"]), **options))


@imports("CumProd CumSum")
def accumulate(n: Node, x: Value, axis: Value) -> Operand:
    return n("Cumulate", x, axis, function=n.type[3:].lower(), **n.pick("exclusive reverse"))


@imports("LpNormalization")
def normalize(n: Node, x: Value) -> Operand:
    require(n["p"] in (1, 2), "p must be 1 or 2")
    total = n("ReduceAxes", n("Abs" if n["p"] == 1 else "Sqr", x), [n["axis"]])
    total = n("Select", n("EQ", total, n.number(0)), n.number(1), total)
    return n("Div", x, total if n["p"] == 1 else n("Sqrt", total))


@imports("Einsum")
def einsum(n: Node, *inputs: Value) -> Operand:
    return n("Einsum", *inputs, equation=n["equation"])


@imports("Det")
def determinant(n: Node, x: Value) -> Operand:
    return n("Determinant", x)
