"""The CPU's epilogue: the fused operators that a layer applies as it writes its result."""

import math
from typing import Any

from blobgraph.backends.cpu.jit import Task, kernel
from blobgraph.backends.cpu.pointers import F32, is_given
from blobgraph.backends.interface import Buffer, Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value
from blobgraph.ops.epilogue import Affine, fuse_addend, fuse_bounds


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
    b: Builder, affines: list[Affine], channels: int, shift: Buffer | None = None
) -> tuple[Buffer | None, Buffer | None]:
    """One scale and one shift that do the same as adding `shift` and then the affine maps."""
    scale = None
    for affine in affines:
        if scale is None and shift is None and affine.values() == [affine.bias]:
            shift = b.read(affine.values()[0])
            continue
        vectors = [value and b.read(value) for value in affine[:4]]
        old, scale, shift = (scale, shift), b.scratch(channels), b.scratch(channels)
        b.launch(_compose, 1, old, *vectors, affine.epsilon, scale, shift, channels)
    return scale, shift


def write_with_epilogue(
    b: Builder, value: Value, layout: Layout, shift: Buffer | None, over: Buffer | None = None
) -> tuple[Buffer, tuple[Any, ...]]:
    """Fuse a residual sum and a Relu or Clip. Returns where to write, and the `Epilogue`."""
    value, addend = fuse_addend(b, value)
    term = addend and b.read(addend, layout)
    value, bounds = fuse_bounds(b, value)
    return b.write(value, layout, over=over), (shift, term, *bounds)


def write_rows_with_epilogue(
    b: Builder, value: Value, layout: Layout, shift: Buffer | None, columns: int
) -> tuple[Buffer, tuple[Any, ...], int]:
    """The same for a kernel whose rows may lie apart, as in a concatenation; and their distance."""
    value, addend = fuse_addend(b, value)
    term = addend and b.read(addend, layout)
    value, bounds = fuse_bounds(b, value)
    target = None if term else b.write_rows(value, layout, columns)
    buffer, pitch = target or (b.write(value, layout), columns)
    return buffer, (shift, term, *bounds), pitch
