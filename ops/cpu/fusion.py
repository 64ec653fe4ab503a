"""Finding the operators after a layer that its kernel can apply as it writes its result."""

import math
from typing import Any, NamedTuple

from blobgraph.graph.operator import Operator
from blobgraph.ops.arithmetic import Add, Mul, Sum
from blobgraph.ops.cpu.elementwise import absorb_bounds, has_one_shape
from blobgraph.ops.normalization import AffineChannel, SpatialBN
from blobgraph.runtime.builder import Builder
from blobgraph.runtime.cpu.compiler import Task, kernel
from blobgraph.runtime.cpu.pointers import F32, is_given
from blobgraph.runtime.kernels import all_float32
from blobgraph.runtime.steps import Buffer
from blobgraph.runtime.tensor import Layout
from blobgraph.runtime.trace import Node, Value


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
    """What the node does, if that is to scale and shift the channels of its first input."""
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


def absorb_affines(b: Builder, value: Value, order: str) -> tuple[Value, list[Affine]]:
    affines = []
    while (reader := b.sole_reader(value)) and reader.inputs[0] is value:
        affine = affine_of(reader, order)
        if affine is None:
            break
        affines.append(affine)
        value = b.absorb(reader)
    return value, affines


@kernel
def _compose(
    task: Task,
    old_scale: F32,
    old_shift: F32,
    scale: F32,
    bias: F32,
    mean: F32,
    variance: F32,
    epsilon: float,
    new_scale: F32,
    new_shift: F32,
    channels: int,
) -> None:
    for c in range(channels):
        factor = scale[c] if is_given(scale) else 1.0
        shift = old_shift[c] if is_given(old_shift) else 0.0
        if is_given(mean):
            factor, shift = factor / math.sqrt(variance[c] + epsilon), shift - mean[c]
        new_scale[c] = factor * old_scale[c] if is_given(old_scale) else factor
        shift = shift * factor if shift != 0 else 0.0  # the factor may be infinite
        new_shift[c] = shift + bias[c] if is_given(bias) else shift


def compose(
    b: Builder, affines: list[Affine], channels: int
) -> tuple[Buffer | None, Buffer | None]:
    """One scale and one shift that do the same as the affine maps in turn."""
    scale = shift = None
    for affine in affines:
        if scale is None and shift is None and affine.values() == [affine.bias]:
            shift = b.read(affine.values()[0])
            continue
        vectors = [value and b.read(value) for value in affine[:4]]
        old, scale, shift = (scale, shift), b.scratch(channels), b.scratch(channels)
        b.launch(_compose, 1, old, *vectors, affine.epsilon, scale, shift, channels)
    return scale, shift


def write_finished(
    b: Builder, value: Value, layout: Layout, shift: Buffer | None, over: Buffer | None = None
) -> tuple[Buffer, tuple[Any, ...]]:
    """Fuse a residual sum and a Relu or Clip. Returns where to write, and the `Finish`."""
    addend, reader = None, b.sole_reader(value)
    if (
        reader
        and type(reader.op) in (Sum, Add)
        and len(reader.inputs) == 2
        and has_one_shape(reader)
    ):
        addend = b.read(next(term for term in reader.inputs if term is not value), layout)
        value = b.absorb(reader)
    value, bounds = absorb_bounds(b, value)
    return b.write(value, layout, over=over), (shift, addend, *bounds)
