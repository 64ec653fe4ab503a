"""Conversions between all numeric dtypes but float16."""

from typing import Any

import numpy as np

from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.ops.cuda.common import on_gpu
from blobgraph.ops.cuda.indices import enumerators
from blobgraph.ops.cuda.math.formulas import Formula, evaluate
from blobgraph.ops.math.casts import Cast, CastGradient

_SOURCE = Source(__file__, "casts.cu")
_TYPES = {np.dtype(name.lower()): number for name, number in enumerators(_SOURCE, "Type").items()}


def convert(b: Builder, x: Buffer, y: Buffer, count: int) -> None:
    b.launch(_SOURCE["convert"], Grid.over(count), x, _TYPES[x.dtype], y, _TYPES[y.dtype], count)


def _has_known_types(node: Node[Any]) -> bool:
    return all(value.spec.dtype in _TYPES for value in (*node.inputs, *node.outputs))


@on_gpu(Cast, when=_has_known_types)
def cast(b: Builder, node: Node[Cast]) -> None:
    (x,), (y,) = node.inputs, node.outputs
    convert(b, b.read(x), b.write(y), y.size)


def _is_smooth_or_float32(node: Node[CastGradient]) -> bool:
    is_smooth = all(value.spec.dtype.kind == "f" for value in node.inputs)
    return _has_known_types(node) and (is_smooth or node.outputs[0].spec.dtype == np.float32)


@on_gpu(CastGradient, when=_is_smooth_or_float32)
def cast_gradient(b: Builder, node: Node[CastGradient]) -> None:
    (x, dy), (dx,) = node.inputs, node.outputs
    if x.spec.dtype.kind == dy.spec.dtype.kind == "f":
        convert(b, b.read(dy), b.write(dx), dx.size)
    else:
        evaluate(b, Formula("CONSTANT", 0), b.write(dx), dx.size)
