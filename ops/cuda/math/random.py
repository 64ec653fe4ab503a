"""Random tensors, and Dropout."""

import math
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from blobgraph.backends.cuda.signature import Lasting
from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Device, allocate
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Spec
from blobgraph.ops.cuda.common import QUAD, on_gpu, write_over
from blobgraph.ops.cuda.optim.schedules import advance
from blobgraph.ops.math import fills
from blobgraph.ops.nn.dropout import Dropout

_SOURCE = Source(__file__, "quads.cuh", "random.cu")


class _Stream:
    """An operator's random stream: its count of runs and its key. It outlives any one segment."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.memory = allocate(device, 2 * INT64.itemsize, "a stream of random numbers")
        self._keyed_by: np.random.Generator | None = None

    def follow(self, op: Operator) -> None:
        """Restart the stream when the operator gets a new generator, as in each iteration."""
        if (generator := op.rng) is not self._keyed_by:
            start = np.array([0, generator.integers(1 << 63)], INT64)
            self._device.upload(self.memory.view(Spec.of(start)), start)
            self._keyed_by = generator


_streams: WeakKeyDictionary[Operator, _Stream] = WeakKeyDictionary()


def _gives_float32(node: Node[Any]) -> bool:
    return node.outputs[0].spec.dtype == FLOAT32


def _draw(b: Builder, op: Operator, name: str, count: int, *arguments: Any) -> None:
    if op not in _streams:
        _streams[op] = _Stream(b.device)
    stream = Lasting(_streams[op].memory, partial(_streams[op].follow, op))
    b.launch(_SOURCE[name], Grid.over(count, QUAD), stream, arguments, count)
    advance(b, stream, stream)


@on_gpu(fills.GaussianFill, when=lambda node: _gives_float32(node) and node.op.std >= 0)
def gaussian_fill(b: Builder, node: Node[fills.GaussianFill]) -> None:
    op, (y,) = node.op, node.outputs
    _draw(b, op, "gaussian_fill", y.size, b.write(y), op.mean, op.std)


@on_gpu(fills.MSRAFill, when=_gives_float32)
def msra_fill(b: Builder, node: Node[fills.MSRAFill]) -> None:
    (y,) = node.outputs
    fan_out = math.prod(y.shape[:1] + y.shape[2:])
    _draw(b, node.op, "gaussian_fill", y.size, b.write(y), 0, math.sqrt(2 / fan_out))


@on_gpu(fills.XavierFill, when=_gives_float32)
def xavier_fill(b: Builder, node: Node[fills.XavierFill]) -> None:
    (y,) = node.outputs
    limit = math.sqrt(3 / math.prod(y.shape[1:]))
    _draw(b, node.op, "uniform_fill", y.size, b.write(y), -limit, limit)


def _has_finite_range(node: Node[fills.UniformFill]) -> bool:
    is_finite = 0 <= node.op.max - node.op.min < math.inf
    return _gives_float32(node) and len(node.inputs) < 2 and is_finite


@on_gpu(fills.UniformFill, when=_has_finite_range)
def uniform_fill(b: Builder, node: Node[fills.UniformFill]) -> None:
    op, (y,) = node.op, node.outputs
    _draw(b, op, "uniform_fill", y.size, b.write(y), op.min, op.max)


def _has_int32_range(node: Node[fills.UniformIntFill]) -> bool:
    limits = np.iinfo(INT32)
    return len(node.inputs) < 2 and limits.min <= node.op.min <= node.op.max <= limits.max


@on_gpu(fills.UniformIntFill, when=_has_int32_range)
def integer_fill(b: Builder, node: Node[fills.UniformIntFill]) -> None:
    op, (y,) = node.op, node.outputs
    _draw(b, op, "integer_fill", y.size, b.write(y), op.min, op.max - op.min + 1)


def _thins_float32(node: Node[Dropout]) -> bool:
    return node.inputs[0].spec.dtype == FLOAT32 and not node.op.is_test


@on_gpu(Dropout, when=_thins_float32)
def dropout(b: Builder, node: Node[Dropout]) -> None:
    op, (x,), (y, *masks) = node.op, node.inputs, node.outputs
    mask = b.write(masks[0]) if masks and masks[0].is_needed else None
    tensors = b.read(x), write_over(b, y, x), mask
    _draw(b, op, "dropout", y.size, tensors, op.ratio, 1 / (1 - op.ratio))
