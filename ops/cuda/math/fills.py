"""Constant, given and random tensors, and Dropout."""

import math
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from blobgraph.backends.cuda.signature import Lasting
from blobgraph.backends.cuda.source import Grid, Source
from blobgraph.backends.interface import Buffer, Device, allocate
from blobgraph.compiler.builder import Builder
from blobgraph.compiler.lowering import any_dtype
from blobgraph.compiler.trace import Node
from blobgraph.graph.operator import Operator
from blobgraph.graph.spec import FLOAT32, INT32, INT64, Array, Spec
from blobgraph.ops.cuda.common import on_gpu, write_over
from blobgraph.ops.cuda.math.formulas import QUAD, Formula, evaluate
from blobgraph.ops.cuda.optim.schedules import advance
from blobgraph.ops.math import fills
from blobgraph.ops.nn.dropout import Dropout, DropoutGrad
from blobgraph.ops.shape.copies import copy

_SOURCE = Source(__file__, "quads.cuh", "fills.cu")


def fill(b: Builder, y: Buffer, value: Array, count: int) -> None:
    if value.dtype == FLOAT32:
        evaluate(b, Formula("CONSTANT", float(value)), y, count)
    else:
        bits = int.from_bytes(value.tobytes(), "little")
        b.launch(_SOURCE["fill"], Grid.over(count), y, bits, value.itemsize, count)


def _has_one_input_at_most(node: Node[Any]) -> bool:
    return len(node.inputs) < 2


@on_gpu(fills.ConstantFill, when=_has_one_input_at_most)
def constant_fill(b: Builder, node: Node[fills.ConstantFill]) -> None:
    (y,) = node.outputs
    fill(b, b.write(y), node.op.constant(), y.size)


@on_gpu(fills.ZerosLike, when=any_dtype)
def zeros(b: Builder, node: Node[fills.ZerosLike]) -> None:
    (y,) = node.outputs
    fill(b, b.write(y), np.zeros((), y.spec.dtype), y.size)


def _lists_floats(node: Node[fills.GivenTensorFill]) -> bool:
    has_floats = any(arg.name == "values" and arg.floats for arg in node.op.definition.arg)
    return has_floats and node.outputs[0].spec.dtype == FLOAT32


@on_gpu(fills.GivenTensorFill, when=_lists_floats)
def given_fill(b: Builder, node: Node[fills.GivenTensorFill]) -> None:
    (y,) = node.outputs
    b.copy(b.table(node.op.values_for(y.shape)), b.write(y), y.size)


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


def _draw(b: Builder, op: Operator, name: str, count: int, *arguments: Any) -> None:
    if op not in _streams:
        _streams[op] = _Stream(b.device)
    stream = Lasting(_streams[op].memory, partial(_streams[op].follow, op))
    b.launch(_SOURCE[name], Grid.over(count, QUAD), stream, arguments, count)
    advance(b, stream, stream)


@on_gpu(fills.GaussianFill, when=lambda node: node.op.std >= 0)
def gaussian_fill(b: Builder, node: Node[fills.GaussianFill]) -> None:
    op, (y,) = node.op, node.outputs
    _draw(b, op, "gaussian_fill", y.size, b.write(y), op.mean, op.std)


@on_gpu(fills.MSRAFill, when=any_dtype)
def msra_fill(b: Builder, node: Node[fills.MSRAFill]) -> None:
    (y,) = node.outputs
    fan_out = math.prod(y.shape[:1] + y.shape[2:])
    _draw(b, node.op, "gaussian_fill", y.size, b.write(y), 0, math.sqrt(2 / fan_out))


@on_gpu(fills.XavierFill, when=any_dtype)
def xavier_fill(b: Builder, node: Node[fills.XavierFill]) -> None:
    (y,) = node.outputs
    limit = math.sqrt(3 / math.prod(y.shape[1:]))
    _draw(b, node.op, "uniform_fill", y.size, b.write(y), -limit, limit)


def _has_finite_range(node: Node[fills.UniformFill]) -> bool:
    return len(node.inputs) < 2 and 0 <= node.op.max - node.op.min < math.inf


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


def _thins_float32(node: Node[Any]) -> bool:
    return node.inputs[0].spec.dtype == FLOAT32


@on_gpu(Dropout, when=_thins_float32)
def dropout(b: Builder, node: Node[Dropout]) -> None:
    op, (x,), (y, *masks) = node.op, node.inputs, node.outputs
    mask = b.write(masks[0]) if masks and masks[0].is_needed else None
    if not op.is_test:
        tensors = b.read(x), write_over(b, y, x), mask
        _draw(b, op, "dropout", y.size, tensors, op.ratio, 1 / (1 - op.ratio))
        return
    copy(b, node)
    if mask:
        fill(b, mask, np.array(True), y.size)


@on_gpu(DropoutGrad, when=_thins_float32)
def dropout_gradient(b: Builder, node: Node[DropoutGrad]) -> None:
    op, (dy, *mask), (dx,) = node.op, node.inputs, node.outputs
    if op.is_test:
        copy(b, node)
        return
    flags = b.read(mask[0])
    tensors, grid = (b.read(dy), write_over(b, dx, dy), flags), Grid.over(dx.size, QUAD)
    b.launch(_SOURCE["dropout"], grid, None, tensors, op.ratio, 1 / (1 - op.ratio), dx.size)
