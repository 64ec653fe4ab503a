"""Sums, means and extrema."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import INT64, Shaped, Spec
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import Operand, Term, at_least_one, count_to, integers, product
from blobgraph.proto.dtypes import limits_of, widened


def _mean(terms: Term, like: Operand, axes: Sequence[int], keepdims: bool = False) -> Term:
    """The mean along these axes. An empty mean is zero, which ONNX leaves undefined."""
    count = product(like.sizes[axis] for axis in axes)
    return terms.reduced("Sum", axes, keepdims) / at_least_one(count, terms.dtype)


def _total(op: Any, terms: Term, like: Operand) -> Term:
    axes = range(like.ndim)
    return _mean(terms, like, axes) if op.average else terms.reduced("Sum", axes)


def _sum_of_powers(op: Any, x: Operand, power: int) -> Term:
    wide = x.cast(widened(x.dtype))
    return _total(op, wide * wide if power == 2 else wide.op("Abs"), x)


formula("SumElements AveragedLoss", lambda op, x: _total(op, x, x))
formula("SumSqrElements", lambda op, x: _sum_of_powers(op, x, 2))
formula("LpNorm", lambda op, x: _sum_of_powers(op, x, op.p).reshaped(1))
formula("ReduceMean", lambda op, x: _mean(x, x, op.reduced(x.spec), op.keepdims))
formula("ReduceL1", lambda op, x: x.op("Abs").reduced("Sum", op.reduced(x.spec), op.keepdims))
formula(
    "ReduceL2", lambda op, x: (x * x).reduced("Sum", op.reduced(x.spec), op.keepdims).op("Sqrt")
)
formula(
    "ReduceSum ReduceMax ReduceMin",
    lambda op, x: x.reduced(op.definition.type[-3:], op.reduced(x.spec), op.keepdims),
)
formula("RowwiseMax", lambda op, x: x.reduced("Max", [2]))
formula("ColwiseMax", lambda op, x: x.reduced("Max", [1]))
formula("ArgMax ArgMin", lambda op, x: x.op(op.definition.type, axis=op.axis, keepdims=op.keepdims))


@converts("Moments")
def moments(op: Any, x: Operand) -> list[Term]:
    axes = op.reduced(x.spec)
    centred = x - _mean(x, x, axes, keepdims=True)
    return [_mean(terms, x, axes, op.keepdims) for terms in (x, centred * centred)]


@converts(
    "ReduceBackSum ReduceBackMean ReduceBackMax ReduceFrontSum ReduceFrontMean ReduceFrontMax"
)
def at_one_end(op: Any, x: Operand, lengths: Operand | None = None) -> Term:
    kind, is_front = op.definition.type, "Front" in op.definition.type
    cut = op.num_reduce_dim if is_front else x.ndim - op.num_reduce_dim
    front, back = x.sizes[:cut], x.sizes[cut:]
    kept, width = (back, product(front)) if is_front else (front, product(back))
    rows = x.as_matrix(cut).transposed(1, 0) if is_front else x.as_matrix(cut)
    divisor = at_least_one(width, x.dtype)
    if lengths is not None:
        counts = lengths.as_vector().cast(INT64)
        least = limits_of(x.dtype).min
        is_counted = count_to(width).op("Less", counts.widened(1))
        rows = rows.where(is_counted, least if kind.endswith("Max") else 0)
        divisor = counts.op("Max", 1).cast(x.dtype)
    y = rows.reduced("Max" if kind.endswith("Max") else "Sum", [1])
    return (y / divisor if kind.endswith("Mean") else y).reshaped(*kept)


def _best(op: Any, _: int, x: Shaped, count: Shaped) -> list[Spec]:
    require(isinstance(count, np.ndarray), "its k must be constant")
    indices = Spec(op.result_shape(x, np.asarray(count).item()), INT64)
    return [Spec(indices.shape, x.dtype), indices, indices.with_shape(indices.size)]


@converts("TopK", guess=_best)
def top(op: Any, x: Operand, count: Operand | None = None) -> list[Term]:
    k, axis = op.k if count is None else count.known("its k").item(), op.axis % x.ndim
    length = x.sizes[axis]
    found = min(k, length) if isinstance(length, int) else length.op("Min", k)
    values, indices = x.ops("TopK", [x.dtype, INT64], [found], axis=axis)
    flat = count_to(product(x.sizes)).reshaped(*x.sizes).op("GatherElements", indices, axis=axis)
    if found != k:
        missing = integers([0, k - found])
        values, indices, flat = (
            each.op("Pad", missing, fill, [axis])
            for each, fill in ((values, 0), (indices, -1), (flat, -1))
        )
    return [values, indices, flat.reshaped(-1)]
