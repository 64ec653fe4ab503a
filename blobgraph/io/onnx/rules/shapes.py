"""Reshaping, joining, slicing, measuring and filling."""

from functools import reduce
from typing import Any

import numpy as np

from blobgraph.errors import require
from blobgraph.graph.spec import INT64, Shaped, Spec
from blobgraph.io.onnx.registry import converts, formula
from blobgraph.io.onnx.terms import END, Operand, Term, constant, integers, joined

formula("Flatten", lambda op, x: x.flattened(op.axis))
formula("FlattenToVec", lambda op, x: x.as_vector())
formula("ExpandDims", lambda op, x: x.op("Unsqueeze", sorted(set(op.dims))))
formula("Squeeze", lambda op, x: x.op("Squeeze", sorted(set(op.dims))))
formula("ResizeLike", lambda op, x, like: x.reshaped(*like.sizes))
formula("Transpose NCHW2NHWC NHWC2NCHW", lambda op, x: x.transposed(*op.permutation(x.spec)))
formula("Shape", lambda op, x: integers([x.sizes[axis] for axis in op.axes] or x.sizes))
formula("Size", lambda op, x: x.op("Size"))
formula("IsEmpty", lambda op, x: x.op("Size").op("Equal", 0))
formula(
    "HasElements", lambda op, *xs: reduce(Term.__add__, (x.op("Size") for x in xs)).op("Greater", 0)
)
formula("ZerosLike", lambda op, x: x.beside(0).op("Expand", x.sizes))


def _reshaped(op: Any, some: int, x: Shaped, shape: Shaped) -> list[Spec]:
    return [Spec((some,) * shape.size, x.dtype), Spec((x.ndim,), shape.dtype)]


@converts("Reshape", guess=_reshaped)
def reshape(op: Any, x: Operand, shape: Operand | None = None) -> list[Term]:
    """ONNX too copies a size for 0, and works one out for -1."""
    wanted, zeros = op.shape if shape is None else shape.cast(INT64), {"allowzero": 1}
    return [x.op("Reshape", wanted, **zeros if op.allow_zero else {}), integers(x.sizes)]


@converts("Concat DepthConcat")
def concat(op: Any, *parts: Operand) -> list[Term]:
    axis = op.axis_in(parts[0].ndim + op.add_axis)
    whole = joined([part.widened(axis) if op.add_axis else part for part in parts], axis)
    sizes = [1 if op.add_axis else part.sizes[axis] for part in parts]
    return [whole, integers(sizes)]


def _parts(op: Any, some: int, x: Shaped, sizes: Shaped) -> list[Spec]:
    axis = op.axis_in(x.ndim)
    shape = (*x.shape[:axis], *[some] * (not op.add_axis), *x.shape[axis + 1 :])
    return [Spec(shape, x.dtype)] * sizes.size


@converts("Split DepthSplit", guess=_parts)
def split(op: Any, x: Operand, sizes: Operand | None = None) -> list[Term]:
    axis, count = op.axis_in(x.ndim), len(op.output_names)
    cuts = op.split or [x.sizes[axis] // count] * count if sizes is None else sizes.cast(INT64)
    parts = x.ops("Split", [x.dtype] * count, cuts, axis=axis)
    return [part.op("Squeeze", [axis]) for part in parts] if op.add_axis else parts


def _block(op: Any, some: int, x: Shaped, starts: Shaped, ends: Shaped) -> list[Spec]:
    return [Spec((some,) * starts.size + x.shape[starts.size :], x.dtype)]


@converts("Slice", guess=_block)
def cut(op: Any, x: Operand, *given: Operand) -> Term:
    """Caffe2's bound of -1 is the end of the axis, while ONNX's is the last element."""
    if not given:
        lists = op.starts, op.ends
        return x.op("Slice", *([END if n == -1 else n + (n < 0) for n in each] for each in lists))
    past = integers(x.sizes[: given[0].fixed(0)[0]]) + 1
    bounds = (bound.cast(INT64) for bound in given)
    return x.op("Slice", *((bound + past).where(bound.op("Less", 0), bound) for bound in bounds))


def _expanded(op: Any, some: int, x: Shaped, shape: Shaped) -> list[Spec]:
    return [Spec(x.shape[: max(x.ndim - shape.size, 0)] + (some,) * shape.size, x.dtype)]


@converts("Expand", guess=_expanded)
def expand(op: Any, x: Operand, shape: Operand) -> Term:
    return x.op("Expand", shape.cast(INT64).op("Abs"))  # -1 keeps a size, as 1 does


def _tiled(op: Any, some: int, x: Shaped, tiles: Shaped, axis: Shaped | None = None) -> list[Spec]:
    require(not isinstance(axis, Spec), "its axis must be constant")
    at = (op.axis if axis is None else np.asarray(axis).item()) % x.ndim
    return [Spec((*x.shape[:at], some, *x.shape[at + 1 :]), x.dtype)]


@converts("Tile", guess=_tiled)
def tile(op: Any, x: Operand, tiles: Operand | None = None, axis: Operand | None = None) -> Term:
    at = (op.axis if axis is None else axis.known("its axis").item()) % x.ndim
    count = op.tiles if tiles is None else tiles.cast(INT64).reshaped(1)
    return x.op("Tile", [count if each == at else 1 for each in range(x.ndim)])


def _filled(op: Any, some: int, like: Shaped, *_: Shaped) -> list[Spec]:
    return [Spec((some,) * like.size + op.extra_shape, op.element_type())]


@converts("ConstantFill", guess=_filled)
def fill(op: Any, like: Operand, value: Operand | None = None) -> Term:
    sizes = [like.cast(INT64)] if op.input_as_shape else like.sizes
    one = constant(op.constant()) if value is None else value.reshaped()
    return one.cast(op.type_beside(like.dtype)).op("Expand", [*sizes, *op.extra_shape])


@converts("Range", guess=lambda op, some, first, *_: [Spec((some,), first.dtype)])
def count(op: Any, *inputs: Operand) -> Term:
    bounds = [bound.reshaped() for bound in inputs]
    start, stop, *step = [bounds[0].beside(0), *bounds] if len(bounds) == 1 else bounds
    return start.op("Range", stop, step[0] if step else 1)
