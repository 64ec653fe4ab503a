"""How a tensor's coordinates map to its memory, in either layout."""

import math
from collections.abc import Sequence
from typing import TypeVar

from blobgraph.backends.cuda.source import Source
from blobgraph.backends.interface import Layout
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Value
from blobgraph.graph.spec import Shape
from blobgraph.ops.nn.windows import Ordered

T = TypeVar("T")

MAX_AXES = 8
"""The most axes that the strided kernels take."""


def divisor(value: int) -> tuple[int, int, int]:
    """The fields of a `Divisor`, which divides by multiplying.

    After Granlund and Montgomery, "Division by invariant integers using multiplication".
    """
    shift = (value - 1).bit_length()
    return value, (((1 << shift) - value) << 32) // value + 1, shift


def as_stored(per_axis: Sequence[T], layout: Layout) -> list[T]:
    """Reorder per-axis values to the order of the axes in memory."""
    if layout is Layout.PLAIN or len(per_axis) < 3:
        return list(per_axis)
    return [per_axis[0], *per_axis[2:], per_axis[1]]


def strides_of(shape: Shape, layout: Layout = Layout.PLAIN) -> list[int]:
    """In elements, for each axis in its declared order."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(as_stored(range(len(shape)), layout)):
        strides[axis] = stride
        stride *= shape[axis]
    return strides


def image_layout(b: Builder, op: Ordered, *images: Value) -> Layout:
    return b.layout_among(*images) if op.order == "NCHW" else Layout.PLAIN


def around_channels(op: Ordered, image: Value, layout: Layout) -> tuple[int, int, int]:
    """The image as it lies in memory: [outer, channels, inner]."""
    batch, channels, pixels = op.split_shape(image.spec)
    if op.order == "NCHW" and layout is Layout.PLAIN:
        return batch, channels, math.prod(pixels)
    return batch * math.prod(pixels), channels, 1


def enumerators(source: Source, name: str) -> dict[str, int]:
    """The number of each name in one of the source's enums."""
    listed = source.text.partition(f"enum {name} {{")[2].partition("}")[0]
    return {word: number for number, word in enumerate(listed.replace(",", " ").split())}
