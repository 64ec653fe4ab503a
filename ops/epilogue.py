"""Finding a layer's epilogue: the operators after it that its kernel applies as it writes."""

import math
from typing import Any, NamedTuple

from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import all_float32
from blobgraph.compiler.trace import Node, Value
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import Shape
from blobgraph.ops.math.arithmetic import Add, Mul, Sum
from blobgraph.ops.nn.activations import Clip, Relu
from blobgraph.ops.nn.batch_norm import AffineChannel, SpatialBN

UNBOUNDED = -math.inf, math.inf


def bounds_of(op: Operator) -> tuple[float, float] | None:
    """The range that this operator limits its input to, if that is all it does."""
    if type(op) is Clip:
        return op.min, op.max
    return (0.0, math.inf) if type(op) is Relu else None


def fuse_bounds(b: Builder, value: Value) -> tuple[Value, tuple[float, float]]:
    """Fuse a Relu or Clip that follows. Returns the value to write, and its bounds."""
    reader = b.sole_reader(value)
    bounds = reader and bounds_of(reader.op)
    return (b.fuse(reader), bounds) if reader and bounds else (value, UNBOUNDED)


def has_one_shape(node: Node[Any]) -> bool:
    return all_float32(node) and len({value.shape for value in node.inputs}) == 1


def other_operand(node: Node[Any], value: Value) -> tuple[Value, Shape]:
    """What an Add, or the like, combines the value with, and the shape in which that broadcasts."""
    a, b = node.inputs
    return (b, node.op.aligned_shape(a.spec, b.spec)) if a is value else (a, a.shape)


def fuse_addend(b: Builder, value: Value) -> tuple[Value, Value | None]:
    """Fuse a residual sum that follows. Returns the value to write, and the other term."""
    reader = b.sole_reader(value)
    if (
        reader
        and type(reader.op) in (Sum, Add)
        and len(reader.inputs) == 2
        and has_one_shape(reader)
    ):
        return b.fuse(reader), next(term for term in reader.inputs if term is not value)
    return value, None


class Affine(NamedTuple):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias for each channel; any may be missing."""

    scale: Value | None = None
    bias: Value | None = None
    mean: Value | None = None
    variance: Value | None = None
    epsilon: float = 0.0

    def values(self) -> list[Value]:
        return [value for value in self[:4] if value is not None]


def affine_of(node: Node[Operator], order: str) -> Affine | None:
    """The node as an `Affine`, if it only scales and shifts the channels of its first input."""
    op, (x, *vectors) = node.op, node.inputs
    if not all_float32(node):
        return None
    if type(op) is SpatialBN and op.is_test and op.order == order:
        return Affine(vectors[0], vectors[1], vectors[2], vectors[3], op.epsilon)
    if type(op) is AffineChannel and op.order == order:
        return Affine(vectors[0], vectors[1])
    if isinstance(op, Mul | Add) and x.spec.ndim > 1 and node.outputs[0].shape == x.shape:
        axis = 1 if order == "NCHW" else x.spec.ndim - 1
        wanted = tuple(size if at == axis else 1 for at, size in enumerate(x.shape))
        shape = op.aligned_shape(x.spec, vectors[0].spec)
        if (1,) * (len(wanted) - len(shape)) + shape == wanted:
            return Affine(scale=vectors[0]) if isinstance(op, Mul) else Affine(bias=vectors[0])
    return None


def fuse_affines(
    b: Builder, value: Value, order: str, fixed_only: bool = False
) -> tuple[Value, list[Affine]]:
    """Fuse the per-channel scales and shifts that follow. Returns the value to write, and those.

    With `fixed_only`, it stops at one whose numbers the net computes.
    """
    affines = []
    while (reader := b.sole_reader(value)) and reader.inputs[0] is value:
        affine = affine_of(reader, order)
        if affine is None or (fixed_only and not all(v.is_read_only for v in affine.values())):
            break
        affines.append(affine)
        value = b.fuse(reader)
    return value, affines
