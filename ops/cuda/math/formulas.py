"""Launching the elementwise formulas, on operands of one shape or of shapes that broadcast."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from blobgraph.backends.cuda.source import MAX_THREADS, Grid, Source, ceil_div
from blobgraph.backends.interface import Buffer
from blobgraph.compiler.builder import Builder
from blobgraph.graph.spec import Shape
from blobgraph.ops.cuda.batches import Batched, Job
from blobgraph.ops.cuda.indices import MAX_AXES, divisor, enumerators, strides_of
from blobgraph.ops.epilogue import UNBOUNDED

QUAD = 4
Bounds: TypeAlias = tuple[float, float]
_Optionals: TypeAlias = tuple[Buffer | None, Buffer | None]

_JOBS, _TERMS = 42, 64
_HEADERS = "divisor.cuh", "quads.cuh", "batches.cuh", "formulas.cuh"
_SOURCE = Source(__file__, *_HEADERS, "elementwise.cu", JOBS=_JOBS, TERMS=_TERMS, MAX_AXES=MAX_AXES)
_MAP = Batched(_SOURCE["map_many"], _JOBS, _SOURCE["map_one"])
_NUMBERS = enumerators(_SOURCE, "Formula")


class Formula(NamedTuple):
    """A formula from formulas.cuh, with its constants and the bounds of its result."""

    name: str
    p: float = 1.0
    q: float = 1.0
    bounds: Bounds = UNBOUNDED

    def arguments(self) -> tuple[int, float, float, Bounds]:
        return _NUMBERS[self.name], self.p, self.q, self.bounds


class Operand(NamedTuple):
    buffer: Buffer
    shape: Shape
    """In the order of the axes in memory, and with as many axes as the result."""


def quad_blocks(count: int) -> int:
    return ceil_div(count, QUAD * MAX_THREADS)


def evaluate(
    b: Builder,
    formula: Formula,
    y: Buffer,
    count: int,
    first: Buffer | None = None,
    second: Buffer | None = None,
    *,
    is_second_single: bool = False,
    constants_at: _Optionals = (None, None),
    extra: _Optionals = (None, None),
) -> None:
    settings = formula.arguments(), count, is_second_single
    _MAP.launch(b, Job((first, second, *constants_at, *extra), (y,), settings, quad_blocks(count)))


def broadcast(
    b: Builder, formula: Formula, y: Operand, first: Operand | None, second: Operand
) -> None:
    count, is_single = math.prod(y.shape), math.prod(second.shape) == 1
    if (first or y).shape == y.shape and (is_single or second.shape == y.shape):
        inputs = first.buffer if first else None, second.buffer
        evaluate(b, formula, y.buffer, count, *inputs, is_second_single=is_single)
        return
    operands = first or second, second
    axes = [(divisor(size), *strides) for size, *strides in _merged_axes(y.shape, operands)]
    buffers = *(operand.buffer for operand in operands), y.buffer
    grid = Grid.over(count, QUAD)
    b.launch(_SOURCE["map_broadcast"], grid, buffers, formula.arguments(), count, *axes)


def _merged_axes(shape: Shape, operands: Sequence[Operand]) -> list[list[int]]:
    """The size and each operand's stride, from the innermost axis."""
    strides = [
        [stride * (size > 1) for size, stride in zip(operand.shape, strides_of(operand.shape))]
        for operand in operands
    ]
    axes: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides))):
        if axes and steps == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1][0] *= size
        elif size > 1:
            axes.append([size, *steps])
    return axes


def add_up(
    b: Builder,
    terms: Sequence[tuple[Buffer, Buffer | None]],
    y: Buffer,
    count: int,
    factor: float = 1.0,
    bounds: Bounds = UNBOUNDED,
) -> None:
    """y = factor · the sum of the terms, each a tensor and its optional weight."""
    if len(terms) <= 3 and factor == 1:
        padded: list[_Optionals] = [*terms, (None, None), (None, None)]
        (first, p_at), (second, q_at), extra = padded[:3]
        formula = Formula("WEIGHTED_SUM" if second else "SCALE", bounds=bounds)
        evaluate(b, formula, y, count, first, second, constants_at=(p_at, q_at), extra=extra)
        return
    now, later = terms[:_TERMS], terms[_TERMS:]
    epilogue = (1.0, UNBOUNDED) if later else (factor, bounds)
    b.launch(_SOURCE["add_terms"], Grid.over(count, QUAD), y, epilogue, count, len(now), *now)
    if later:
        add_up(b, [(y, None), *later], y, count, factor, bounds)
